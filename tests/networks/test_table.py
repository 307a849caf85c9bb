"""Convolutions on a table of pixels, against PyTorch's own."""

from functools import partial

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.nn import functional

from gaitway_models.networks.pixels import Pixels
from gaitway_models.networks.resnet import PseudoResNet
from gaitway_models.networks.table_convolutions import Layer, by_patches, by_strips, by_winograd
from gaitway_models.networks.table_resnet import TableResNet
from gaitway_models.networks.winograd import Tiling, winograd_outputs

TILINGS = {(3, 3): Tiling((8, 11), 1), (3, 1): Tiling((10, 1), 1)}
METHODS = [
    *((partial(by_winograd, outputs), (3, 3), 1) for outputs in ((4, 11), (8, 11))),
    *((partial(by_winograd, outputs), (3, 1), 1) for outputs in ((4, 1), (10, 1))),
    *((method, (size, size), stride) for method in (by_patches, by_strips) for size in (1, 3, 5) for stride in (1, 2)),
    *((method, (3, 1), 1) for method in (by_patches, by_strips)),
]
sizes = st.tuples(st.integers(1, 3), st.integers(1, 25), st.integers(1, 25))


def noise(*shape, seed=0):
    return torch.randn(shape, dtype=torch.float64, generator=torch.Generator().manual_seed(seed))


def blobs(pictures, height, width, seed):
    """Mostly empty pictures, each with a patch of noise somewhere, which may touch an edge or lie outside."""
    top, left = (3 * noise(2, pictures, 1, 1, seed=seed) + torch.tensor([height, width]).view(2, 1, 1, 1) / 2).round()
    inside = ((torch.arange(height)[:, None] - top).abs() < 3) & ((torch.arange(width) - left).abs() < 2)
    return noise(pictures, height, width, seed=seed) * inside


def convolved(maps, layer):
    sums = functional.conv2d(maps, layer.weight, layer.bias, layer.stride, [size // 2 for size in layer.shape[2]])
    return layer.activated(sums)


@given(st.sampled_from(METHODS), sizes, st.booleans(), st.booleans())
def test_each_method_equals_convolution(case, size, biased, rectified):
    method, kernel, stride = case
    maps = noise(size[0], 3, *size[1:])
    layer = Layer(noise(2, 3, *kernel), noise(2) if biased else None, (stride, stride), rectified)
    torch.testing.assert_close(method(Pixels.of(maps), layer).maps().permute(0, 3, 1, 2), convolved(maps, layer))


@given(st.lists(st.sampled_from(METHODS), min_size=1, max_size=3), sizes, st.integers(0, 99))
def test_sharing_the_empty_pictures_rows_changes_no_pixel(cases, size, seed):
    silhouettes = blobs(*size, seed)
    maps, pixels = silhouettes[:, None], Pixels.of_silhouettes(silhouettes)
    for method, kernel, stride in cases:
        layer = Layer(noise(2, maps.shape[1], *kernel, seed=seed), noise(2), (stride, stride))
        maps, pixels = convolved(maps, layer), method(pixels, layer)
    torch.testing.assert_close(pixels.maps().permute(0, 3, 1, 2), maps)


@pytest.mark.parametrize("method", [by_patches, by_strips, partial(by_winograd, (8, 11))])
def test_the_background_is_computed_once(method):
    pixels = method(Pixels.of_silhouettes(blobs(20, 64, 44, 0)), Layer(noise(2, 1, 3, 3), noise(2)))
    assert len(pixels.rows) == pixels.layout.row_count < 0.2 * 20 * 64 * 44


@pytest.mark.parametrize("direct", [by_patches, by_strips])
@pytest.mark.parametrize("tilings", [{}, TILINGS], ids=["direct", "winograd"])
@pytest.mark.parametrize("blocks", [(1, 1, 1, 1), (2, 2, 1, 2)])
def test_the_residual_network_on_a_table_equals_itself(direct, tilings, blocks):
    resnet = PseudoResNet((2, 3, 3, 4), blocks).double().eval().requires_grad_(False)
    for seed, tensor in enumerate(each for each in resnet.state_dict().values() if each.is_floating_point()):
        values = noise(*tensor.shape, seed=seed)
        tensor.copy_(values / 3 if tensor.ndim > 1 else values.sigmoid())
    outputs = {conv: winograd_outputs(conv, tilings) for conv in resnet.modules() if isinstance(conv, nn.Conv2d)}
    on_table = TableResNet(resnet, {conv: partial(by_winograd, it) if it else direct for conv, it in outputs.items()})
    clips, mask = blobs(24, 64, 44, 1).view(2, 12, 64, 44), torch.ones(2, 12)
    clips[0, 3], clips[0, 4], mask[1, 7:] = 0, 1, 0
    torch.testing.assert_close(on_table(clips, None), resnet(clips, None))
    torch.testing.assert_close(on_table(clips, mask)[mask > 0], resnet(clips, mask)[mask > 0])


@pytest.mark.parametrize(
    "odd", [{"stride": 2}, {"dilation": 2}, {"groups": 2}, {"padding": 0}, {"padding_mode": "reflect"}]
)
def test_winograd_is_kept_from_other_convolutions(odd):
    assert winograd_outputs(nn.Conv2d(2, 2, 3, padding=1), TILINGS) == (8, 11)
    assert winograd_outputs(nn.Conv2d(2, 2, 3, **{"padding": 1} | odd), TILINGS) is None
