"""A model for use without a server: from video to sequence to descriptor to distance."""

from collections.abc import Iterable
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from gaitway_models.bundle import DEFAULT_BUNDLE, Bundle
from gaitway_models.descriptor import Descriptors
from gaitway_models.errors import GaitwayError
from gaitway_models.extraction import MODALITIES, Extraction, ExtractOptions, Extractor, Target, load_extractor
from gaitway_models.extraction.base import extractor_for
from gaitway_models.runtime import Encoder
from gaitway_models.sequence import Sequence


class Model:
    """A bundle with its extractor. It gives the descriptors and distances that the service would.

    By default the bundle is the one that Gaitway ships, and the extractor is the one that it was trained on.
    `device` is the encoder's; the reference extractor takes the same GPU, or else the first. One thread at a time.
    """

    def __init__(self, bundle: Path | str | None = None, extractor: str | None = None, device: str = "cpu") -> None:
        self.bundle = Bundle.open(bundle or DEFAULT_BUNDLE)
        self._inputs = self.bundle.manifest.inputs
        self._encoder = Encoder(self.bundle, device)
        self._extractor_name = extractor or extractor_for(self._inputs)

    def extract(
        self,
        video: Path | str,
        target: Target | str | None = None,
        start: float | None = None,
        end: float | None = None,
    ) -> Extraction:
        """The walker's `sequence`, at the model's frame rate, and the clip's `quality`."""
        options = ExtractOptions.for_model(self._inputs, target, start, end)
        return self._extractor.extract(Path(video), options)

    def embed(self, clip: Extraction | Sequence | Path | str) -> Descriptors:
        """The descriptor, parts x width, of a video, a sequence or a sequence's `.npz` file."""
        if isinstance(clip, Path | str):
            clip = Sequence.load(clip) if Path(clip).suffix.lower() == ".npz" else self.extract(clip)
        return self._encoder.encode(clip.sequence if isinstance(clip, Extraction) else clip)

    def distance(self, one: Descriptors, other: Descriptors) -> float:
        return float(self.distances([one], [other])[0, 0])

    def distances(self, probes: Iterable[Descriptors], gallery: Iterable[Descriptors]) -> NDArray[np.float32]:
        """From each probe (a row) to each descriptor of the gallery (a column)."""
        return self.bundle.manifest.distance.matrix(self._stacked(probes), self._stacked(gallery))

    @cached_property
    def _extractor(self) -> Extractor:
        name, device = self._extractor_name, self._encoder.device
        if name in MODALITIES:
            self._inputs.check(MODALITIES[name], name, self._inputs.silhouette_size)
        return load_extractor(name, device="cuda" if name == "reference" and device == "cpu" else device)

    def _stacked(self, descriptors: Iterable[Descriptors]) -> Descriptors:
        shape, listed = (self.bundle.manifest.parts, self.bundle.manifest.width), list(descriptors)
        if any(np.shape(descriptor) != shape for descriptor in listed):
            raise GaitwayError("model_mismatch", f"This model's descriptors are {shape[0]} x {shape[1]}. Use `embed`.")
        return np.array(listed, np.float32).reshape(-1, *shape)
