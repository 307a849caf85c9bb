"""What the service asks of an encoder. Everything blocks, and may be called from any thread."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Protocol

from gaitway_models.descriptor import Descriptors
from gaitway_models.sequence import Sequence

if TYPE_CHECKING:
    from gaitway_models.bundle import Bundle


class Inference(Protocol):
    """Serves any bundle, and loads each when it is first needed.

    Errors: `model_mismatch` or `bad_sequence` for a sequence that the bundle cannot describe, and
    `encoder_unavailable` for a server that does not answer, after which the same call may be tried again.
    """

    def load(self, bundle: "Bundle") -> None:
        """Get a bundle ready now, so that the first clip does not wait for it."""

    def encode(self, bundle: "Bundle", sequences: Iterable[Sequence]) -> Descriptors:
        """N x parts x width, for one or more sequences."""

    def device(self, bundle: "Bundle") -> str:
        """Where this bundle really runs: `cpu` or `cuda`."""

    def check(self) -> None:
        """Raise `encoder_unavailable` unless the encoder answers."""

    def close(self) -> None: ...
