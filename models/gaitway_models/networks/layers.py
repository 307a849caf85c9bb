"""Pieces that the published networks share."""

import torch
from torch import Tensor, nn


class PartLinear(nn.Module):
    """A linear layer without bias for each part: N x P x in to N x P x out."""

    def __init__(self, parts: int, features: int, width: int) -> None:
        super().__init__()
        # Xavier's bound for this shape is the authors' sqrt(6 / (out * (in + P))).
        self.weight = nn.Parameter(nn.init.xavier_uniform_(torch.empty(parts, features, width)))

    def forward(self, parts: Tensor) -> Tensor:
        return (parts.transpose(0, 1) @ self.weight).transpose(0, 1)


def strip_features(maps: Tensor, levels: tuple[int, ...]) -> Tensor:
    """Cut N x H x W x C maps into strips from the top, for each level; a strip is its mean plus its maximum."""
    cuts = [maps.reshape(maps.shape[0], strips, -1, maps.shape[3]) for strips in levels]
    return torch.cat([cut.mean(dim=2) + cut.amax(dim=2) for cut in cuts], dim=1)  # N x P x C


def channels_last(maps: Tensor) -> Tensor:
    """The memory order in which convolutions are fastest, and in which frames and pixels regroup without a copy."""
    return maps.contiguous(memory_format=torch.channels_last)


def initialise(network: nn.Module) -> None:
    """The authors' reset after construction. Layer norms and embeddings keep their own starting values."""
    for module in network.modules():
        if isinstance(module, nn.Conv1d | nn.Conv2d | nn.Linear):
            nn.init.xavier_uniform_(module.weight)
            if module.bias is not None:
                nn.init.zeros_(module.bias)
        elif isinstance(module, nn.BatchNorm1d | nn.BatchNorm2d):
            nn.init.normal_(module.weight, 1.0, 0.02)
            nn.init.zeros_(module.bias)


def folded(conv: nn.Conv2d, norm: nn.BatchNorm2d | None) -> tuple[Tensor, Tensor | None]:
    """One weight and bias for both layers in evaluation mode. A convolution before a norm has no bias of its own."""
    if norm is None or norm.running_mean is None or norm.running_var is None:
        return conv.weight, conv.bias
    scale = norm.weight / (norm.running_var + norm.eps).sqrt()
    return conv.weight * scale[:, None, None, None], norm.bias - norm.running_mean * scale
