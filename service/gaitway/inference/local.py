"""The encoder in this process."""

import threading
from collections import OrderedDict
from collections.abc import Iterable

from gaitway_models.bundle import Bundle
from gaitway_models.descriptor import Descriptors
from gaitway_models.preprocessing import prepare
from gaitway_models.runtime import Encoder
from gaitway_models.sequence import Sequence

MAX_LOADED = 4  # Bundles kept in memory; the one used least recently makes room.


class LocalInference:
    def __init__(self, device: str = "cpu", threads: int | None = None) -> None:
        self._device, self._threads = device, threads
        self._encoders: OrderedDict[str, Encoder] = OrderedDict()
        self._lock = threading.Lock()

    def load(self, bundle: Bundle) -> None:
        self._encoder(bundle)

    def encode(self, bundle: Bundle, sequences: Iterable[Sequence]) -> Descriptors:
        return self._encoder(bundle).encode_prepared([prepare(each, bundle.manifest.inputs) for each in sequences])

    def device(self, bundle: Bundle) -> str:
        return self._encoder(bundle).device.partition(":")[0]

    def check(self) -> None:
        """There is no server to ask."""

    def close(self) -> None:
        with self._lock:
            self._encoders.clear()

    def _encoder(self, bundle: Bundle) -> Encoder:
        with self._lock:
            encoder = self._encoders.pop(bundle.id, None) or Encoder(bundle, self._device, self._threads)
            self._encoders[bundle.id] = encoder
            if len(self._encoders) > MAX_LOADED:
                self._encoders.popitem(last=False)
            return encoder
