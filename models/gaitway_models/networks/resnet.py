"""The pseudo-3D residual network of DeepGaitV2 (Fan et al., 2023), written with 2D convolutions only."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from gaitway_models.networks.layers import channels_last

_STRIDES = (1, 2, 2, 1)


class ConvNorm(nn.Module):
    def __init__(self, channels: int, width: int, kernel: int, stride: int = 1) -> None:
        super().__init__()
        self.conv = nn.Conv2d(channels, width, kernel, stride, kernel // 2, bias=False)
        self.norm = nn.BatchNorm2d(width)

    def forward(self, maps: Tensor) -> Tensor:
        if self.conv.kernel_size == (1, 1) and torch.is_grad_enabled():
            # The same sums. On a CPU, PyTorch's gradient of a narrow, strided 1 x 1 layer writes past its buffer.
            maps = functional.conv2d(maps[:, :, :: self.conv.stride[0], :: self.conv.stride[1]], self.conv.weight)
        else:
            maps = self.conv(maps)
        normed: Tensor = self.norm(maps)
        return normed


class TemporalResidual(nn.Module):
    """Adds the 3 x 1 x 1 convolution over time, done as a 3 x 1 one on a picture whose rows are frames."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.conv = nn.Conv2d(channels, channels, (3, 1), padding=(1, 0), bias=False)
        self.norm = nn.BatchNorm2d(channels)

    def forward(self, maps: Tensor, frames: int, mask: Tensor | None) -> Tensor:
        _, channels, height, width = maps.shape  # (N T) x C x H x W
        rows = maps.permute(0, 2, 3, 1).reshape(-1, frames, height * width, channels)
        if mask is not None:
            rows = rows * mask[:, :, None, None].to(rows.dtype)
        rows = rows.permute(0, 3, 1, 2)  # N x C x T x (H W)
        rows = torch.relu_(self.norm(self.conv(rows)).add_(rows))
        return rows.permute(0, 2, 3, 1).reshape(-1, height, width, channels).permute(0, 3, 1, 2)


class Block(nn.Module):
    """A basic residual block; with `temporal`, a residual convolution over time sits between its two layers."""

    def __init__(self, channels: int, width: int, stride: int, temporal: bool) -> None:
        super().__init__()
        self.first = ConvNorm(channels, width, 3, stride)
        self.temporal = TemporalResidual(width) if temporal else None
        self.second = ConvNorm(width, width, 3)
        reshapes = stride > 1 or channels != width
        self.shortcut = ConvNorm(channels, width, 1, stride) if reshapes else nn.Identity()

    def forward(self, maps: Tensor, frames: int, mask: Tensor | None) -> Tensor:
        inner = torch.relu_(self.first(maps))
        if self.temporal is not None:
            inner = self.temporal(inner, frames, mask)
        return torch.relu_(self.second(inner).add_(self.shortcut(maps)))


class PseudoResNet(nn.Module):
    """Silhouettes (N x T x H x W) to maps (N x T x H/4 x W/4 x C)."""

    def __init__(self, channels: tuple[int, ...], blocks: tuple[int, ...]) -> None:
        super().__init__()
        self.stem = ConvNorm(1, channels[0], 3)
        self.blocks = nn.ModuleList()
        previous = channels[0]
        for stage, (width, count, stride) in enumerate(zip(channels, blocks, _STRIDES, strict=True)):
            for index in range(count):
                self.blocks.append(Block(previous, width, 1 if index else stride, temporal=stage > 0))
                previous = width
        self.context = sum(blocks[1:])

    def forward(self, silhouettes: Tensor, mask: Tensor | None) -> Tensor:
        _, frames, height, width = silhouettes.shape
        maps = channels_last(torch.relu_(self.stem(silhouettes.reshape(-1, height, width, 1).permute(0, 3, 1, 2))))
        for block in self.blocks:
            maps = block(maps, frames, mask)
        return maps.permute(0, 2, 3, 1).reshape(-1, frames, height // 4, width // 4, maps.shape[1])
