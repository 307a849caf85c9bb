"""The frame graph with its convolutions in 8 bits."""

import logging
import tempfile
from collections.abc import Container, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import numpy_helper

from gaitway_models.errors import GaitwayError
from gaitway_models.runtime.encoder import CPU_LIMITS
from gaitway_models.runtime.pieces import Prepared, batches
from gaitway_models.runtime.sessions import import_onnxruntime

_MOVES = ("Concat", "Gather", "Reshape", "Transpose")
_ARITHMETIC = ("Add", "Relu")


class _Feeds:
    """The quantiser's `CalibrationDataReader`."""

    def __init__(self, feeds: Iterator[dict[str, Any]]) -> None:
        self.feeds = feeds

    def get_next(self) -> dict[str, Any] | None:
        return next(self.feeds, None)


def quantised(graph: onnx.ModelProto, clips: list[Prepared], context: int) -> onnx.ModelProto:
    """Ranges are fixed now, from `clips`. Taking them at run time would let one clip of a batch change another."""
    import_onnxruntime()
    from onnxruntime import quantization

    names = [each.name for each in graph.graph.input]
    feeds = ({name: feed[name] for name in names} for _, feed in batches(clips, context, CPU_LIMITS))
    with tempfile.TemporaryDirectory() as scratch:
        folded, result = Path(scratch, "folded.onnx"), Path(scratch, "int8.onnx")
        exact = _fold(graph, folded).graph
        nodes = _integer_nodes(exact)
        if not nodes:
            raise GaitwayError("export_failed", "This network has no layer that int8 speeds up. Use float32.")
        logging.disable(logging.WARNING)  # It advises the folding that was just done.
        try:
            with np.errstate(invalid="ignore"):  # It also ranges sums that it leaves alone, some of them infinite.
                quantization.quantize_static(
                    folded,
                    result,
                    _Feeds(feeds),
                    nodes_to_quantize=nodes,
                    op_types_to_quantize=["Conv", *_ARITHMETIC, *_MOVES],
                    extra_options={"ForceQuantizeNoInputCheck": True},  # A move may be the first node in 8 bits.
                    activation_type=quantization.QuantType.QUInt8,
                    per_channel=True,
                    reduce_range=True,  # With 8-bit weights, processors without VNNI overflow their 16-bit sums.
                )
        finally:
            logging.disable(logging.NOTSET)
        model = onnx.load(result)
    _round_weights_again(model.graph, exact)
    return model


def rounded_keeping_sums(kernels: NDArray[np.float32]) -> NDArray[np.float32]:
    """Round up the largest remainders along the last axis, as many as keep its sum."""
    floors = np.floor(kernels)
    remainders = kernels - floors
    ranks = (-remainders).argsort(axis=-1).argsort(axis=-1)
    return np.asarray(floors + (ranks < remainders.sum(axis=-1, keepdims=True).round()))


def _round_weights_again(graph: onnx.GraphProto, exact: onnx.GraphProto) -> None:
    """Neighbouring pixels are alike, so a kernel's rounding errors add up unless they are made to cancel."""
    stored = {tensor.name: tensor for tensor in graph.initializer}
    for tensor in exact.initializer:
        if len(tensor.dims) == 4 and (integers := stored.get(f"{tensor.name}_quantized")):
            scales = numpy_helper.to_array(stored[f"{tensor.name}_scale"])
            steps = numpy_helper.to_array(tensor).reshape(*tensor.dims[:2], -1) / scales.reshape(-1, 1, 1)
            rounded = rounded_keeping_sums(steps).clip(-64, 64).astype(np.int8).reshape(tensor.dims)
            integers.CopyFrom(numpy_helper.from_array(rounded, integers.name))


def _fold(model: onnx.ModelProto, path: Path) -> onnx.ModelProto:
    """Save the graph with batch norms folded into convolutions, with standard operators only."""
    # Folding would also store Winograd's transformed kernels, fourteen times the size. Inputs are never folded.
    direct = {node.input[1] for node in model.graph.node if node.op_type == "Conv"}
    for node in reversed(model.graph.node):
        if direct.intersection(node.output):
            direct.update(node.input)
    real_inputs = len(model.graph.input)
    model.graph.input.extend(
        onnx.helper.make_tensor_value_info(tensor.name, tensor.data_type, tensor.dims)
        for tensor in model.graph.initializer
        if len(tensor.dims) == 4 and tensor.name not in direct
    )
    onnxruntime = import_onnxruntime()
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath = str(path)
    options.log_severity_level = 3
    onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
    folded = onnx.load(path)
    del folded.graph.input[real_inputs:], model.graph.input[real_inputs:]
    onnx.save(folded, path)
    return folded


def _integer_nodes(graph: onnx.GraphProto) -> list[str]:
    """The 2D convolutions, and the nodes between them that can stay in 8 bits. A ReLU then costs nothing."""
    shapes = {tensor.name: tensor.dims for tensor in graph.initializer}
    convolutions = {
        node.name for node in graph.node if node.op_type == "Conv" and len(shapes.get(node.input[1], ())) == 4
    }
    integers: set[str] = set()
    for node in reversed(graph.node):
        if node.name in convolutions or (_only_moves(node, shapes) and node.output[0] in integers):
            integers.add(node.input[0])
    chosen = []
    for node in graph.node:
        moves = _only_moves(node, shapes) and node.input[0] in integers
        if node.name in convolutions or moves or (node.op_type in _ARITHMETIC and integers.issuperset(node.input)):
            integers.update(node.output)
            chosen.append(node.name)
    return chosen


def _only_moves(node: onnx.NodeProto, constants: Container[str]) -> bool:
    """Whether the result holds the first input's values, and at most a constant besides."""
    return node.op_type in _MOVES and (node.op_type != "Concat" or all(name in constants for name in node.input[1:]))
