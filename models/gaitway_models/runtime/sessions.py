"""ONNX Runtime sessions on the device that was asked for, or an error."""

import os
import re
from pathlib import Path
from typing import Any

from gaitway_models.bundle import bad_bundle
from gaitway_models.errors import GaitwayError

_CUDA = "CUDAExecutionProvider"


def import_onnxruntime() -> Any:
    """The package, with its telemetry off."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # Read when the library loads.
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    return onnxruntime


def gpu_index(device: str) -> int | None:
    if not (match := re.fullmatch(r"cpu|(cuda)(?::(\d+))?", device)):
        raise GaitwayError("bad_device", f"'{device}' is not a device. Use cpu, cuda or cuda:N.")
    return int(match[2] or 0) if match[1] else None


def open_session(graph: Path, gpu: int | None, threads: int | None) -> Any:
    onnxruntime = import_onnxruntime()
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4  # Faults arrive as exceptions.
    options.intra_op_num_threads = threads or _usable_cores()
    options.enable_mem_pattern = False  # It would keep a plan and a block of memory for each length of clip.
    options.add_session_config_entry("session.force_spinning_stop", "1")  # Leave the cores to others between clips.
    providers: list[Any] = ["CPUExecutionProvider"]
    if gpu is not None:
        if _CUDA not in onnxruntime.get_available_providers():
            raise _no_gpu("this ONNX Runtime has no CUDA support")
        onnxruntime.preload_dlls()
        cuda = {"device_id": gpu, "prefer_nhwc": 1, "use_tf32": 0}
        providers.insert(0, (_CUDA, cuda))
    try:
        session = onnxruntime.InferenceSession(graph, options, providers, enable_fallback=False)
    except Exception as error:  # ONNX Runtime's exceptions share no other base.
        if gpu is not None:
            raise _no_gpu(str(error)) from error
        raise bad_bundle(f"{graph.name} cannot be loaded: {error}") from error
    if gpu is not None and _CUDA not in session.get_providers():
        raise _no_gpu("ONNX Runtime could not start CUDA")
    return session


def _usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else 0


def _no_gpu(cause: str) -> GaitwayError:
    return GaitwayError(
        "gpu_unavailable",
        f"The encoder cannot run on the GPU: {cause}. Replace onnxruntime with onnxruntime-gpu[cuda,cudnn] "
        "and check the NVIDIA driver, or choose the device cpu.",
    )
