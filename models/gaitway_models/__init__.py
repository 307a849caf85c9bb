"""From video to sequence to descriptor, without a server.

model = Model()
walk = model.extract("walk.mp4")  # walk.sequence, walk.quality
distance = model.distance(model.embed(walk), model.embed("other.mp4"))
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from gaitway_models.errors import GaitwayError
    from gaitway_models.extraction import Extraction, Quality
    from gaitway_models.model import Model
    from gaitway_models.sequence import Sequence

__all__ = ["Extraction", "GaitwayError", "Model", "Quality", "Sequence"]

_MODULES = dict(zip(__all__, ("extraction", "errors", "model", "extraction", "sequence"), strict=True))


def __getattr__(name: str) -> Any:
    """Imported on first use, so that importing any one module of this package stays quick."""
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
