"""A linear layer, fitted in closed form, that shrinks the directions in which one person's walks differ."""

import torch
from torch import Tensor, nn


class Whitening(nn.Module):
    """N x P x features to N x P x width. Until it is fitted it passes the first `width` values on."""

    centre: Tensor
    matrix: Tensor

    def __init__(self, parts: int, features: int, width: int) -> None:
        super().__init__()
        self.register_buffer("centre", torch.zeros(parts, features))
        self.register_buffer("matrix", torch.eye(features, width).repeat(parts, 1, 1))

    def forward(self, parts: Tensor) -> Tensor:
        return ((parts - self.centre).transpose(0, 1) @ self.matrix).transpose(0, 1)

    def fit(self, parts: Tensor, labels: Tensor, shrinkage: float) -> None:
        """Keep the main directions, and whiten by the covariance within a person plus a share of its mean eigenvalue."""
        parts = parts.double()
        _, person, walks = labels.unique(return_inverse=True, return_counts=True)
        means = parts.new_zeros(len(walks), *parts.shape[1:]).index_add_(0, person, parts) / walks[:, None, None]
        centred, within = (parts - parts.mean(dim=0)).transpose(0, 1), (parts - means[person]).transpose(0, 1)
        main = torch.linalg.eigh(centred.mT @ centred).eigenvectors[..., -self.matrix.shape[-1] :]
        within = within @ main
        spread, axes = torch.linalg.eigh(within.mT @ within / len(parts))
        floor = shrinkage * spread.mean(dim=-1, keepdim=True) + 1e-12
        self.centre.copy_(parts.mean(dim=0))
        self.matrix.copy_(main @ axes * (spread.clamp(min=0) + floor).rsqrt()[:, None])
