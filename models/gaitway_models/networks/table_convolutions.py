"""Three ways to convolve a table of pixels, in standard ONNX operators. The padding is half the kernel."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from gaitway_models.networks.pixels import Pixels
from gaitway_models.networks.tiles import Layout, Pair
from gaitway_models.networks.winograd import Matrix, tile_transforms, whole_tile_transforms

_STRIP_HEIGHT = 8


@dataclass(frozen=True)
class Layer:
    weight: Tensor  # width x channels x the kernel's height x its width
    bias: Tensor | None
    stride: Pair = (1, 1)
    rectified: bool = False  # Whether a ReLU follows. Right after the sums, 8-bit layers absorb it.

    @property
    def shape(self) -> tuple[int, int, Pair]:
        """Width, channels and the kernel's size, as plain numbers even while tracing."""
        width, channels, *kernel = map(int, self.weight.shape)
        return width, channels, tuple(kernel)

    def activated(self, sums: Tensor) -> Tensor:
        return sums.relu() if self.rectified else sums


Method = Callable[[Pixels, Layer], Pixels]


def by_patches(pixels: Pixels, layer: Layer) -> Pixels:
    """Directly, as one matrix product."""
    patches, layout = _tile_by_tile(pixels, layer, (1, 1))
    sums = functional.linear(patches.flatten(1), layer.weight.permute(0, 2, 3, 1).flatten(1), layer.bias)
    return Pixels(layer.activated(sums), layout)


def by_strips(pixels: Pixels, layer: Layer) -> Pixels:
    """Directly, along upright strips whose columns count as channels. It gathers less, which pays in 8 bits."""
    width, channels, (rows, columns) = layer.shape
    height, stride = (_STRIP_HEIGHT, layer.stride[0]) if columns > 1 else (1, 1)
    tiles, layout = _tile_by_tile(pixels, layer, (height, 1))
    strips = tiles.reshape(1, -1, (height - 1) * stride + rows, columns * channels).permute(0, 3, 1, 2)
    weight = layer.weight.permute(0, 3, 1, 2).reshape(width, -1, 1, rows)
    results = layer.activated(functional.conv2d(strips, weight, layer.bias, (1, stride)))
    return Pixels(results.permute(0, 2, 3, 1).reshape(-1, width), layout)


def _tile_by_tile(pixels: Pixels, layer: Layer, outputs: Pair) -> tuple[Tensor, Layout]:
    *_, kernel = layer.shape
    reads, layout = pixels.layout.tiles(kernel, outputs, layer.stride, tile_by_tile=True)
    return (pixels.rows if kernel == (1, 1) else pixels.padded_rows())[reads], layout


def by_winograd(outputs: Pair, pixels: Pixels, layer: Layer) -> Pixels:
    """With stride 1, in tiles of `outputs`."""
    width, channels, kernel = layer.shape
    data, _, result = zip(*map(tile_transforms, outputs), strict=True)
    reads, layout = pixels.layout.tiles(kernel, outputs)
    points = _transformed(pixels.padded_rows()[reads], *data).reshape(len(data[0]) * len(data[1]), -1, channels)
    # One operator, since ONNX Runtime holds every step's result until it has folded them all.
    taps = layer.weight.permute(2, 3, 1, 0).flatten(0, 1)
    weights = torch.einsum("pk,kcw->pcw", _constant(whole_tile_transforms(outputs)[1], taps), taps)
    sums = _transformed(points @ weights, *result).reshape(-1, width)
    return Pixels(layer.activated(sums if layer.bias is None else sums + layer.bias), layout)


def _transformed(tiles: Tensor, down: Matrix, across: Matrix) -> Tensor:
    """Transform the two leading axes, a tile's rows and columns, one after the other."""
    tiles = _constant(down, tiles) @ tiles.reshape(down.shape[1], -1)
    if across.size == 1:
        return tiles
    return _constant(across[None], tiles) @ tiles.reshape(len(down), across.shape[1], -1)


def _constant(matrix: Matrix, like: Tensor) -> Tensor:
    return torch.tensor(matrix, dtype=like.dtype)
