"""SMPLGait (Zheng et al., CVPR 2022): silhouette maps, each turned by a matrix made from its frame's SMPL values."""

import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from gaitway_models.descriptor import Distance, Metric
from gaitway_models.networks.base import GaitNetwork
from gaitway_models.networks.layers import PartLinear, channels_last, initialise, strip_features
from gaitway_models.networks.options import PAPER_POSE_SOURCE, Share, SilhouetteSize
from gaitway_models.preprocessing import InputSpec
from gaitway_models.sequence import FRAME_SHAPES

_PYRAMID = (16, 8, 4, 2, 1)


class SMPLGait(GaitNetwork):
    """With `smpl=False` it is the paper's "without 3D"."""

    poolings = ("max",)
    context = 0

    def __init__(
        self,
        *,
        channels: tuple[PositiveInt, PositiveInt, PositiveInt] = (64, 128, 256),
        silhouette_size: SilhouetteSize = 64,
        smpl: bool = True,
        hidden: tuple[PositiveInt, PositiveInt] = (128, 256),
        dropout: Share = 0.2,
        width: PositiveInt = 256,
        metric: Metric = "cosine",
        pose_source: str | None = PAPER_POSE_SOURCE,
        fps: float | None = None,
    ) -> None:
        super().__init__()
        self.inputs = InputSpec(
            modalities=("silhouettes", "smpl") if smpl else ("silhouettes",),
            silhouette_size=silhouette_size,
            fps=fps,
            pose_source=pose_source if smpl else None,
        )
        self.distance = Distance.equal(metric, sum(_PYRAMID))
        self.part_groups = ("silhouette",) * sum(_PYRAMID)
        self.width = width
        self.side = silhouette_size // 4
        first, second, third = channels
        self.backbone = nn.Sequential(
            *_convolution(1, first, 5), *_convolution(first, first), nn.MaxPool2d(2),
            *_convolution(first, second), *_convolution(second, second), nn.MaxPool2d(2),
            *_convolution(second, third), *_convolution(third, third),
        )  # fmt: skip
        self.transform = _transform(hidden, self.side**2, dropout) if smpl else None
        self.parts = PartLinear(sum(_PYRAMID), third, width)
        initialise(self)

    def frame_features(self, inputs: dict[str, Tensor], mask: Tensor | None) -> tuple[Tensor, ...]:
        _, frames, height, width = inputs["silhouettes"].shape
        pictures = inputs["silhouettes"].reshape(-1, height, width, 1).permute(0, 3, 1, 2)
        maps = self.backbone(channels_last(pictures)).permute(0, 2, 3, 1)  # (N T) x H x W x C
        if self.transform is not None:
            turn = self.transform(inputs["smpl"].flatten(0, 1)).reshape(-1, 1, self.side, self.side)
            turn = turn + torch.eye(self.side, dtype=turn.dtype, device=turn.device)
            # Padding a map to a square with zero columns is the same as leaving out the matrix's last rows.
            maps = turn[:, :, : width // 4].transpose(2, 3) @ maps
        return (maps.reshape(-1, frames, *maps.shape[1:]),)

    def head(self, pooled: tuple[Tensor, ...]) -> Tensor:
        descriptors: Tensor = self.parts(strip_features(pooled[0], _PYRAMID))
        return descriptors


def _convolution(channels: int, width: int, kernel: int = 3) -> tuple[nn.Module, nn.Module]:
    return nn.Conv2d(channels, width, kernel, padding=kernel // 2, bias=False), nn.LeakyReLU(0.01, inplace=True)


def _transform(hidden: tuple[int, int], entries: int, dropout: float) -> nn.Sequential:
    sizes = (FRAME_SHAPES["smpl"][0][0], *hidden, entries)
    layers: list[nn.Module] = []
    for index, rate in enumerate((0, dropout, dropout)):
        size = sizes[index + 1]
        layers += nn.Linear(sizes[index], size), nn.Dropout(rate), nn.BatchNorm1d(size), nn.ReLU()
    return nn.Sequential(*layers)
