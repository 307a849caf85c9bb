"""Small galleries in memory, where scanning them takes a hundredth of the time of reading them from Qdrant."""

import threading
from collections import OrderedDict
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from gaitway.gallery.shards import Manifest, Shard, Stored
from gaitway_models.descriptor import Descriptors, Distance

BUDGET_BYTES = 256 * 2**20  # For all studies together; the one in use stays whatever its size.


@dataclass(frozen=True)
class Resident:
    """A copy of one shard's points. Rows past the last point are room to grow."""

    distance: Distance
    points: list[Stored]  # Their descriptors are views of `descriptors`.
    descriptors: Descriptors  # N x P x C
    squares: NDArray[np.float64]  # N x P: each part's squared length.

    def __getitem__(self, row: int) -> Stored:
        return self.points[row]

    def bounds(self, probe: Descriptors) -> tuple[list[float], list[float]]:
        """Below and above every point's distance, from one pass of dot products and their worst rounding."""
        count = len(self.points)
        dots = (self.descriptors[:count].transpose(1, 0, 2) @ probe[:, :, None])[:, :, 0].T
        squares, probe_squares = self.squares[:count], _squares(probe)
        rounding = (probe.shape[1] + 8) * np.finfo(np.float32).eps
        if self.distance.metric == "cosine":
            lengths = np.maximum(np.sqrt(squares), 1e-12) * np.maximum(np.sqrt(probe_squares), 1e-12)
            middle = (1 - dots / lengths) @ np.array(self.distance.part_weights)
            return (middle - rounding).tolist(), (middle + rounding).tolist()
        total = squares + probe_squares
        lower, upper = (
            np.sqrt(np.maximum(total * (1 + error) - 2 * dots, 0)) @ np.array(self.distance.part_weights)
            for error in (-rounding, rounding)
        )
        return lower.tolist(), upper.tolist()


class Residents:
    """The most recently searched shards. A shard only grows, so its count tells whether a copy is current."""

    def __init__(self) -> None:
        self._copies: OrderedDict[tuple[str, str], Resident] = OrderedDict()
        self._lock = threading.Lock()

    def of(self, shard: Shard, manifest: Manifest) -> Resident:
        key = shard.gallery, shard.name
        with self._lock:
            copy = self._copies.pop(key, None)
            if copy is None or len(copy.points) < manifest.shards[shard.name]:
                copy = _extended(copy, shard, manifest)
            self._copies[key] = copy
            while len(self._copies) > 1 and sum(c.descriptors.nbytes for c in self._copies.values()) > BUDGET_BYTES:
                self._copies.popitem(last=False)
            return copy

    def forget(self, gallery: str, keep: Collection[str] = ()) -> None:
        with self._lock:
            for key in [key for key in self._copies if key[0] == gallery and key[1] not in keep]:
                del self._copies[key]


def _extended(copy: Resident | None, shard: Shard, manifest: Manifest) -> Resident:
    """A new copy, which leaves the old one whole for the searches that are reading it."""
    shape = manifest.projection.shape
    points = list(copy.points) if copy else []
    missing = sorted(set(shard.select()).difference(point.id for point in points))
    needed = len(points) + len(missing)
    if copy and needed <= len(copy.descriptors):
        descriptors, squares = copy.descriptors, copy.squares
    else:
        room = needed + needed // 8 + 16
        descriptors, squares = np.empty((room, *shape), np.float32), np.empty((room, shape[0]))
        for row, point in enumerate(points):
            points[row] = _place(point, row, descriptors, squares)
    for ids in manifest.batches(missing):
        for point in shard.fetch(ids):
            points.append(_place(point, len(points), descriptors, squares))
    return Resident(manifest.distance, points, descriptors, squares)


def _place(point: Stored, row: int, descriptors: Descriptors, squares: NDArray[np.float64]) -> Stored:
    descriptors[row] = point.descriptor.reshape(descriptors.shape[1:])
    squares[row] = _squares(descriptors[row])
    return point._replace(descriptor=descriptors[row].reshape(-1))


def _squares(descriptor: Descriptors) -> NDArray[np.float64]:
    return np.asarray(np.square(descriptor, dtype=np.float64).sum(axis=-1))
