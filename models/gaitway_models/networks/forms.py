"""The fastest form of a network on each kind of device, to be traced into a graph.

The forms compute their weights from the stored ones. ONNX Runtime does that once, on loading, so a bundle holds
each weight once.
"""

import copy
from collections.abc import Callable

from torch import Tensor, nn
from torch.nn import functional

from gaitway_models.bundle import Precision
from gaitway_models.networks.base import GaitNetwork
from gaitway_models.networks.resnet import ConvNorm, PseudoResNet, TemporalResidual
from gaitway_models.networks.winograd import LARGE_TILES, Tilings, gains_from_winograd, winograd_conv2d

Convolve = Callable[[nn.Conv2d, Tensor, Tensor, Tensor | None], Tensor]  # The layer, maps, weight and bias.

_TILINGS: dict[Precision, Tilings] = {
    "float32": LARGE_TILES,
    # Measured: in the widest layers, Winograd's method in float32 beats direct convolution in 8 bits.
    "int8": {(3, 3): LARGE_TILES[3, 3]._replace(min_channels=256)},
}


def cpu_form(network: GaitNetwork, precision: Precision) -> GaitNetwork:
    """Every wide convolution as Winograd's, in any network."""
    network, tilings = copy.deepcopy(network), _TILINGS[precision]
    for conv, norm in _convolutions(network):
        if gains_from_winograd(conv, tilings):
            _reroute(conv, norm, lambda _, maps, weight, bias: winograd_conv2d(maps, weight, bias, tilings))
    return network


def gpu_form(network: GaitNetwork) -> GaitNetwork:
    """The residual network in half precision, as the authors evaluate it; the rest as it is."""
    network = copy.deepcopy(network)
    for module in network.modules():
        if isinstance(module, PseudoResNet):
            module.register_forward_hook(lambda _module, _inputs, maps: maps.float())
            for conv, norm in _convolutions(module):
                _reroute(conv, norm, _in_half_precision)
    return network


def differs_on_gpu(network: GaitNetwork) -> bool:
    has_resnet = any(isinstance(module, PseudoResNet) for module in network.modules())
    return has_resnet or any(gains_from_winograd(conv, LARGE_TILES) for conv, _ in _convolutions(network))


def _in_half_precision(conv: nn.Conv2d, maps: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    half_bias = None if bias is None else bias.half()
    return functional.conv2d(maps.half(), weight.half(), half_bias, conv.stride, conv.padding)


def _convolutions(root: nn.Module) -> list[tuple[nn.Conv2d, nn.BatchNorm2d | None]]:
    """Each plain convolution, with its batch norm where that is known to follow it directly."""
    norms = {each.conv: each.norm for each in root.modules() if isinstance(each, ConvNorm | TemporalResidual)}
    return [(each, norms.get(each)) for each in root.modules() if type(each) is nn.Conv2d]


def _reroute(conv: nn.Conv2d, norm: nn.BatchNorm2d | None, convolve: Convolve) -> None:
    """Change what the layers do and not the layers themselves, whose attributes a network may read."""

    def forward(maps: Tensor) -> Tensor:
        if norm is None or norm.running_mean is None or norm.running_var is None:
            return convolve(conv, maps, conv.weight, conv.bias)
        scale = norm.weight / (norm.running_var + norm.eps).sqrt()
        return convolve(conv, maps, conv.weight * scale[:, None, None, None], norm.bias - norm.running_mean * scale)

    conv.__dict__["forward"] = forward
    if norm is not None:
        norm.__dict__["forward"] = lambda maps: maps
