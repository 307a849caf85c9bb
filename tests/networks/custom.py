"""A user's own network, with switches for the mistakes that export has to catch."""

import torch
from torch import nn

from gaitway_models.descriptor import Distance
from gaitway_models.networks.base import GaitNetwork
from gaitway_models.preprocessing import InputSpec

NAME = "tests.networks.custom:Own"


class Own(GaitNetwork):
    poolings = ("mean", "max")
    part_groups = ("body", "body")
    inputs = InputSpec(modalities=("keypoints",))
    distance = Distance.equal("cosine", 2)

    def __init__(self, width: int = 8, mistake: str | None = None):
        super().__init__()
        self.width, self.mistake = width, mistake
        self.context = 1 if mistake == "context" else 2
        self.over_time = nn.Conv1d(99, width, 5, padding=2)

    def frame_features(self, inputs, mask):
        points = inputs["keypoints"].flatten(2)
        points = points / points.norm(dim=2, keepdim=True)  # NaN on frames of zeros.
        if mask is not None and self.mistake != "mask":
            points = points * mask[..., None]
        if self.mistake == "size":
            points = points.reshape(int(points.shape[0]), int(points.shape[1]), 99)
        if self.mistake == "operator":
            points = torch.special.bessel_j0(points)
        features = self.over_time(points.transpose(1, 2)).transpose(1, 2)
        return features, features

    def head(self, pooled):
        return torch.stack(pooled, dim=1)
