"""Where the pixels of pictures lie in a table of rows, and the tiles in which a convolution reads them."""

from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor
from torch.nn import functional

Pair = tuple[int, ...]  # Down and across.

PADDING = -1  # The row that a tile reads outside its picture: the zeros that `with_padding` appends.


def with_padding(rows: Tensor) -> Tensor:
    return torch.cat([rows, torch.zeros(1, int(rows.shape[1]), dtype=rows.dtype)])


@dataclass(frozen=True)
class Layout:
    places: Tensor  # pictures x height x width: each pixel's row. Pixels may share one.
    size: Pair  # Height and width. Given as plain numbers, they make most of a traced layout constant.
    row_count: int  # Asking 8-bit rows for their shape would make ONNX Runtime convert them all to float32.
    # Present if the first picture is an added empty one: 1 all over that, and wherever another may differ from it.
    active: Tensor | None = None

    @classmethod
    def in_order(cls, pictures: int, height: int, width: int) -> Self:
        return cls(_numbered(pictures, height, width), (height, width), pictures * height * width)

    def without_empty_picture(self) -> Self:
        return self if self.active is None else replace(self, places=self.places[1:], active=None)

    def tiles(
        self, kernel: Pair, outputs: Pair, stride: Pair = (1, 1), *, tile_by_tile: bool = False
    ) -> tuple[Tensor, "Layout"]:
        """The rows that tiles of `outputs` results read, with half the kernel as padding; and the results' layout.

        Reads lie as points x tiles, and results as outputs x tiles; `tile_by_tile` transposes both. A tile with no
        active result is left out, and the empty picture's stands in for it.
        """
        down, across = map(_Axis, self.size, kernel, outputs, stride)
        padded = functional.pad(self.places, (across.margin, across.span, down.margin, down.span), value=PADDING)
        tops = torch.arange(self.places.shape[0])[:, None] * down.padded_length + down.starts()
        corners = tops[:, :, None] * across.padded_length + across.starts()
        if self.active is None:
            active, numbers, corners = None, _numbered(*corners.shape), corners.flatten()
        else:
            active = functional.max_pool2d(self.active[:, None], kernel, stride, (down.margin, across.margin))[:, 0]
            numbers, corners = _active_tiles(corners, active, outputs)
        points = (torch.arange(down.span)[:, None] * across.padded_length + torch.arange(across.span)).flatten()
        pixels = corners[:, None] + points if tile_by_tile else points[:, None] + corners
        reads = padded.flatten().gather(0, pixels.flatten()).reshape(pixels.shape)

        (tile_y, y), (tile_x, x) = down.results(), across.results()
        per_tile, per_output = (outputs[0] * outputs[1], 1) if tile_by_tile else (1, corners.shape[0])
        firsts = numbers * per_tile if outputs[1] == 1 else (numbers * per_tile).index_select(2, tile_x)
        places = firsts.index_select(1, tile_y) + (y[:, None] * outputs[1] + x) * per_output
        size = down.result_length, across.result_length
        return reads, Layout(places, size, corners.shape[0] * outputs[0] * outputs[1], active)


class _Axis:
    def __init__(self, length: int, kernel: int, outputs: int, stride: int) -> None:
        self.length, self.outputs, self.stride = length, outputs, stride
        self.margin = kernel // 2
        self.span = (outputs - 1) * stride + kernel  # The points that a tile reads.
        self.padded_length = self.margin + length + self.span
        self.result_length = (length + stride - 1) // stride

    def starts(self) -> Tensor:
        return torch.arange(0, self.length, self.outputs * self.stride)

    def results(self) -> tuple[Tensor, Tensor]:
        """Each result's tile, and its position in that tile."""
        positions = torch.arange(self.result_length)
        tiles = positions.div(self.outputs, rounding_mode="trunc")
        return tiles, positions - tiles * self.outputs


def _numbered(pictures: int, height: int, width: int) -> Tensor:
    return torch.arange(pictures * height * width).reshape(pictures, height, width)


def _active_tiles(corners: Tensor, active: Tensor, outputs: Pair) -> tuple[Tensor, Tensor]:
    """For every tile, the number of the one that is computed for it; and the corners of those that are."""
    wanted = functional.max_pool2d(active[:, None], outputs, ceil_mode=True)[:, 0] > 0
    numbers = (wanted.flatten().long().cumsum(0) - 1).reshape(corners.shape)
    return numbers.where(wanted, numbers[:1]), corners.flatten().gather(0, wanted.flatten().nonzero().flatten())
