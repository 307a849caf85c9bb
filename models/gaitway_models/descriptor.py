"""Descriptors (parts x width, float32) and the papers' part-wise distances between them."""

import math
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, NonNegativeFloat, model_validator

Metric = Literal["euclidean", "cosine"]
Descriptors = NDArray[np.float32]

_FEW_PROBES = 3  # Up to here, preparing the gallery for matrix products costs more than it saves.
_CACHED_VALUES = 2**17  # Work on this many at a time stays in a core's cache.
_TILE_ROWS, _TILE_COLUMNS = 1024, 512
_COSINE_ROUNDING = 2e-6  # What float32 leaves of 1 - cos(x, x).
_CANCELLED = 0.01  # A squared distance under this share of |x|^2 has lost too many digits in float32.
_BLAS_LOCK = threading.Lock()


class Distance(BaseModel):
    """Euclidean: sum of w_p * |x_p - y_p|. Cosine: 1 - sum of w_p * cos(x_p, y_p). The weights sum to 1."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    metric: Metric
    part_weights: tuple[NonNegativeFloat, ...]

    @model_validator(mode="after")
    def _weights_sum_to_one(self) -> Self:
        if not math.isclose(sum(self.part_weights), 1, abs_tol=1e-5):
            raise ValueError("the part weights must sum to 1")
        return self

    @classmethod
    def equal(cls, metric: Metric, parts: int) -> Self:
        return cls(metric=metric, part_weights=(1 / parts,) * parts)

    @classmethod
    def balanced(cls, metric: Metric, silhouette_parts: int, pose_parts: int, alpha: float = 0.5) -> Self:
        """MHRGait++'s modality-balanced weights: the pose parts share `alpha`, the silhouette parts the rest."""
        silhouette, pose = (1 - alpha) / silhouette_parts, alpha / pose_parts
        return cls(metric=metric, part_weights=(silhouette,) * silhouette_parts + (pose,) * pose_parts)

    def by_part(self, probe: Descriptors, gallery: Descriptors) -> NDArray[np.float64]:
        """Each part's share of the distance from one probe (P x C) to a gallery (N x P x C), as N x P."""
        shares = np.empty(gallery.shape[:2])
        for rows in _pieces(len(gallery), max(_CACHED_VALUES // probe.size, 1)):
            piece = gallery[rows]
            if self.metric == "cosine":
                shares[rows] = _without_rounding(1 - _dot(piece, probe) / (_length(piece) * _length(probe)))
            else:
                differences = piece - probe
                shares[rows] = np.sqrt(_dot(differences, differences))
        shares *= self.part_weights
        return shares

    def matrix(self, probes: Descriptors, gallery: Descriptors) -> NDArray[np.float32]:
        """Distances from probes (M x P x C) to a gallery (N x P x C), as M x N, in bounded working memory."""
        if probes.shape[1:] != gallery.shape[1:] or probes.shape[1] != len(self.part_weights):
            raise ValueError(f"{probes.shape} and {gallery.shape} are not both N x {len(self.part_weights)} x C")
        distances = np.zeros((len(probes), len(gallery)), np.float32)
        if len(probes) <= _FEW_PROBES:
            for row, probe in zip(distances, probes, strict=True):
                row[:] = self.by_part(probe, gallery).sum(axis=1)
            return distances
        against = _cosine_from if self.metric == "cosine" else _euclidean_from
        tiles = _pieces(len(gallery), _TILE_COLUMNS)
        with _map_over_cores(len(tiles)) as spread:
            for rows in _pieces(len(probes), _TILE_ROWS):
                measure = against(probes[rows], np.array(self.part_weights, np.float32))
                for columns, tile in zip(tiles, spread(measure, [gallery[each] for each in tiles]), strict=True):
                    distances[rows, columns] = tile
        return distances


@contextmanager
def _map_over_cores(tasks: int) -> Iterator[Callable[..., Iterator[Descriptors]]]:
    """Take BLAS's threads for whole tiles, since BLAS alone would leave all but the matrix products to one core."""
    if tasks < 2:
        yield map
        return
    with _BLAS_LOCK:  # Its thread count is global.
        threads = min(tasks, max((library["num_threads"] for library in _blas().info()), default=1))
        with _blas().limit(limits=1), ThreadPoolExecutor(threads) as pool:
            yield pool.map


@cache
def _blas() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


def _cosine_from(probes: Descriptors, weights: Descriptors) -> Callable[[Descriptors], Descriptors]:
    """With unit parts and the weights on one side, the sum over parts is one matrix product."""
    left = (probes * (weights / _length(probes))[..., None]).reshape(len(probes), -1)

    def measure(gallery: Descriptors) -> Descriptors:
        right = (gallery * (1 / _length(gallery))[..., None]).reshape(len(gallery), -1)
        return _without_rounding(weights.sum() - left @ right.T)

    return measure


def _euclidean_from(probes: Descriptors, weights: Descriptors) -> Callable[[Descriptors], Descriptors]:
    """|x - y|^2 = [-2x, |x|^2, 1] . [y, 1, |y|^2], so a part's squared distances are one matrix product."""
    # Distances ignore the origin, and with it among the descriptors the three terms cancel far less.
    origin = probes[:: max(len(probes) // 64, 1)].mean(axis=0)
    lefts = {part: _left(probes[:, part], origin[part], weights[part]) for part in np.flatnonzero(weights)}

    def measure(gallery: Descriptors) -> Descriptors:
        total = np.zeros((len(probes), len(gallery)), np.float32)
        squares = np.empty_like(total)
        for part, left in lefts.items():
            np.matmul(left, _right(gallery[:, part], origin[part]).T, out=squares)
            floor = _CANCELLED * left[:, -2]
            if (rows := np.flatnonzero(squares.min(axis=1) <= floor)).size:
                close = np.flatnonzero((squares[rows] <= floor[rows, None]).any(axis=0))
                exact = _exact_squares(probes[rows, part], gallery[close, part])
                squares[np.ix_(rows, close)] = weights[part] ** 2 * exact
            total += np.sqrt(squares, out=squares)
        return total

    return measure


def _exact_squares(first: Descriptors, second: Descriptors) -> NDArray[np.float64]:
    origin = first[0].astype(np.float64)
    left = _left(first, origin, 1)
    squares = left @ _right(second, origin).T
    return np.where(squares > 1e-14 * left[:, -2:-1], squares, 0)


def _left(vectors: Descriptors, origin: NDArray[Any], weight: float) -> NDArray[Any]:
    rows = _right(vectors, origin)
    rows[:, -2:] = rows[:, [-1, -2]] / -2
    rows *= -2 * weight**2
    return rows


def _right(vectors: Descriptors, origin: NDArray[Any]) -> NDArray[Any]:
    rows = np.empty((len(vectors), len(origin) + 2), origin.dtype)
    moved = np.subtract(vectors, origin, out=rows[:, :-2])
    rows[:, -2], rows[:, -1] = 1, _dot(moved, moved)
    return rows


def _dot(first: NDArray[Any], second: NDArray[Any]) -> NDArray[Any]:
    return np.asarray(np.einsum("...c,...c->...", first, second))


def _length(descriptors: Descriptors) -> Descriptors:
    return np.asarray(np.maximum(np.sqrt(_dot(descriptors, descriptors)), np.float32(1e-12)))


def _without_rounding(cosine_distances: NDArray[Any]) -> NDArray[Any]:
    return np.where(cosine_distances < _COSINE_ROUNDING, 0, cosine_distances)


def _pieces(length: int, at_most: int) -> list[slice]:
    """Of even size, so that the last is no inefficient sliver. Many come in fours, so that cores finish together."""
    count = -(-length // at_most)
    if count > 4:
        count = min(count + -count % 4, length)
    return [slice(length * index // count, length * (index + 1) // count) for index in range(count)]
