"""The default model's network: small enough to train on a laptop, and made for the portable extractor's outputs.

Like MHRGait++ it joins silhouette parts and pose parts under weighted distances. Its parts, in order:

- eight of the contour descriptor, which carries most of the weight.
- eight strips from the top, of convolutional features. They hold up best under a change of view.
- the pose, from the keypoints alone.
"""

from collections.abc import Iterator
from itertools import islice

import torch
from pydantic import NonNegativeFloat, PositiveInt
from torch import Tensor, nn
from torch.nn import functional

from gaitway_models.descriptor import Distance
from gaitway_models.networks.base import GaitNetwork
from gaitway_models.networks.layers import PartLinear, channels_last
from gaitway_models.networks.starter_contour import Contour, edge_features, edge_frames
from gaitway_models.networks.starter_jitter import jitter_joints, jitter_silhouettes
from gaitway_models.networks.starter_pose import DILATIONS, PoseFrames, dense, joint_places, view_cosines
from gaitway_models.preprocessing import InputSpec

_CONTOUR_PARTS = _STRIPS = 8
_TRAINING_STRIDE = 3  # Neighbouring frames teach the convolutions little that is new.


def _convolution(channels: int, out: int, stride: int = 1, kernel: int = 3) -> nn.Module:
    layer = nn.Conv2d(channels, out, kernel, stride, kernel // 2, bias=False)
    return nn.Sequential(layer, nn.BatchNorm2d(out), nn.ReLU(inplace=True))


class Starter(GaitNetwork):
    poolings = ("mean", "mean", "mean", "max", "mean")
    context = sum(DILATIONS)
    winograd_channels = 32  # On maps this small, that is about as fast as direct convolution.

    def __init__(
        self,
        channels: PositiveInt = 16,
        hidden: PositiveInt = 64,
        width: PositiveInt = 64,
        fps: float = 12.5,
        strips_weight: NonNegativeFloat = 0.1,
        pose_weight: NonNegativeFloat = 0.05,
        fitting_batches: PositiveInt = 400,
    ) -> None:
        """The weights are relative to the contour's."""
        super().__init__()
        self.inputs = InputSpec(modalities=("silhouettes", "keypoints"), fps=fps, mirror=True, pose_source="portable")
        weights = (*[1 / _CONTOUR_PARTS] * _CONTOUR_PARTS, *[strips_weight / _STRIPS] * _STRIPS, pose_weight)
        self.distance = Distance(metric="cosine", part_weights=tuple(each / sum(weights) for each in weights))
        self.part_groups = ("silhouette",) * (_CONTOUR_PARTS + _STRIPS) + ("body",)
        self.width, self.fitting_batches = width, fitting_batches

        wide, widest = 2 * channels, 4 * channels
        self.contour = Contour(_CONTOUR_PARTS * width)
        self.frame_maps = nn.Sequential(  # To 16 x 11.
            _convolution(1, channels, 2, 5), _convolution(channels, wide, 2), _convolution(wide, wide)
        )
        self.walk_maps = nn.Sequential(_convolution(widest, widest), _convolution(widest, widest))
        self.strip_heads = PartLinear(_STRIPS, 2 * widest, width)
        self.pose = PoseFrames(hidden)
        self.pose_head = nn.Sequential(dense(2 * hidden, 2 * hidden), nn.Linear(2 * hidden, width))

    def frame_features(self, inputs: dict[str, Tensor], mask: Tensor | None) -> tuple[Tensor, ...]:
        silhouettes = shown = inputs["silhouettes"]
        places = joint_places(inputs["keypoints"])
        if self.training and mask is None:
            shown, places = jitter_silhouettes(silhouettes[:, ::_TRAINING_STRIDE]), jitter_joints(places)
            if not self.contour.fitted:
                silhouettes = silhouettes[:, :1]  # Nothing reads the contour yet, so spend no time on it.
        maps = self.frame_maps(channels_last(shown.reshape(-1, 1, 64, 44)))
        maps = maps.permute(0, 2, 3, 1).reshape(*shown.shape[:2], 16, 11, -1)
        return *edge_frames(silhouettes, mask), maps, maps, self.pose(places, mask)

    def head(self, pooled: tuple[Tensor, ...]) -> Tensor:
        edges, halves, mean_maps, max_maps, pose = pooled
        contour = self.contour(edge_features(edges, halves)).reshape(-1, _CONTOUR_PARTS, self.width)
        maps = self.walk_maps(torch.cat([mean_maps, max_maps], dim=3).permute(0, 3, 1, 2))
        strips = maps.permute(0, 2, 3, 1).reshape(-1, _STRIPS, 16 * 11 // _STRIPS, maps.shape[1])
        strips = self.strip_heads(torch.cat([strips.mean(dim=2), strips.amax(dim=2)], dim=2))
        return functional.normalize(torch.cat([contour, strips, self.pose_head(pose)[:, None]], dim=1), dim=-1)

    def finish_training(self, batches: Iterator[tuple[dict[str, Tensor], Tensor]]) -> None:
        features, views = [], []
        for inputs, labels in islice(batches, self.fitting_batches):
            by_person = labels.argsort().reshape(len(labels.unique()), -1)
            edges, halves = edge_frames(jitter_silhouettes(inputs["silhouettes"]), None)
            features.append(edge_features(edges.mean(dim=1), halves.mean(dim=1))[by_person])
            views.append(view_cosines(inputs["keypoints"])[by_person])
        self.contour.fit(torch.cat(features), torch.cat(views))
