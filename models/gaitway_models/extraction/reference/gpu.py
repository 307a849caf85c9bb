"""The one GPU of a reference extractor. Nothing falls back to the CPU."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from gaitway_models.errors import GaitwayError
from gaitway_models.runtime.sessions import gpu_index


def claim_gpu(device: str) -> torch.device:
    """Also makes it the current one, because SAM 3D Body moves tensors to plain `cuda`."""
    index = gpu_index(device)
    if index is None:
        raise _unavailable("needs a GPU. Choose the device cuda or cuda:N (GAITWAY_DEVICE), or the portable extractor")
    if index >= (count := torch.cuda.device_count()):
        cure = "Check the NVIDIA driver" if torch.version.cuda else "Install a CUDA build of PyTorch"
        raise _unavailable(f"cannot use {device}: PyTorch sees {count} GPU(s). {cure}")
    torch.cuda.set_device(index)
    return torch.device("cuda", index)


def require_on(device: torch.device, name: str, network: torch.nn.Module) -> None:
    if elsewhere := {str(weight.device) for weight in network.parameters() if weight.device != device}:
        raise _unavailable(f"found {name} on {', '.join(sorted(elsewhere))}, not on {device}. Check the NVIDIA driver")


@contextmanager
def inference() -> Iterator[None]:
    try:
        with torch.no_grad():
            yield
    except torch.OutOfMemoryError as error:
        raise _unavailable("ran out of GPU memory. Run one worker on each GPU, and nothing else there") from error


def _unavailable(problem: str) -> GaitwayError:
    return GaitwayError("gpu_unavailable", f"The reference extractor {problem}.")
