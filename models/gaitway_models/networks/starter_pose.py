"""The default model's pose branch, on the keypoints in the picture."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from gaitway_models.keypoints import ANKLES, ARMS, EARS, ELBOWS, HIPS, KNEES, LEGS, NOSE, SHOULDERS, WRISTS

DILATIONS = (1, 2, 3)
_JOINTS = [NOSE, *EARS, *SHOULDERS, *ELBOWS, *WRISTS, *LEGS]  # No face or fingers.
_SHOULDERS_PER_SIZE = 0.27


class PoseFrames(nn.Module):
    """Residual convolutions over time, from `joint_places` to N x T x 2 hidden."""

    def __init__(self, hidden: int) -> None:
        super().__init__()
        self.norm = nn.BatchNorm1d(2 * len(_JOINTS))
        self.joints = nn.Sequential(dense(2 * len(_JOINTS), hidden), nn.Linear(hidden, hidden))
        self.norms = nn.ModuleList(nn.LayerNorm(hidden) for _ in DILATIONS)
        self.steps = nn.ModuleList(nn.Conv1d(hidden, hidden, 3, padding=d, dilation=d) for d in DILATIONS)
        self.out = dense(hidden, 2 * hidden)

    def forward(self, places: Tensor, mask: Tensor | None) -> Tensor:
        frames = self.joints(self.norm(places.flatten(0, 1))).reshape(*places.shape[:2], -1)
        for norm, step in zip(self.norms, self.steps, strict=True):
            normed = norm(frames) if mask is None else norm(frames) * mask[..., None]
            frames = frames + functional.gelu(step(normed.transpose(1, 2)).transpose(1, 2))
        features: Tensor = self.out(frames)
        return features


def dense(features: int, out: int) -> nn.Module:
    return nn.Sequential(nn.Linear(features, out), nn.LayerNorm(out), nn.GELU())


def joint_places(keypoints: Tensor) -> Tensor:
    """From N x T x 33 x 3 to N x T x 38: the joints relative to the hips, in units of the body's size."""
    points = _leading_limbs_first(keypoints.reshape(-1, 33, 3)[..., :2].float())
    places = (points[:, _JOINTS] - points[:, HIPS].mean(dim=1, keepdim=True)) / _size(points)
    return places.clamp(-2, 2).reshape(*keypoints.shape[:2], -1)


def view_cosines(keypoints: Tensor) -> Tensor:
    """For each clip, by how far apart the shoulders appear: 1 from the front, 0 from the side, -1 from behind."""
    points = keypoints.flatten(0, 1)[..., :2]
    left, right = points[:, SHOULDERS, 0].unbind(dim=1)
    apart = ((left - right) / _size(points).flatten()).reshape(keypoints.shape[:2]).mean(dim=1)
    return torch.clamp(apart / _SHOULDERS_PER_SIZE, -1, 1)


def _size(points: Tensor) -> Tensor:
    """The trunk and a leg together, F x 1 x 1."""
    hips, knees = points[:, HIPS], points[:, KNEES]
    bones = torch.cat([points[:, SHOULDERS] - hips, knees - hips, points[:, ANKLES] - knees], dim=1)
    return (bones.square().sum(dim=2, keepdim=True) + 1e-12).sqrt().sum(dim=1, keepdim=True) / 2


def _leading_limbs_first(points: Tensor) -> Tensor:
    """Seen from the side, BlazePose often mixes up left and right. So order each pair of limbs by which is ahead."""
    limbs = []
    for pair in (ARMS, LEGS):
        left, right = points[:, pair.start : pair.stop : 2], points[:, pair.start + 1 : pair.stop : 2]
        ahead = (left - right)[:, 1:3, :1].sum(dim=1, keepdim=True) >= 0  # By elbow and wrist, or knee and ankle.
        limbs.append(torch.stack([left.where(ahead, right), right.where(ahead, left)], dim=2).flatten(1, 2))
    return torch.cat([points[:, : ARMS.start], *limbs], dim=1)
