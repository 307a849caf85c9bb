"""The default model's network: small enough for a laptop, and made for the portable extractor's outputs.

Like MHRGait++ it joins silhouette parts and pose parts under weighted distances. Its parts, in order:

- outline: the mean silhouette, through one linear layer. It has too few weights to learn the simulator's quirks.
- four strips from the top: convolutional features, pooled with weights that follow the phase of the stride.
- whole: silhouette and pose together, through time. It sees enough to allow for the camera's view.
- pose: the keypoints alone, which clothes change least.
"""

from collections.abc import Iterator
from itertools import islice

import torch
from torch import Tensor, nn
from torch.nn import functional

from gaitway_models.descriptor import Distance
from gaitway_models.networks.base import GaitNetwork
from gaitway_models.networks.layers import PartLinear, channels_last
from gaitway_models.networks.starter_whitening import Whitening
from gaitway_models.preprocessing import InputSpec

_STRIPS = 4
_WHITENING_BATCHES = 60
_DILATIONS = (1, 2, 3)
_JOINTS = [0, 7, 8, 11, 12, 13, 14, 15, 16, *range(23, 33)]  # Nose, ears, arms and legs; no face or fingers.
_HIPS, _SHOULDERS, _KNEES, _ANKLES = slice(23, 25), slice(11, 13), slice(25, 27), slice(27, 29)


def _convolution(channels: int, out: int, stride: int = 1, kernel: int = 3) -> nn.Module:
    layer = nn.Conv2d(channels, out, kernel, stride, kernel // 2, bias=False)
    return nn.Sequential(layer, nn.BatchNorm2d(out), nn.ReLU(inplace=True))


def _dense(features: int, out: int) -> nn.Module:
    return nn.Sequential(nn.Linear(features, out), nn.LayerNorm(out), nn.GELU())


class ThroughTime(nn.Module):
    """Residual convolutions over frames, N x T x C."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.norms = nn.ModuleList(nn.LayerNorm(channels) for _ in _DILATIONS)
        self.steps = nn.ModuleList(nn.Conv1d(channels, channels, 3, padding=d, dilation=d) for d in _DILATIONS)

    def forward(self, frames: Tensor, mask: Tensor | None) -> Tensor:
        for norm, step in zip(self.norms, self.steps, strict=True):
            normed = norm(frames) if mask is None else norm(frames) * mask[..., None]
            frames = frames + functional.gelu(step(normed.transpose(1, 2)).transpose(1, 2))
        return frames


class Starter(GaitNetwork):
    def __init__(
        self,
        channels: int = 32,
        hidden: int = 160,
        width: int = 128,
        fps: float = 12.5,
        outline_weight: float = 0.2,
        strips_weight: float = 0.3,
        whole_weight: float = 0.3,
        pose_weight: float = 0.2,
    ) -> None:
        super().__init__()
        self.inputs = InputSpec(modalities=("silhouettes", "keypoints"), fps=fps, mirror=True, pose_source="portable")
        weights = (outline_weight, *[strips_weight / _STRIPS] * _STRIPS, whole_weight, pose_weight)
        self.distance = Distance(metric="cosine", part_weights=tuple(each / sum(weights) for each in weights))
        self.part_groups = ("silhouette",) * (_STRIPS + 2) + ("body",)
        self.width, self.context, self.poolings = width, 2 * sum(_DILATIONS), ("mean",) * 4

        wide, narrow = 2 * channels, channels // 2
        self.local = nn.Sequential(  # To 16 x 11.
            _convolution(1, channels, 2, 5),
            _convolution(channels, channels),
            _convolution(channels, wide, 2),
            _convolution(wide, wide),
        )
        self.figure = nn.Sequential(
            _convolution(wide, wide, 2), _convolution(wide, wide, 2), nn.Flatten(), _dense(wide * 4 * 3, hidden)
        )
        self.joint_norm = nn.BatchNorm1d(2 * len(_JOINTS))
        self.joints = nn.Sequential(_dense(2 * len(_JOINTS), hidden), nn.Linear(hidden, hidden))
        self.pose_time, self.whole_time = ThroughTime(hidden), ThroughTime(hidden)
        self.pose_frame, self.whole_frame = _dense(hidden, 2 * hidden), _dense(hidden, 2 * hidden)
        self.phase_gate = nn.Linear(hidden, wide)

        self.view_gate = nn.Linear(2 * hidden, wide)
        self.strip_maps = nn.Sequential(_convolution(wide, wide), _convolution(wide, narrow, kernel=1))
        self.strip_heads = PartLinear(_STRIPS, narrow * 4 * 11, width)
        self.whole_head = nn.Sequential(_dense(2 * hidden, 2 * hidden), nn.Linear(2 * hidden, width))
        self.pose_head = nn.Sequential(_dense(2 * hidden, 2 * hidden), nn.Linear(2 * hidden, width))
        self.outline_whitening = Whitening(1, 32 * 22, width)
        self.learned_whitening = Whitening(_STRIPS + 2, width, width)

    def frame_features(self, inputs: dict[str, Tensor], mask: Tensor | None) -> tuple[Tensor, ...]:
        clips, frames = inputs["silhouettes"].shape[:2]
        silhouettes = inputs["silhouettes"].reshape(-1, 1, 64, 44)
        maps = self.local(channels_last(silhouettes))
        joints = self.joints(self.joint_norm(_around_hips(inputs["keypoints"].reshape(-1, 33, 3))))
        pose = self.pose_time(joints.reshape(clips, frames, -1), mask)
        # Detached, so that the pose part stays a judge of its own.
        whole = self.whole_time(self.figure(maps).reshape(clips, frames, -1) + 0.5 * pose.detach(), mask)
        gated = (
            maps.permute(0, 2, 3, 1).reshape(clips, frames, 16 * 11, -1) * self.phase_gate(whole).sigmoid()[:, :, None]
        )
        outline = functional.avg_pool2d(silhouettes, 2).reshape(clips, frames, -1)
        return outline, gated, self.whole_frame(whole), self.pose_frame(pose)

    def head(self, pooled: tuple[Tensor, ...]) -> Tensor:
        outline, learned = self._unwhitened(pooled)
        parts = torch.cat([self.outline_whitening(outline), self.learned_whitening(learned)], dim=1)
        return functional.normalize(parts, dim=-1)

    def finish_training(self, batches: Iterator[tuple[dict[str, Tensor], Tensor]]) -> None:
        parts, people = [], []
        for number, (inputs, labels) in enumerate(islice(batches, _WHITENING_BATCHES)):
            parts.append(self._unwhitened(tuple(each.mean(dim=1) for each in self.frame_features(inputs, None))))
            people.append(labels + (number << 32))  # Each batch's people count apart, so a repeat changes nothing.
        outline, learned = (torch.cat(each) for each in zip(*parts, strict=True))
        self.outline_whitening.fit(outline, torch.cat(people), shrinkage=0.05)
        self.learned_whitening.fit(learned, torch.cat(people), shrinkage=0.5)

    def _unwhitened(self, pooled: tuple[Tensor, ...]) -> tuple[Tensor, Tensor]:
        outline, maps, whole, pose = pooled
        maps = (maps * 2 * self.view_gate(whole).sigmoid()[:, None]).reshape(maps.shape[0], 16, 11, -1)
        strips = self.strip_maps(maps.permute(0, 3, 1, 2)).permute(0, 2, 3, 1).reshape(maps.shape[0], _STRIPS, -1)
        parts = self.strip_heads(strips), self.whole_head(whole)[:, None], self.pose_head(pose)[:, None]
        return outline[:, None], torch.cat(parts, dim=1)


def _around_hips(keypoints: Tensor) -> Tensor:
    """The joints' places relative to the hips, in units of the summed trunk and leg: F x 33 x 3 to F x 38."""
    points = keypoints[..., :2].float()
    hips = points[:, _HIPS]
    bones = torch.cat(
        [points[:, _SHOULDERS] - hips, points[:, _KNEES] - hips, points[:, _ANKLES] - points[:, _KNEES]], 1
    )
    size = (bones.square().sum(dim=2, keepdim=True) + 1e-12).sqrt().sum(dim=1, keepdim=True) / 2
    return ((points[:, _JOINTS] - hips.mean(dim=1, keepdim=True)) / size).clamp(-2, 2).flatten(1)
