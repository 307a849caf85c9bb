"""Winograd's convolution F(m, 3) (Lavin and Gray, 2016) as matrix products, which any ONNX runtime has.

Along an axis with a kernel of 3, m + 2 products give m outputs in place of 3 m: y = A ((G w) * (B x)). So a 3 x 3
layer in tiles of 8 x 6 needs under a fifth of the arithmetic, and a 3 x 1 layer in tiles of 6 under half.
"""

from collections.abc import Mapping
from functools import cache
from typing import NamedTuple

import numpy as np
import torch
from numpy.polynomial.polynomial import polyfromroots
from numpy.typing import NDArray
from torch import Tensor, nn

Matrix = NDArray[np.float64]


class Tiling(NamedTuple):
    outputs: tuple[int, int]  # Of a tile, down and across.
    min_channels: int  # Measured: in narrower layers, moving tiles through memory costs more than is saved.


Tilings = Mapping[tuple[int, ...], Tiling]  # By kernel size.

# Larger tiles save more arithmetic, but round worse (3e-5 against 3e-6) and take longer to transform the weights.
SMALL_TILES: Tilings = {(3, 3): Tiling((4, 4), 128), (3, 1): Tiling((4, 1), 256)}
LARGE_TILES: Tilings = {(3, 3): Tiling((8, 6), 64), (3, 1): Tiling((6, 1), 128)}

_POINTS = np.array([0, 1, -1, 2, -2, 1 / 2, -1 / 2, 4 / 3, -3 / 4])
_CACHED_WEIGHTS = 2**22  # So few transformed weights stay in the cache, and cost little to pack.


def gains_from_winograd(conv: nn.Conv2d, tilings: Tilings = SMALL_TILES) -> bool:
    rows, columns = conv.kernel_size
    plain = conv.stride == conv.dilation == (1, 1) and conv.groups == 1 and conv.padding_mode == "zeros"
    keeps_size = conv.padding in ("same", (rows // 2, columns // 2))
    tiling = tilings.get((rows, columns))
    wide = tiling is not None and min(conv.in_channels, conv.out_channels) >= tiling.min_channels
    return plain and keeps_size and wide


def winograd_conv2d(maps: Tensor, weight: Tensor, bias: Tensor | None, tilings: Tilings = SMALL_TILES) -> Tensor:
    """`conv2d` with stride 1 and the zero padding that keeps the size."""
    width, channels, *kernel_size = map(int, weight.shape)
    steps = tilings[tuple(kernel_size)].outputs
    data, kernel, result = zip(*map(tile_transforms, steps), strict=True)
    points = len(data[0]) * len(data[1])
    count, _, rows, columns = maps.shape
    reads, writes = tile_indices(count, *map(TiledAxis.of, (rows, columns), kernel_size, steps))
    pixels = torch.cat([maps.permute(0, 2, 3, 1).reshape(-1, channels), maps.new_zeros(1, channels)])
    tiles = _transformed(pixels.index_select(0, reads), *data).reshape(points, -1, channels)
    products = _products(tiles, np.kron(*kernel), weight)
    outputs = _transformed(products, *result).reshape(-1, width).index_select(0, writes)
    if bias is not None:
        outputs = outputs + bias
    return outputs.reshape(count, rows, columns, width).permute(0, 3, 1, 2)


def _products(tiles: Tensor, kernel: Matrix, weight: Tensor) -> Tensor:
    """Each point's tiles times its transformed weights: points x tiles x width."""
    width, channels, *_ = map(int, weight.shape)
    if torch.jit.is_tracing() and len(kernel) * channels * width > _CACHED_WEIGHTS:  # type: ignore[attr-defined,no-untyped-call]
        # ONNX Runtime packs a single matrix once, on loading, but a stack of them on every run.
        taps = weight.permute(1, 2, 3, 0).reshape(channels, -1, width)
        return torch.cat(
            [each @ (_constant(row, weight) @ taps) for each, row in zip(tiles.split(1), kernel, strict=True)]
        )
    kernels = _constant(kernel, weight) @ weight.permute(2, 3, 1, 0).reshape(-1, channels * width)
    return tiles @ kernels.reshape(-1, channels, width)


@cache
def tile_transforms(outputs: int) -> tuple[Matrix, Matrix, Matrix]:
    """B, G and A, by Lagrange interpolation at `outputs` + 1 points and infinity. One output is a kernel of 1."""
    if outputs == 1:
        return np.eye(1), np.eye(1), np.eye(1)
    points = _POINTS[: outputs + 1]
    others = np.array([np.delete(points, index) for index in range(len(points))])
    data = np.vstack([*(np.append(polyfromroots(roots), 0) for roots in others), polyfromroots(points)])
    kernel = np.vander(points, 3, increasing=True) / (points[:, None] - others).prod(axis=1, keepdims=True)
    result = np.vander(points, outputs, increasing=True)
    return data, np.vstack([kernel, np.eye(3)[-1]]), np.vstack([result, np.eye(outputs)[-1]]).T


def _transformed(tiles: Tensor, down: Matrix, across: Matrix) -> Tensor:
    """Transform the two leading axes, a tile's rows and columns, one after the other."""
    tiles = _constant(down, tiles) @ tiles.reshape(down.shape[1], -1)
    if across.size == 1:
        return tiles
    return _constant(across[None], tiles) @ tiles.reshape(len(down), across.shape[1], -1)


def _constant(matrix: Matrix, like: Tensor) -> Tensor:
    return torch.tensor(matrix, dtype=like.dtype)


class TiledAxis(NamedTuple):
    """How one axis is cut into tiles."""

    length: int
    step: int  # Outputs in a tile.
    reads: Tensor  # points x tiles: the position that each point of each tile reads, which may lie outside.
    tile: Tensor  # For each output position, its tile,
    place: Tensor  # and its place in that tile.

    @classmethod
    def of(cls, length: int, kernel: int, step: int) -> "TiledAxis":
        positions = torch.arange(length)
        reads = torch.arange(step + kernel - 1)[:, None] + torch.arange(0, length, step) - kernel // 2
        tile = positions.div(step, rounding_mode="trunc")
        return cls(length, step, reads, tile, positions - tile * step)


def tile_indices(count: int, down: TiledAxis, across: TiledAxis) -> tuple[Tensor, Tensor]:
    """The pixel for each (point, picture, tile), or the zero after the last; and each pixel's row of the result."""
    pictures = torch.arange(count).reshape(-1, 1, 1)
    row, column = down.reads[:, None, None, :, None], across.reads[None, :, None, None, :]
    inside = (row >= 0) & (row < down.length) & (column >= 0) & (column < across.length)
    pixel = (pictures * down.length + row) * across.length + column
    reads = torch.where(inside, pixel, count * down.length * across.length)
    place = down.place[:, None] * across.step + across.place
    tile_row = (place * count + pictures) * down.reads.shape[1] + down.tile[:, None]
    return reads.flatten(), (tile_row * across.reads.shape[1] + across.tile).flatten()
