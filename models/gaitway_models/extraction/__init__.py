"""Extractors turn a video of one walker into a sequence."""

from pathlib import Path

from gaitway_models.errors import GaitwayError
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
    """Load an extractor's networks. `models_dir` defaults to GAITWAY_POSE_MODELS, and then to a download."""
    if name == "portable":
        from gaitway_models.extraction.portable import PortableExtractor

        return PortableExtractor(models_dir)
    raise GaitwayError("invalid_request", f"There is no extractor '{name}'. Choose {' or '.join(VERSIONS)}.")
