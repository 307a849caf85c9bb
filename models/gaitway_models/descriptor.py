"""Descriptors (parts x width, float32) and the papers' part-wise distances between them."""

import math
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
        return shares * np.array(self.part_weights)

    def matrix(self, probes: Descriptors, gallery: Descriptors) -> NDArray[np.float32]:
        """Distances from probes (M x P x C) to a gallery (N x P x C), as M x N. Other memory does not grow with them."""
        if probes.shape[1:] != gallery.shape[1:] or probes.shape[1] != len(self.part_weights):
            raise ValueError(f"{probes.shape} and {gallery.shape} are not both N x {len(self.part_weights)} x C")
        distances = np.zeros((len(probes), len(gallery)), np.float32)
        if len(probes) <= _FEW_PROBES:
            for row, probe in zip(distances, probes, strict=True):
                row[:] = self.by_part(probe, gallery).sum(axis=1)
            return distances
        fill = _fill_cosine if self.metric == "cosine" else _fill_euclidean
        for rows in _pieces(len(probes), _TILE_ROWS):
            fill(distances[rows], probes[rows], gallery, np.array(self.part_weights, np.float32))
        return distances


def _fill_cosine(out: NDArray[np.float32], probes: Descriptors, gallery: Descriptors, weights: Descriptors) -> None:
    """With unit parts and the weights on one side, the sum over parts is one matrix product."""
    left = (probes * (weights / _length(probes))[..., None]).reshape(len(probes), -1)
    for columns in _pieces(len(gallery), _TILE_COLUMNS):
        piece = gallery[columns]
        right = (piece * (1 / _length(piece))[..., None]).reshape(len(piece), -1)
        out[:, columns] = _without_rounding(weights.sum() - left @ right.T)


def _fill_euclidean(out: NDArray[np.float32], probes: Descriptors, gallery: Descriptors, weights: Descriptors) -> None:
    """|x - y|^2 = [x, |x|^2, 1] . [-2y, 1, |y|^2], so a part's squared distances are one matrix product."""
    # Distances ignore the origin, and with it among the descriptors the three terms cancel far less.
    origin = probes[:: max(len(probes) // 64, 1)].mean(axis=0)
    parts = np.flatnonzero(weights)
    lefts = [_left(probes[:, part] - origin[part]) * weights[part] ** 2 for part in parts]
    for columns in _pieces(len(gallery), _TILE_COLUMNS):
        piece = gallery[columns]
        total, squares = np.zeros((2, len(probes), len(piece)), np.float32)
        for part, left in zip(parts, lefts, strict=True):
            np.matmul(left, _right(piece[:, part] - origin[part]).T, out=squares)
            floor = _CANCELLED * left[:, -2]
            if (rows := np.flatnonzero(squares.min(axis=1) <= floor)).size:
                close = np.flatnonzero((squares[rows] <= floor[rows, None]).any(axis=0))
                squares[np.ix_(rows, close)] = weights[part] ** 2 * _exact_squares(
                    probes[rows, part], piece[close, part]
                )
            total += np.sqrt(squares, out=squares)
        out[:, columns] = total


def _exact_squares(first: Descriptors, second: Descriptors) -> NDArray[np.float64]:
    origin = first[0].astype(np.float64)
    left = _left(first - origin)
    squares = left @ _right(second - origin).T
    return np.where(squares > 1e-13 * left[:, -2:-1], squares, 0)


def _left(vectors: NDArray[Any]) -> NDArray[Any]:
    return np.column_stack([vectors, _dot(vectors, vectors), np.ones_like(vectors[:, 0])])


def _right(vectors: NDArray[Any]) -> NDArray[Any]:
    return np.column_stack([-2 * vectors, np.ones_like(vectors[:, 0]), _dot(vectors, vectors)])


def _dot(first: NDArray[Any], second: NDArray[Any]) -> NDArray[Any]:
    return np.asarray(np.einsum("...c,...c->...", first, second))


def _length(descriptors: Descriptors) -> Descriptors:
    return np.maximum(np.sqrt(_dot(descriptors, descriptors)), np.float32(1e-12))


def _without_rounding(cosine_distances: NDArray[Any]) -> NDArray[Any]:
    return np.where(cosine_distances < _COSINE_ROUNDING, 0, cosine_distances)


def _pieces(length: int, at_most: int) -> list[slice]:
    """Of even size, so that the last is no inefficient sliver."""
    count = -(-length // at_most)
    return [slice(length * index // count, length * (index + 1) // count) for index in range(count)]
