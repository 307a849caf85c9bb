"""BlazePose's landmark network, run by PyTorch on batches. On a GPU this makes millions of frames affordable."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from ai_edge_litert import schema_py_generated as tflite
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from gaitway_models.simulation.observing import RawOutputs

_OUTPUTS = (b"Identity", b"Identity_1", b"Identity_2", b"Identity_4")
_Op = tflite.BuiltinOperator


class BatchedLandmarks:
    """Interprets the few operations in that one file. Tensors keep TensorFlow's order, N x H x W x C."""

    def __init__(self, model_file: Path, device: str) -> None:
        model = tflite.ModelT.InitFromPackedBuf(model_file.read_bytes(), 0)
        graph = model.subgraphs[0]
        self._device = torch.device(device)
        self._dtype = torch.float32 if self._device.type == "cpu" else torch.float16
        self._input = int(graph.inputs[0])
        names = [tensor.name for tensor in graph.tensors]
        self._outputs = [names.index(name) for name in _OUTPUTS]
        self._constants = {
            index: self._constant(tensor, data)
            for index, tensor in enumerate(graph.tensors)
            if (data := model.buffers[tensor.buffer].data) is not None
        }
        # From the outputs backwards: this leaves out the heat maps, and finds where each tensor is last read.
        needed = set(self._outputs)
        self._steps: list[tuple[Any, list[int], int, set[int]]] = []
        for operator in reversed(graph.operators):
            inputs, output = operator.inputs.tolist(), int(operator.outputs[0])
            if output in needed:
                code = model.operatorCodes[operator.opcodeIndex]
                run = partial(_apply, max(code.builtinCode, code.deprecatedBuiltinCode), operator.builtinOptions)
                self._steps.insert(0, (run, inputs, output, set(inputs) - needed))
                needed.update(inputs)

    def _constant(self, tensor: Any, data: NDArray[np.uint8]) -> Any:
        if tensor.type == tflite.TensorType.INT32:
            return data.view(np.int32).reshape(tensor.shape).tolist()
        values = data.view(np.float16 if tensor.type == tflite.TensorType.FLOAT16 else np.float32)
        return torch.tensor(values.reshape(tensor.shape)).to(self._device, self._dtype)

    @torch.inference_mode()
    def __call__(self, crops: NDArray[np.uint8]) -> RawOutputs:
        values = self._constants | {self._input: torch.from_numpy(crops).to(self._device).to(self._dtype) / 255}
        for run, inputs, output, finished in self._steps:
            values[output] = run(*(values[index] for index in inputs))
            for index in finished:
                del values[index]
        points, presence, logits, world = (values[index].float() for index in self._outputs)
        return RawOutputs(*(each.cpu().numpy() for each in (points, presence, logits[..., 0].sigmoid(), world)))


def _apply(code: int, options: Any, x: Tensor, *others: Any) -> Tensor:
    if code == _Op.DEQUANTIZE:
        return x
    if code == _Op.RESHAPE:
        return x.flatten(1)
    if code == _Op.LOGISTIC:
        return x.sigmoid()
    if code == _Op.PAD:
        return functional.pad(x, [amount for axis in reversed(others[0]) for amount in axis])
    y = (
        x + others[0]
        if code == _Op.ADD
        else _spatial(code, options, x.permute(0, 3, 1, 2), *others).permute(0, 2, 3, 1)
    )
    clipped = getattr(options, "fusedActivationFunction", None) == tflite.ActivationFunctionType.RELU6
    return y.clamp_(0, 6) if clipped else y


def _spatial(code: int, options: Any, x: Tensor, *others: Any) -> Tensor:
    if code == _Op.RESIZE_BILINEAR:
        return torch.as_tensor(functional.interpolate(x, others[0], mode="bilinear"))
    if code == _Op.MAX_POOL_2D:
        return torch.max_pool2d(x, options.filterWidth, options.strideW)
    kernel, bias = others
    groups = {_Op.CONV_2D: 1, _Op.DEPTHWISE_CONV_2D: x.shape[1]}[code]
    kernel = kernel.permute(0, 3, 1, 2) if code == _Op.CONV_2D else kernel.permute(3, 0, 1, 2)
    missing = max(kernel.shape[-1] - options.strideW, 0) if options.padding == tflite.Padding.SAME else 0
    if missing % 2:  # TensorFlow puts the odd row and column last.
        x = functional.pad(x, (0, 1, 0, 1))
    return functional.conv2d(x, kernel, bias, options.strideW, missing // 2, groups=groups)
