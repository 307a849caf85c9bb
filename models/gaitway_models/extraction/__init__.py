"""Extractors turn a video of one walker into a sequence."""

from pathlib import Path

from gaitway_models.errors import GaitwayError, needs_extra
from gaitway_models.extraction.base import (
    MODALITIES,
    VERSIONS,
    Extraction,
    ExtractOptions,
    Extractor,
    Limits,
    Quality,
    Target,
)

__all__ = [
    "MODALITIES",
    "VERSIONS",
    "ExtractOptions",
    "Extraction",
    "Extractor",
    "Limits",
    "Quality",
    "Target",
    "load_extractor",
]


def load_extractor(name: str = "portable", models_dir: Path | None = None, device: str = "cpu") -> Extractor:
    """Load an extractor's networks. BlazePose's `models_dir` defaults to GAITWAY_POSE_MODELS, then to a download."""
    if name == "portable":
        from gaitway_models.extraction.portable import PortableExtractor

        return PortableExtractor(models_dir)
    if name == "reference":
        with needs_extra("reference"):
            from gaitway_models.extraction.reference.extractor import ReferenceExtractor

        return ReferenceExtractor(models_dir, device)
    raise GaitwayError("invalid_request", f"There is no extractor '{name}'. Choose {' or '.join(VERSIONS)}.")
