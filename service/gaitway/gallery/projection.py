"""The vectors that Qdrant holds for a descriptor. Nothing here is fitted to anyone's data."""

import hashlib
import math
from functools import lru_cache
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from gaitway_models.descriptor import Descriptors, Distance

Vector = Literal["descriptor", "weighted", "sketch"]
SKETCH_SIZE = 512
# Qdrant's TurboQuant types keep 8 or 4 bits a value. They rotate and scale each vector alone, and fit nothing.
DATATYPES: dict[Vector, str] = {"descriptor": "Float32", "weighted": "Turbo8", "sketch": "Turbo4"}


class Projection:
    """`descriptor` is kept as it is. The other two are for shortlisting by plain Euclidean distance.

    `weighted` joins the parts, each scaled by the root of its weight and, for cosine, to unit length first.
    `sketch` is a count sketch of it (Charikar, Chen and Farach-Colton, 2002): its values are dealt into
    buckets and added with random signs. That keeps a distance to within 1 / sqrt(2 * buckets), one deviation.
    """

    def __init__(self, distance: Distance, width: int) -> None:
        self.distance = distance
        self.shape = (len(distance.part_weights), width)
        size = math.prod(self.shape)
        buckets = min(SKETCH_SIZE, size)
        self.sizes: dict[Vector, int] = {"descriptor": size, "weighted": size, "sketch": buckets}
        self.sketch_error = 1 / math.sqrt(2 * buckets) if buckets < size else 0.0
        self._scales = np.sqrt(np.array(distance.part_weights, np.float32))[:, None]
        # From a hash, because stored sketches must outlive any change to NumPy's generators.
        slots = math.ceil(size / buckets) * buckets
        noise = np.frombuffer(hashlib.shake_128(b"gaitway sketch 1").digest(8 * slots), "<u8")
        order = np.argsort(noise, kind="stable")
        self._signs = np.where(order < size, np.where(noise[order] & 1, 1, -1), 0).astype(np.float32)
        self._order = order % size

    @staticmethod
    @lru_cache(maxsize=32)
    def of(distance: Distance, width: int) -> "Projection":
        return Projection(distance, width)

    def vectors(self, descriptors: Descriptors) -> dict[Vector, NDArray[np.float32]]:
        """N descriptors, flat or not, as three arrays of N rows."""
        count = len(descriptors)
        parts, scales = descriptors.reshape(count, *self.shape), self._scales
        if self.distance.metric == "cosine":
            scales = scales / np.maximum(np.linalg.norm(parts, axis=-1, keepdims=True), 1e-12)
        weighted = (parts * scales).reshape(count, -1)
        sketch = (weighted.take(self._order, axis=1) * self._signs).reshape(count, -1, self.sizes["sketch"]).sum(1)
        return {"descriptor": parts.reshape(count, -1), "weighted": weighted, "sketch": sketch}

    def as_length(self, distance: float) -> float:
        """A paper's distance on the scale of `weighted` vectors: the same for cosine, at most that for Euclidean."""
        return math.sqrt(2 * distance) if self.distance.metric == "cosine" else distance
