"""Winograd's convolution F(4, 3) (Lavin and Gray, 2016) as matrix products, which any ONNX runtime has.

Along an axis with a kernel of 3, six products give four outputs in place of twelve: y = A ((G w) * (B x)). So a
3 x 3 layer needs a quarter of the arithmetic, and a 3 x 1 layer half.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

# B, G and A by kernel size, from the interpolation points 0, 1, -1, 2, -2 and infinity.
_DATA = {
    1: [[1]],
    3: [
        [4, 0, -5, 0, 1, 0],
        [0, -4, -4, 1, 1, 0],
        [0, 4, -4, -1, 1, 0],
        [0, -2, -1, 2, 1, 0],
        [0, 2, -1, -2, 1, 0],
        [0, 4, 0, -5, 0, 1],
    ],
}
_KERNEL = {
    1: [[1.0]],
    3: [
        [1 / 4, 0, 0],
        [-1 / 6, -1 / 6, -1 / 6],
        [-1 / 6, 1 / 6, -1 / 6],
        [1 / 24, 1 / 12, 1 / 6],
        [1 / 24, -1 / 12, 1 / 6],
        [0, 0, 1],
    ],
}
_RESULT = {1: [[1]], 3: [[1, 1, 1, 1, 1, 0], [0, 1, -1, 2, -2, 0], [0, 1, 1, 4, 4, 0], [0, 1, -1, 8, -8, 1]]}


# Measured: in narrower layers, moving the tiles through memory costs more than the saved arithmetic.
_MIN_CHANNELS = {(3, 3): 128, (3, 1): 256}


def gains_from_winograd(conv: nn.Conv2d) -> bool:
    rows, columns = conv.kernel_size
    plain = conv.stride == conv.dilation == (1, 1) and conv.groups == 1 and conv.padding_mode == "zeros"
    keeps_size = conv.padding in ("same", (rows // 2, columns // 2))
    narrowest = min(conv.in_channels, conv.out_channels)
    return plain and keeps_size and narrowest >= _MIN_CHANNELS.get((rows, columns), torch.inf)


def winograd_conv2d(maps: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """`conv2d` with stride 1 and the zero padding that keeps the size, for kernels of 1 or 3 along each axis."""
    width, channels, *kernel_size = map(int, weight.shape)
    data, kernel, result = (
        torch.tensor(np.kron(*(np.array(matrices[size]) for size in kernel_size)), dtype=weight.dtype)
        for matrices in (_DATA, _KERNEL, _RESULT)
    )
    points = int(data.shape[0])
    count, _, rows, columns = maps.shape
    reads, writes = _indices(count, _Axis.of(rows, kernel_size[0]), _Axis.of(columns, kernel_size[1]))
    kernels = kernel @ weight.permute(2, 3, 1, 0).reshape(-1, channels * width)
    pixels = torch.cat([maps.permute(0, 2, 3, 1).reshape(-1, channels), maps.new_zeros(1, channels)])
    tiles = data @ pixels.index_select(0, reads).reshape(points, -1)
    products = tiles.reshape(points, -1, channels) @ kernels.reshape(points, channels, width)  # points x tiles x width
    outputs = (result @ products.reshape(points, -1)).reshape(-1, width).index_select(0, writes)
    if bias is not None:
        outputs = outputs + bias
    return outputs.reshape(count, rows, columns, width).permute(0, 3, 1, 2)


class _Axis(NamedTuple):
    """How one axis is cut into tiles."""

    length: int
    step: int  # Outputs in a tile.
    reads: Tensor  # points x tiles: the position that each point of each tile reads, which may lie outside.
    tile: Tensor  # For each output position, its tile,
    place: Tensor  # and its place in that tile.

    @classmethod
    def of(cls, length: int, kernel: int) -> "_Axis":
        step, positions = len(_RESULT[kernel]), torch.arange(length)
        reads = torch.arange(len(_DATA[kernel]))[:, None] + torch.arange(0, length, step) - kernel // 2
        tile = positions.div(step, rounding_mode="trunc")
        return cls(length, step, reads, tile, positions - tile * step)


def _indices(count: int, down: _Axis, across: _Axis) -> tuple[Tensor, Tensor]:
    """The pixel for each (point, picture, tile), or the zero after the last; and each pixel's row of the result."""
    pictures = torch.arange(count).reshape(-1, 1, 1)
    row, column = down.reads[:, None, None, :, None], across.reads[None, :, None, None, :]
    inside = (row >= 0) & (row < down.length) & (column >= 0) & (column < across.length)
    pixel = (pictures * down.length + row) * across.length + column
    reads = torch.where(inside, pixel, count * down.length * across.length)
    place = down.place[:, None] * across.step + across.place
    tile_row = (place * count + pictures) * down.reads.shape[1] + down.tile[:, None]
    return reads.flatten(), (tile_row * across.reads.shape[1] + across.tile).flatten()
