"""Winograd's convolution with its gradients, a few pictures at a time.

The tiles are nearly twice as large as the maps. Made piece by piece they stay in the processor's cache, and made again
for the gradient they take no memory between the passes.
"""

import math
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import torch
from torch import Tensor, nn

from gaitway_models.networks.tiles import Layout, Pair, with_padding
from gaitway_models.networks.winograd import Tiling, Tilings, Transforms, transformed, winograd_outputs

_TILINGS: Tilings = {(3, 3): Tiling((4, 11), 64), (3, 1): Tiling((4, 1), 128)}
_TILES_PER_CHANNEL = 0.75  # In a piece, for each thread. With fewer, reading the kernels would outweigh the products.


class WinogradConv2d(nn.Conv2d):
    @staticmethod
    def suits(conv: nn.Conv2d) -> bool:
        return conv.bias is None and winograd_outputs(conv, _TILINGS) is not None

    def forward(self, input: Tensor) -> Tensor:
        maps: Tensor = _Convolve.apply(input.permute(0, 2, 3, 1), self.weight)  # type: ignore[no-untyped-call]
        return maps.permute(0, 3, 1, 2)


class _Convolve(torch.autograd.Function):
    """On N x H x W x C maps: y = A ((G w) * (B x)). Its gradients are the same steps, transposed."""

    @staticmethod
    def forward(ctx: Any, maps: Tensor, weight: Tensor) -> Tensor:
        transforms = ctx.transforms = Transforms.of(_outputs(weight), weight.dtype)
        kernels, width = transforms.of_weight(weight), len(weight)
        ctx.save_for_backward(maps, weight, kernels)
        outputs = maps.new_empty(*maps.shape[:3], width)
        for piece, reads, writes in _pieces(maps, weight):
            sums = transformed(_tiles(transforms, maps[piece], reads) @ kernels, transforms.result)
            torch.index_select(sums.view(-1, width), 0, writes, out=outputs[piece].flatten(0, 2))
        return outputs

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, Tensor]:
        maps, weight, kernels = ctx.saved_tensors
        transforms, (width, channels, *size) = ctx.transforms, weight.shape
        data_back, result_back = ([matrix.T for matrix in pair] for pair in (transforms.data, transforms.result))
        by_maps, by_kernels = maps.new_empty(maps.shape), torch.empty_like(kernels)
        for piece, reads, writes in _pieces(maps, weight):
            tiles = _tiles(transforms, maps[piece], reads)
            by_outputs = tiles.new_zeros(math.prod(_outputs(weight)) * tiles.shape[1], width)
            by_outputs.index_copy_(0, writes, gradients[0][piece].flatten(0, 2))
            by_products = transformed(by_outputs, result_back).view(transforms.points, -1, width)
            by_kernels.baddbmm_(tiles.mT, by_products, beta=min(piece.start, 1))  # The first piece overwrites.
            by_reads = transformed(by_products @ kernels.mT, data_back).view(-1, channels)
            by_pixels = by_reads.new_zeros(len(writes) + 1, channels)
            by_pixels.scatter_add_(0, reads[:, None].expand(-1, channels), by_reads)
            by_maps[piece].flatten(0, 2).copy_(by_pixels[:-1])
        return by_maps, (transforms.kernel.T @ by_kernels.flatten(1)).view(*size, channels, width).permute(3, 2, 0, 1)


def _outputs(weight: Tensor) -> Pair:
    return _TILINGS[weight.shape[2:]].outputs


def _tiles(transforms: Transforms, maps: Tensor, reads: Tensor) -> Tensor:
    return transforms.of_tiles(with_padding(maps.flatten(0, 2)).index_select(0, reads))


def _pieces(maps: Tensor, weight: Tensor) -> Iterator[tuple[slice, Tensor, Tensor]]:
    count, rows, columns, _ = maps.shape
    size = tuple(weight.shape[2:])
    tiles_in_picture = rows * columns / math.prod(_outputs(weight))
    step = max(1, round(_TILES_PER_CHANNEL * len(weight) * torch.get_num_threads() / tiles_in_picture))
    for start in range(0, count, step):
        yield slice(start, start + step), *_places(min(step, count - start), rows, columns, size)


@lru_cache(maxsize=64)
def _places(count: int, rows: int, columns: int, size: Pair) -> tuple[Tensor, Tensor]:
    pictures = Layout.in_order(count, rows, columns)
    reads, results = pictures.tiles(size, _TILINGS[size].outputs)
    return reads.flatten() % (pictures.row_count + 1), results.places.flatten()
