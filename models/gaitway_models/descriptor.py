"""Descriptors (parts x width, float32) and the papers' part-wise distances between them."""

import math
from typing import Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, NonNegativeFloat, model_validator

Metric = Literal["euclidean", "cosine"]
Descriptors = NDArray[np.float32]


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
        if self.metric == "cosine":
            shares = 1 - np.einsum("pc,npc->np", _unit(probe), _unit(gallery))
        else:
            shares = np.linalg.norm(gallery - probe, axis=-1)
        return np.asarray(np.maximum(shares, 0) * np.array(self.part_weights))

    def matrix(self, probes: Descriptors, gallery: Descriptors) -> NDArray[np.float32]:
        """Distances from probes (M x P x C) to a gallery (N x P x C), as M x N."""
        return np.stack([self.by_part(probe, gallery).sum(axis=1) for probe in probes]).astype(np.float32)


def _unit(descriptors: Descriptors) -> Descriptors:
    return np.asarray(descriptors / np.maximum(np.linalg.norm(descriptors, axis=-1, keepdims=True), 1e-12))
