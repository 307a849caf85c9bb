"""The fastest form of a network on each kind of device, to be traced into a graph.

The forms compute their weights from the stored ones. ONNX Runtime does that once, on loading, so a bundle holds
each weight once.
"""

import copy
from collections.abc import Callable
from functools import partial

from torch import Tensor, nn
from torch.nn import functional

from gaitway_models.bundle import Precision
from gaitway_models.networks.base import GaitNetwork
from gaitway_models.networks.layers import folded
from gaitway_models.networks.pixels import Pixels
from gaitway_models.networks.resnet import ConvNorm, PseudoResNet, TemporalResidual
from gaitway_models.networks.table_convolutions import Layer, Method, by_patches, by_strips, by_winograd
from gaitway_models.networks.table_resnet import TableResNet
from gaitway_models.networks.winograd import Tiling, Tilings, winograd_outputs

_TILE = 8, 11  # The maps of a silhouette are 11, 22, 44 or 88 pixels wide.
_TABLE_CHANNELS = 64  # Measured: in a narrower residual network, gathering pixels costs more than the table saves.


def cpu_form(network: GaitNetwork, precision: Precision) -> GaitNetwork:
    """Every wide convolution as Winograd's, in any network; and the residual network on a table of pixels."""
    network = copy.deepcopy(network)
    methods: dict[nn.Conv2d, Method] = {}
    for conv, norm in _convolutions(network):
        if outputs := winograd_outputs(conv, _tilings(network, precision)):
            methods[conv] = partial(by_winograd, outputs)
            _reroute(conv, norm, partial(_on_maps, methods[conv]))
        else:
            methods[conv] = by_patches if precision == "float32" else by_strips
    for module in network.modules():
        if isinstance(module, PseudoResNet) and module.stem.conv.out_channels >= _TABLE_CHANNELS:
            module.__dict__["forward"] = TableResNet(module, methods)
    return network


def gpu_form(network: GaitNetwork) -> GaitNetwork:
    """The residual network in half precision, as the authors evaluate it; the rest as it is."""
    network = copy.deepcopy(network)
    for module in network.modules():
        if isinstance(module, PseudoResNet):
            module.register_forward_hook(lambda _module, _inputs, maps: maps.float())
            for conv, norm in _convolutions(module):
                _reroute(conv, norm, partial(_in_half_precision, conv))
    return network


def differs_on_gpu(network: GaitNetwork) -> bool:
    has_resnet = any(isinstance(module, PseudoResNet) for module in network.modules())
    return has_resnet or any(winograd_outputs(conv, _tilings(network, "float32")) for conv, _ in _convolutions(network))


def _tilings(network: GaitNetwork, precision: Precision) -> Tilings:
    if precision == "float32":
        return {(3, 3): Tiling(_TILE, network.winograd_channels), (3, 1): Tiling((10, 1), 128)}
    # In the widest layers, Winograd's method in float32 beats direct convolution in 8 bits. It is not used over time,
    # where 8 bits would magnify its rounding, which depends on where a clip is cut.
    return {(3, 3): Tiling(_TILE, 256)}


def _on_maps(method: Method, maps: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    return method(Pixels.of(maps), Layer(weight, bias)).maps().permute(0, 3, 1, 2)


def _in_half_precision(conv: nn.Conv2d, maps: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    half_bias = None if bias is None else bias.half()
    return functional.conv2d(maps.half(), weight.half(), half_bias, conv.stride, conv.padding)


def _convolutions(root: nn.Module) -> list[tuple[nn.Conv2d, nn.BatchNorm2d | None]]:
    """Each plain convolution, with its batch norm where that is known to follow it directly."""
    norms = {each.conv: each.norm for each in root.modules() if isinstance(each, ConvNorm | TemporalResidual)}
    return [(each, norms.get(each)) for each in root.modules() if type(each) is nn.Conv2d]


def _reroute(
    conv: nn.Conv2d, norm: nn.BatchNorm2d | None, convolve: Callable[[Tensor, Tensor, Tensor | None], Tensor]
) -> None:
    """Change what the layers do and not the layers themselves, whose attributes a network may read."""
    conv.__dict__["forward"] = lambda maps: convolve(maps, *folded(conv, norm))
    if norm is not None:
        norm.__dict__["forward"] = lambda maps: maps
