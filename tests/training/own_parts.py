"""A network and a loss as a user would write them."""

import torch
from torch import nn

from gaitway_models.descriptor import Distance
from gaitway_models.networks.base import GaitNetwork
from gaitway_models.preprocessing import InputSpec


class Knees(GaitNetwork):
    inputs = InputSpec(modalities=("mhr",))
    distance = Distance.equal("cosine", 1)
    part_groups = ("body",)
    poolings = ("mean",)
    context = 0

    def __init__(self, width: int = 8):
        super().__init__()
        self.width = width
        self.linear = nn.Linear(389, width)
        self.centre = nn.Parameter(torch.zeros(width))

    def frame_features(self, inputs, mask):
        return (self.linear(inputs["mhr"]).relu(),)

    def head(self, pooled):
        return (pooled[0] if self.training else pooled[0] - self.centre)[:, None]

    def finish_training(self, batches):
        self.centre += self(next(batches)[0]).mean(dim=(0, 1))


class Centres(nn.Module):
    def __init__(self, parts, width, classes, power):
        super().__init__()
        self.centres = nn.Parameter(torch.randn(classes, parts, width))
        self.power = power

    def forward(self, descriptors, labels):
        return (descriptors - self.centres[labels]).abs().pow(self.power).mean()
