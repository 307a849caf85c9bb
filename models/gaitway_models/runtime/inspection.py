"""What a graph may hold, checked before ONNX Runtime sees it: bundles come from other people."""

from collections.abc import Iterator
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError, Message


def graph_fault(path: Path, weights: str) -> str | None:
    """Why the graph is unsafe, if it is: it may read only `weights`, and use only standard operators that end."""
    try:
        model = onnx.ModelProto.FromString(path.read_bytes())
    except DecodeError:
        return "it is not an ONNX graph"
    if model.functions:
        return "it defines functions of its own"
    for part in _parts(model):
        if isinstance(part, onnx.NodeProto) and (part.domain not in ("", "ai.onnx") or part.op_type == "Loop"):
            return f"it uses the operator {part.op_type[:40]!r}, which is a loop or is not standard"
        if isinstance(part, onnx.TensorProto) and _files_named(part) - {weights}:
            return f"it reads a file other than {weights}"
    return None


def _files_named(tensor: onnx.TensorProto) -> set[str]:
    return {entry.value for entry in tensor.external_data if entry.key == "location"}


_HOLDERS = {"GraphProto", "NodeProto", "AttributeProto", "TensorProto", "SparseTensorProto", "TrainingInfoProto"}


def _parts(message: Message) -> Iterator[Message]:
    """Every node and tensor, however deeply it is nested."""
    yield message
    if isinstance(message, onnx.TensorProto):
        return
    for field, value in message.ListFields():
        if field.message_type is not None and field.message_type.name in _HOLDERS:
            for child in [value] if isinstance(value, Message) else value:
                yield from _parts(child)
