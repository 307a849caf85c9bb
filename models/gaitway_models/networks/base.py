"""What every network provides, so that training, export and serving treat them alike."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Literal

import torch
from torch import Tensor, nn

from gaitway_models.descriptor import Distance
from gaitway_models.preprocessing import InputSpec

Pooling = Literal["max", "mean"]


class GaitNetwork(nn.Module, ABC):
    """Features for each frame, pooled over time, then a head that makes the descriptor.

    A network is built from keyword arguments that are JSON values; its bundle records them.
    """

    inputs: InputSpec
    distance: Distance
    part_groups: tuple[str, ...]  # For each part, what it describes: "silhouette", "body" or "hands".
    width: int  # Values in each part.
    poolings: tuple[Pooling, ...]  # For each tensor of `frame_features`, how it is pooled over time.
    context: int  # Frames on each side that can change a frame's features.
    winograd_channels = 64  # On a CPU, 3 x 3 layers this wide use Winograd's method. Narrower ones mostly lose by it.

    @abstractmethod
    def frame_features(self, inputs: dict[str, Tensor], mask: Tensor | None) -> tuple[Tensor, ...]:
        """Inputs are N x T x ...; `mask` (N x T) is 1 for real frames and 0 for padding. Each result is N x T x ...

        Padding must act on real frames exactly as the ends of a clip do.
        """

    @abstractmethod
    def head(self, pooled: tuple[Tensor, ...]) -> Tensor:
        """From the pooled features (each N x ...) to descriptors, N x parts x width."""

    def finish_training(self, batches: Iterator[tuple[dict[str, Tensor], Tensor]]) -> None:
        """Fit what gradients do not. Runs once, in evaluation mode, on endless unaugmented (inputs, labels)."""

    def forward(self, inputs: dict[str, Tensor], mask: Tensor | None = None) -> Tensor:
        features = self.frame_features(inputs, mask)
        return self.head(tuple(_pool(each, how, mask) for each, how in zip(features, self.poolings, strict=True)))


def _pool(features: Tensor, how: Pooling, mask: Tensor | None) -> Tensor:
    if mask is None:
        return features.amax(dim=1) if how == "max" else features.mean(dim=1)
    mask = mask.reshape(*mask.shape, *(1,) * (features.ndim - 2))
    if how == "max":
        return features.masked_fill(mask == 0, -torch.inf).amax(dim=1)
    return (features * mask).sum(dim=1) / mask.sum(dim=1)
