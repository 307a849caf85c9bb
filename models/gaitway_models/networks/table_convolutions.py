"""Three ways to convolve a table of pixels, in standard ONNX operators. The padding is half the kernel."""

from collections.abc import Callable
from dataclasses import dataclass

from torch import Tensor
from torch.nn import functional

from gaitway_models.networks.pixels import Pixels
from gaitway_models.networks.tiles import Layout, Pair, with_padding
from gaitway_models.networks.winograd import Transforms, transformed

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
    return (pixels.rows if kernel == (1, 1) else with_padding(pixels.rows))[reads], layout


def by_winograd(outputs: Pair, pixels: Pixels, layer: Layer) -> Pixels:
    """With stride 1, in tiles of `outputs`."""
    width, _, kernel = layer.shape
    transforms = Transforms.of(outputs, layer.weight.dtype)
    reads, layout = pixels.layout.tiles(kernel, outputs)
    products = transforms.of_tiles(with_padding(pixels.rows)[reads]) @ transforms.of_weight(layer.weight)
    sums = transformed(products, transforms.result).reshape(-1, width)
    return Pixels(layer.activated(sums if layer.bias is None else sums + layer.bias), layout)
