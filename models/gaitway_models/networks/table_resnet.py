"""`PseudoResNet` in evaluation mode, on a table of pixels from its first layer to its last."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import torch
from torch import Tensor, nn
from torch.nn import functional

from gaitway_models.networks.layers import folded
from gaitway_models.networks.pixels import Pixels
from gaitway_models.networks.resnet import Block, ConvNorm, PseudoResNet, TemporalResidual
from gaitway_models.networks.table_convolutions import Layer, Method, by_strips
from gaitway_models.networks.tiles import PADDING


@dataclass(frozen=True)
class TableResNet:
    resnet: PseudoResNet
    methods: Mapping[nn.Conv2d, Method]

    def __call__(self, silhouettes: Tensor, mask: Tensor | None) -> Tensor:
        mask = silhouettes.new_ones(silhouettes.shape[:2]) if mask is None else mask
        pixels = self._convolve(self.resnet.stem, Pixels.of_silhouettes(silhouettes.flatten(0, 1)), rectified=True)
        for block in self.resnet.blocks:
            assert isinstance(block, Block)
            pixels = self._block(block, pixels, mask)
        return pixels.maps().reshape(-1, mask.shape[1], *pixels.layout.size, int(pixels.rows.shape[1]))

    def _block(self, block: Block, pixels: Pixels, mask: Tensor) -> Pixels:
        inner = self._convolve(block.first, pixels, rectified=True)
        shortcut = self._convolve(block.shortcut, pixels) if isinstance(block.shortcut, ConvNorm) else pixels
        if block.temporal is not None:
            inner = self._over_time(block.temporal, inner.without_empty_picture(), mask)
            shortcut = shortcut.without_empty_picture()
        return (self._convolve(block.second, inner) + shortcut).relu()

    def _convolve(self, pair: ConvNorm, pixels: Pixels, *, rectified: bool = False) -> Pixels:
        return self.methods[pair.conv](pixels, Layer(*folded(pair.conv, pair.norm), pair.conv.stride, rectified))

    def _over_time(self, residual: TemporalResidual, pixels: Pixels, mask: Tensor) -> Pixels:
        """A clip counts as one picture, whose rows are its frames."""
        height, width = pixels.layout.size
        size = mask.shape[1], height * width
        places = pixels.layout.places.reshape(-1, *size).where(mask[:, :, None] > 0, PADDING)
        clips = Pixels(pixels.rows, replace(pixels.layout, places=places, size=size))
        method, (weight, bias) = self.methods[residual.conv], folded(residual.conv, residual.norm)
        if method is by_strips:  # In 8 bits, a weight of 1 would leave the others no resolution.
            results = (method(clips, Layer(weight, bias)) + clips).relu()
        else:
            identity = functional.pad(torch.eye(weight.shape[0])[:, :, None, None], (0, 0, 1, 1))
            results = method(clips, Layer(weight + identity, bias, rectified=True))
        places = results.layout.places.reshape(-1, height, width)
        return Pixels(results.rows, replace(results.layout, places=places, size=(height, width)))
