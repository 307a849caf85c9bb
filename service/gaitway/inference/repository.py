"""A bundle as a model of Triton's repository: its name, its configuration and its files."""

import hashlib
import secrets
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gaitway_models.bundle import Bundle
from gaitway_models.sequence import FRAME_SHAPES, Modality

MAX_BATCH = 16


def model_name(bundle: Bundle) -> str:
    """It changes with the backend's code too, so that an upgraded worker never talks to an older model."""
    return f"gaitway-{bundle.id}-{hashlib.sha256(_backend()).hexdigest()[:8]}"


def empty_clip(bundle: Bundle) -> dict[Modality, NDArray[Any]]:
    """The inputs, without frames. Silhouettes travel as bytes, a quarter of their size as floats."""
    inputs = bundle.manifest.inputs
    return {
        name: np.empty((0, inputs.silhouette_size, inputs.silhouette_size), np.uint8)
        if name == "silhouettes"
        else np.empty((0, *FRAME_SHAPES[name][0]), np.float32)
        for name in inputs.modalities
    }


def model_config(bundle: Bundle) -> dict[str, Any]:
    return {
        "backend": "python",
        "max_batch_size": MAX_BATCH,
        # With no delay, a lone clip starts at once, and those that arrive meanwhile form the next batch.
        "dynamic_batching": {},
        "instance_group": [{"kind": "KIND_AUTO", "count": 1}],
        # Sent a configuration that it has already, Triton keeps the model's process, even a dead one.
        "parameters": {"load": {"string_value": secrets.token_hex(8)}},
        "input": [
            {
                "name": name,
                "data_type": "TYPE_UINT8" if array.dtype == np.uint8 else "TYPE_FP32",
                "dims": [-1, *array.shape[1:]],
                "allow_ragged_batch": True,
            }
            for name, array in empty_clip(bundle).items()
        ],
        "output": [
            {"name": "descriptor", "data_type": "TYPE_FP32", "dims": [bundle.manifest.parts, bundle.manifest.width]},
            {"name": "device", "data_type": "TYPE_STRING", "dims": [1]},
        ],
    }


def model_files(bundle: Bundle) -> dict[str, bytes]:
    """By their paths in the model's folder."""
    return {"1/model.py": _backend()} | {f"1/bundle/{path.name}": path.read_bytes() for path in bundle.files}


@cache
def _backend() -> bytes:
    return Path(__file__).with_name("triton_model.py").read_bytes()
