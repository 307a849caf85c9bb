"""The default model's contour descriptor: which way the outline faces, place by place, averaged over the walk.

Its features are fixed and its maps are fitted in closed form, so it has no way to learn the simulator's quirks.
"""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

_DIRECTIONS = 8
_SELECTIVITY = 0.7  # The cosine at which an edge stops counting for a direction.
FEATURES = 2 * _DIRECTIONS * 16 * 11
_LEG_ROWS = slice(48, 64)
_PHASE_GAIN = 6.0

_SHRINKAGE = 0.1
# Views as (cosine, its size): from the side, obliquely from the front and the back, from the front and the back.
_VIEWS = ((0.0, 0.05), (0.6, 0.6), (-0.6, 0.6), (0.95, 0.95), (-0.95, 0.95))
_VIEW_BLEND = 0.15
_TRANSFER = (0.5, 0.8, 0.8, 0.8, 0.8)  # For each view, the share of the descriptor that is the predicted side view.
_TRANSFER_RANK = 96
_SHIFT_PACE = 10  # Lets the small steps of fine-tuning move the centre as far as a lab's own people lie from it.


def edge_frames(silhouettes: Tensor, mask: Tensor | None) -> tuple[Tensor, Tensor]:
    """From N x T x 64 x 44: edges by direction and cell, weighted for opening and closing legs; and those weights."""
    padded = functional.pad(silhouettes.reshape(-1, 1, 64, 44), (1, 1, 1, 1))
    across, down = padded[..., 1:-1, 2:] - padded[..., 1:-1, :-2], padded[..., 2:, 1:-1] - padded[..., :-2, 1:-1]
    floor = _SELECTIVITY * (across * across + down * down).sqrt()
    angles = torch.arange(_DIRECTIONS, dtype=padded.dtype, device=padded.device) * (2 * math.pi / _DIRECTIONS)
    directions = torch.stack([angles.cos(), angles.sin(), -torch.ones_like(angles)], dim=1)
    edges = (directions[None] @ torch.cat([across, down, floor], dim=1).flatten(2)).relu()
    cells = _cell_means(64, padded)[None] @ (edges.reshape(-1, 44) @ _cell_means(44, padded).T).reshape(-1, 64, 11)
    opening = _legs_opening(silhouettes, mask)
    halves = torch.stack([opening, 1 - opening], dim=2)[..., None]
    return cells.reshape(*silhouettes.shape[:2], 1, -1) * halves, halves


def _cell_means(pixels: int, like: Tensor) -> Tensor:
    """Cells x pixels, for overlapping cells of 8. As a matrix product, pooling is ten times as fast."""
    offsets = torch.arange(pixels, device=like.device) - torch.arange(-2, pixels - 4, 4, device=like.device)[:, None]
    return ((offsets >= 0) & (offsets < 8)).to(like.dtype) / 8


def _legs_opening(silhouettes: Tensor, mask: Tensor | None) -> Tensor:
    """N x T: near 1 while the legs part, near 0 while they close, and one half at a clip's ends."""
    columns = silhouettes[:, :, _LEG_ROWS].sum(dim=2) + 1e-3
    columns = columns / columns.sum(dim=2, keepdim=True)
    x = torch.arange(44, device=columns.device) / 44
    spread = (columns * (x - (columns * x).sum(dim=2, keepdim=True)) ** 2).sum(dim=2).add(1e-4).log() / 2
    spread, real = (
        functional.pad(each, (1, 1)) for each in (spread, torch.ones_like(spread) if mask is None else mask)
    )
    return (_PHASE_GAIN * (spread[:, 2:] - spread[:, :-2]) * real[:, 2:] * real[:, :-2]).sigmoid()


def edge_features(edges: Tensor, halves: Tensor) -> Tensor:
    """From the means over time of `edge_frames` to N x FEATURES. The root evens out common and rare edges."""
    return (edges / halves + 5e-4).sqrt().flatten(1)


class Contour(nn.Module):
    """Shrinks the directions in which one person's walks differ, then turns every view towards the side view."""

    fitted: Tensor
    centre: Tensor
    whitening: Tensor
    to_view: Tensor
    view_bias: Tensor
    view_centres: Tensor
    transfer_in: Tensor
    transfer_out: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        views, rank = len(_VIEWS), min(_TRANSFER_RANK, width)
        self.register_buffer("fitted", torch.zeros(1))
        self.register_buffer("centre", torch.zeros(FEATURES))
        self.register_buffer("whitening", torch.randn(FEATURES, width) / math.sqrt(FEATURES))
        self.register_buffer("to_view", torch.zeros(width, 2))
        self.register_buffer("view_bias", torch.zeros(2))
        self.register_buffer("view_centres", torch.zeros(views, width))
        self.register_buffer("transfer_in", torch.zeros(views, width, rank))
        self.register_buffer("transfer_out", torch.zeros(views, rank, width))
        self.shift = nn.Parameter(torch.zeros(width))

    def forward(self, features: Tensor) -> Tensor:
        white = (features - self.centre) @ self.whitening
        shares = self._view_shares(white)
        centred = white - shares @ self.view_centres - _SHIFT_PACE * self.shift
        transferred = shares * shares.new_tensor(_TRANSFER)
        predicted = (centred @ self.transfer_in @ self.transfer_out * transferred.T[..., None]).sum(dim=0)
        return centred * (1 - transferred.sum(dim=1, keepdim=True)) + predicted

    @torch.no_grad()
    def fit(self, features: Tensor, view_cosines: Tensor) -> None:
        """From people x walks x FEATURES, and each walk's view: 1 from the front, 0 from the side, -1 from behind."""
        self._fit_whitening(features)
        white = (features.flatten(0, 1) - self.centre) @ self.whitening
        views = torch.stack([view_cosines, view_cosines.abs()], dim=-1).flatten(0, 1)
        self.view_bias.copy_(views.mean(dim=0))
        self.to_view.copy_(_ridge(white, views - self.view_bias, torch.ones_like(views[:, :1]), 0.01))
        shares = self._view_shares(white) + 1e-6
        self.view_centres.copy_(shares.T @ white / shares.sum(dim=0)[:, None])
        self._fit_transfer((white - shares @ self.view_centres).unflatten(0, features.shape[:2]), shares)
        self.shift.zero_()
        self.fitted.fill_(1)

    def _view_shares(self, white: Tensor) -> Tensor:
        view = white @ self.to_view + self.view_bias
        return (-(view[:, None] - view.new_tensor(_VIEWS)).square().sum(dim=2) / _VIEW_BLEND).softmax(dim=1)

    def _fit_whitening(self, features: Tensor) -> None:
        """Keep the main directions; whiten by the covariance within a person plus a share of its mean eigenvalue."""
        self.centre.copy_(features.mean(dim=(0, 1)))
        centred, (_, walks, _), width = features.flatten(0, 1) - self.centre, features.shape, self.whitening.shape[1]
        main = torch.linalg.eigh(centred.T @ centred).eigenvectors[:, -width:]
        within = (features - features.mean(dim=1, keepdim=True)).flatten(0, 1) @ main
        spread, axes = torch.linalg.eigh(within.T @ within / len(within) * walks / max(walks - 1, 1))
        scale = (spread.clamp(min=0) + _SHRINKAGE * spread.mean() + 1e-9).rsqrt()
        # The result is cut into parts that are normalised apart; a random rotation gives each an equal share.
        rotation = torch.linalg.qr(torch.randn(width, width, generator=torch.Generator().manual_seed(0))).Q
        self.whitening.copy_(main @ axes * scale @ rotation.to(axes))

    def _fit_transfer(self, centred: Tensor, shares: Tensor) -> None:
        """For each view, predict the mean of the person's other walks that were seen from the side."""
        side = shares[:, :1].unflatten(0, centred.shape[:2])
        others = side.sum(dim=1, keepdim=True) - side + 1e-6
        target = ((centred * side).sum(dim=1, keepdim=True) - centred * side) / others
        rank = self.transfer_in.shape[2]
        for view, share in enumerate(shares.T):
            weights = share[:, None] * others.flatten(0, 1)
            left, sizes, right = torch.linalg.svd(_ridge(centred.flatten(0, 1), target.flatten(0, 1), weights, 1))
            self.transfer_in[view], self.transfer_out[view] = left[:, :rank] * sizes[:rank], right[:rank]


def _ridge(inputs: Tensor, targets: Tensor, weights: Tensor, penalty: float) -> Tensor:
    weighted = (inputs * weights / weights.sum()).T
    identity = torch.eye(len(weighted), device=inputs.device)
    solution: Tensor = torch.linalg.solve(weighted @ inputs + penalty * identity, weighted @ targets)
    return solution
