"""MHRGait, on the pose values of the Momentum Human Rig, and MHRGait++, which adds DeepGaitV2's silhouette parts."""

import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from gaitway_models.descriptor import Distance, Metric
from gaitway_models.networks.base import GaitNetwork
from gaitway_models.networks.deepgaitv2 import DeepGaitV2
from gaitway_models.networks.layers import PartLinear, initialise
from gaitway_models.networks.options import PAPER_POSE_SOURCE, PoseEncoder, Share, SilhouetteSize, Stages, Strips
from gaitway_models.networks.pose_encoders import BODY, HANDS, pose_encoder
from gaitway_models.preprocessing import InputSpec

_TEMPORAL_KERNEL = 9
_TEMPORAL_DROPOUT = 0.1


class TemporalBlock(nn.Module):
    """A residual bottleneck over time, on N x T x hidden."""

    def __init__(self, hidden: int, dropout: float) -> None:
        super().__init__()
        narrow = max(hidden // 4, 1)
        self.down = nn.Linear(hidden, narrow)
        self.down_norm = nn.LayerNorm(narrow)
        self.dropout = nn.Dropout(dropout)
        self.conv = nn.Conv1d(narrow, narrow, _TEMPORAL_KERNEL, padding=_TEMPORAL_KERNEL // 2)
        self.conv_norm = nn.LayerNorm(narrow)
        self.up = nn.Linear(narrow, hidden)
        self.up_norm = nn.LayerNorm(hidden)
        nn.init.zeros_(self.up_norm.weight)  # The block starts as the identity.

    def forward(self, features: Tensor, mask: Tensor | None) -> Tensor:
        narrow = self.dropout(self.down_norm(self.down(features)).relu())
        if mask is not None:
            narrow = narrow * mask[:, :, None]
        mixed = self.conv(narrow.transpose(1, 2)).transpose(1, 2)
        change: Tensor = self.up_norm(self.up(self.conv_norm(mixed).relu()))
        return features + change


class MHRGait(GaitNetwork):
    poolings = ("max",)
    context = _TEMPORAL_KERNEL // 2

    def __init__(
        self,
        *,
        hidden: PositiveInt = 256,
        depth: PositiveInt = 4,
        encoder: PoseEncoder = "mixer",
        hands: bool = True,
        dropout: Share = 0.2,
        width: PositiveInt = 256,
        metric: Metric = "euclidean",
        pose_source: str | None = PAPER_POSE_SOURCE,
        fps: float | None = None,
        mirror: bool = False,
    ) -> None:
        super().__init__()
        streams = [BODY, HANDS] if hands else [BODY]
        self.inputs = InputSpec(modalities=("mhr",), fps=fps, mirror=mirror, pose_source=pose_source)
        self.distance = Distance.equal(metric, len(streams))
        self.part_groups = ("body", "hands")[: len(streams)]
        self.width = width
        self.encoder = pose_encoder(encoder, streams, hidden, depth, dropout)
        self.temporal = nn.ModuleList(TemporalBlock(hidden, min(dropout, _TEMPORAL_DROPOUT)) for _ in streams)
        self.parts = PartLinear(len(streams), hidden, width)
        initialise(self)

    def frame_features(self, inputs: dict[str, Tensor], mask: Tensor | None) -> tuple[Tensor, ...]:
        mhr = inputs["mhr"]
        frames = self.encoder(mhr.flatten(0, 1))  # (N T) x streams x hidden
        frames = frames.reshape(-1, mhr.shape[1], *frames.shape[1:])
        return (torch.stack([block(frames[:, :, index], mask) for index, block in enumerate(self.temporal)], dim=2),)

    def head(self, pooled: tuple[Tensor, ...]) -> Tensor:
        descriptors: Tensor = self.parts(pooled[0])
        return descriptors


class MHRGaitPlusPlus(GaitNetwork):
    """The branches share nothing. They meet in the distance, where the pose parts weigh `alpha` together."""

    poolings = ("max", "max")

    def __init__(
        self,
        *,
        channels: Stages = (64, 128, 256, 512),
        blocks: Stages = (1, 1, 1, 1),
        strips: Strips = 16,
        silhouette_size: SilhouetteSize = 64,
        hidden: PositiveInt = 256,
        depth: PositiveInt = 4,
        encoder: PoseEncoder = "mixer",
        hands: bool = True,
        dropout: Share = 0.2,
        alpha: Share = 0.5,
        width: PositiveInt = 256,
        metric: Metric = "euclidean",
        pose_source: str | None = PAPER_POSE_SOURCE,
        fps: float | None = None,
        mirror: bool = False,
    ) -> None:
        super().__init__()
        self.silhouettes = DeepGaitV2(channels=channels, blocks=blocks, strips=strips, width=width)
        self.pose = MHRGait(hidden=hidden, depth=depth, encoder=encoder, hands=hands, dropout=dropout, width=width)
        self.inputs = InputSpec(
            modalities=("silhouettes", "mhr"),
            silhouette_size=silhouette_size,
            fps=fps,
            mirror=mirror,
            pose_source=pose_source,
        )
        self.distance = Distance.balanced(metric, strips, len(self.pose.part_groups), alpha)
        self.part_groups = self.silhouettes.part_groups + self.pose.part_groups
        self.width = width
        self.context = max(self.silhouettes.context, self.pose.context)

    def frame_features(self, inputs: dict[str, Tensor], mask: Tensor | None) -> tuple[Tensor, ...]:
        return self.silhouettes.frame_features(inputs, mask) + self.pose.frame_features(inputs, mask)

    def head(self, pooled: tuple[Tensor, ...]) -> Tensor:
        return torch.cat([self.silhouettes.head(pooled[:1]), self.pose.head(pooled[1:])], dim=1)
