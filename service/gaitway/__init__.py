"""Gaitway: gait retrieval for research labs."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from gaitway.client import Client

__all__ = ["Client"]


def __getattr__(name: str) -> Any:
    """Every command and worker imports this package, and most of them need no HTTP client."""
    if name != "Client":
        raise AttributeError(f"module 'gaitway' has no attribute '{name}'")
    from gaitway.client import Client

    return Client
