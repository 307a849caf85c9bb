import copy

import pytest
import torch
from torch import nn

from gaitway_models.training.cpu_layers import adapt_to_cpu


def passes(layer, maps, dtype):
    maps = maps.to(dtype, copy=True).requires_grad_()
    made = layer(maps)
    weights = torch.randn(made.shape, generator=torch.Generator().manual_seed(1)).to(dtype)
    return made, *torch.autograd.grad((made * weights).sum(), [maps, *layer.parameters()]), *layer.buffers()


@pytest.mark.parametrize("layout", [torch.channels_last, torch.contiguous_format])
@pytest.mark.parametrize(
    ("make", "shape"),
    [
        (lambda: nn.Conv2d(64, 72, 3, padding=1, bias=False), (59, 64, 16, 11)),  # Several pieces, the last short.
        (lambda: nn.Conv2d(64, 64, 3, padding="same", bias=False), (1, 64, 1, 2)),
        (lambda: nn.Conv2d(256, 256, (3, 1), padding=(1, 0), bias=False), (2, 256, 7, 6)),
        (lambda: nn.Conv2d(4, 8, 1, stride=2), (24, 4, 64, 43)),  # PyTorch's own gradient crashes here.
        (lambda: nn.BatchNorm2d(4), (256, 4, 64, 44)),
        (lambda: nn.BatchNorm2d(3, affine=False, momentum=None), (3, 3, 5, 7)),
    ],
)
def test_an_adapted_layer_and_its_gradients_equal_pytorchs_in_double_precision(make, shape, layout):
    torch.manual_seed(0)
    layer, maps = make(), (torch.rand(shape) > 0.7) + 0.1 * torch.randn(shape)
    plain = copy.deepcopy(layer).double()
    adapt_to_cpu(layer, float32=True)
    assert type(layer) is not type(plain)
    made = passes(layer, maps.contiguous(memory_format=layout), torch.float32)
    for ours, expected in zip(made, passes(plain, maps, torch.float64), strict=True):
        assert (ours - expected).abs().max() <= 2e-4 * expected.abs().max()
