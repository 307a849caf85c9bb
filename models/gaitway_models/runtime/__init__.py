"""Runs a bundle's graphs with ONNX Runtime. It needs no PyTorch, and also works under NumPy 1, as in Triton."""

from gaitway_models.runtime.encoder import Encoder

__all__ = ["Encoder"]
