"""Errors that a camera or a place gives every frame of a clip alike, and that the simulator does not draw."""

import torch
from torch import Tensor
from torch.nn import functional


def jitter_silhouettes(silhouettes: Tensor) -> Tensor:
    """N x T x 64 x 44: warp each clip a little, and move its edges in or out."""

    def noise(spread: float, *shape: int) -> Tensor:
        return spread * torch.randn(len(silhouettes), *shape, device=silhouettes.device)

    def field(spread: float, *shape: int) -> Tensor:
        return functional.interpolate(noise(spread, *shape), (64, 44), mode="bicubic", align_corners=True)

    y, x = (torch.linspace(1 / side - 1, 1 - 1 / side, side, device=silhouettes.device) for side in (64, 44))
    y, x = y[:, None].expand(64, 44), x.expand(64, 44)
    across = x * (1 + noise(0.03, 1, 1)) + y * noise(0.022, 1, 1) + noise(0.011, 1, 1)
    down = y * (1 + noise(0.006, 1, 1)) + (1 - y**2) * noise(0.011, 1, 1) + noise(0.006, 1, 1)
    places = torch.stack([across, down], dim=1) + field(0.008, 2, 7, 4)
    warped = functional.grid_sample(silhouettes, places.permute(0, 2, 3, 1), align_corners=False)
    odds = warped * (noise(0.75, 1, 1, 1) + field(0.5, 1, 6, 3)).exp()
    return odds / (odds + 1 - warped)


def jitter_joints(places: Tensor) -> Tensor:
    """N x T x values, in units of the body's size: one error for the clip and one for each frame."""
    return places + 0.012 * torch.randn_like(places[:, :1]) + 0.015 * torch.randn_like(places)
