"""A network as two ONNX graphs: frames to pooled features, and those to descriptors."""

import hashlib
import io
import json
import warnings
from pathlib import Path

import onnx
import torch
from torch import Tensor, nn

from gaitway_models.networks.base import GaitNetwork

OPSET = 20
_INLINE_BYTES = 128  # Shapes and other small constants stay in the graph, where shape inference reads them.


class FrameGraph(nn.Module):
    """Takes each modality, `mask` and `counted`; gives each feature's maximum or sum over the counted frames.

    Pooling here, piece by piece, keeps the large features of each frame on the device.
    """

    def __init__(self, network: GaitNetwork, *, for_cpu: bool = False) -> None:
        super().__init__()
        self.network, self.for_cpu = network, for_cpu
        self.input_names = [*network.inputs.modalities, "mask", "counted"]

    def forward(self, *tensors: Tensor) -> tuple[Tensor, ...]:
        inputs = dict(zip(self.input_names, tensors, strict=True))
        mask, counted = inputs.pop("mask"), inputs.pop("counted")
        pooled = []
        for features, how in zip(self.network.frame_features(inputs, mask), self.network.poolings, strict=True):
            weights = counted.reshape(*counted.shape, *(1,) * (features.ndim - 2))
            if how == "max":
                pooled.append(self._maximum(features + weights.log().to(features.dtype)).float())  # log 0 is -inf.
            else:
                pooled.append((features * weights).sum(dim=1))
        return tuple(pooled)

    def _maximum(self, features: Tensor) -> Tensor:
        if not self.for_cpu or features.ndim < 4:
            return features.amax(dim=1)
        # On a CPU, ONNX Runtime finds a maximum ten times as fast in many small blocks as in one large one.
        blocks = features.flatten(2, -2).transpose(1, 2).flatten(0, 1)
        return blocks.amax(dim=1).reshape(-1, *features.shape[2:])


class HeadGraph(nn.Module):
    def __init__(self, network: GaitNetwork) -> None:
        super().__init__()
        self.network = network

    def forward(self, *pooled: Tensor) -> Tensor:
        return self.network.head(pooled)


def frame_graph(network: GaitNetwork, example: dict[str, Tensor], *, for_cpu: bool = False) -> onnx.ModelProto:
    module = FrameGraph(network, for_cpu=for_cpu)
    inputs = {name: example[name] for name in module.input_names}
    return _traced(module, inputs, _pooled_names(network), {0: "clips", 1: "frames"})


def head_graph(network: GaitNetwork, example: dict[str, Tensor]) -> onnx.ModelProto:
    frames = FrameGraph(network)
    with torch.no_grad():
        pooled = frames(*(example[name] for name in frames.input_names))
    inputs = dict(zip(_pooled_names(network), pooled, strict=True))
    return _traced(HeadGraph(network), inputs, ["descriptors"], {0: "clips"})


def _pooled_names(network: GaitNetwork) -> list[str]:
    return [f"pooled_{index}" for index in range(len(network.poolings))]


def _traced(module: nn.Module, inputs: dict[str, Tensor], outputs: list[str], axes: dict[int, str]) -> onnx.ModelProto:
    stream = io.BytesIO()
    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")  # What tracing warns of, the check against PyTorch finds.
        torch.onnx.export(
            module.eval(),
            tuple(inputs.values()),
            stream,  # type: ignore[arg-type]
            input_names=list(inputs),
            output_names=outputs,
            dynamic_axes=dict.fromkeys(inputs, axes) | {name: {0: "clips"} for name in outputs},
            opset_version=OPSET,
            dynamo=False,  # Tracing is ten times as fast, and leaves the weights as they are stored.
            do_constant_folding=False,  # ONNX Runtime folds when it loads the graph.
        )
    return onnx.ModelProto.FromString(stream.getvalue())


def save_graph(model: onnx.ModelProto, path: Path, weights: Path) -> None:
    """Write the graph with references into the safetensors file in place of the tensors that are stored there."""
    places = _stored_places(weights)
    for tensor in model.graph.initializer:
        values = tensor.raw_data
        if len(values) > _INLINE_BYTES and (offset := places.get(hashlib.sha256(values).digest())):
            onnx.external_data_helper.set_external_data(tensor, weights.name, offset, len(values))
            tensor.ClearField("raw_data")
    for node in model.graph.node:
        node.ClearField("name")
    model.ClearField("producer_version")
    path.write_bytes(model.SerializeToString(deterministic=True))


def _stored_places(weights: Path) -> dict[bytes, int]:
    """Each tensor's offset in the file, by the hash of its bytes."""
    stored = memoryview(weights.read_bytes())
    data_start = 8 + int.from_bytes(stored[:8], "little")
    spans = (entry["data_offsets"] for entry in json.loads(bytes(stored[8:data_start])).values())
    return {hashlib.sha256(stored[data_start:][start:stop]).digest(): data_start + start for start, stop in spans}
