"""Served MHRGait++ on a GPU, on clips of mixed lengths, against the authors' half-precision form."""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import torch

from benchmarks import authors
from benchmarks.encoder import STRANGER, imported
from benchmarks.harness import Result, run_stage, side_by_side
from gaitway_models.bundle import Bundle
from gaitway_models.networks.export import load_network
from gaitway_models.networks.forms import gpu_form
from gaitway_models.networks.graphs import FrameGraph
from gaitway_models.networks.verification import GPU_TOLERANCE, part_error
from gaitway_models.preprocessing import prepare
from gaitway_models.runtime import Encoder
from gaitway_models.runtime.encoder import GPU_LIMITS
from gaitway_models.runtime.pieces import Feed
from gaitway_models.runtime.sessions import import_onnxruntime
from gaitway_models.simulation import simulate_sequence

TARGET = 2
LENGTHS = ((30, 120), (30, 300))  # One to four seconds at 30 fps, and up to ten.


class TorchSession:
    """Runs the module from which the GPU's graph is traced, where ONNX Runtime has no CUDA support."""

    def __init__(self, bundle: Bundle, device: str) -> None:
        self.device = device
        self.graph = FrameGraph(gpu_form(load_network(bundle))).to(device, memory_format=torch.channels_last)

    def get_inputs(self) -> list[SimpleNamespace]:
        return [SimpleNamespace(name=name) for name in self.graph.input_names]

    @torch.inference_mode()
    def run(self, _outputs: None, feed: Feed) -> list[np.ndarray]:
        pooled = self.graph(*(torch.from_numpy(array).to(self.device) for array in feed.values()))
        return [each.cpu().numpy() for each in pooled]


def gpu_encoder(bundle: Bundle, device: str) -> tuple[Encoder, bool]:
    """The encoder, and whether it is the real one."""
    if "CUDAExecutionProvider" in import_onnxruntime().get_available_providers():
        return Encoder(bundle, device), True
    encoder = Encoder(bundle)
    encoder.device, encoder.limits, encoder._frames = device, GPU_LIMITS, TorchSession(bundle, device)
    return encoder, False


def measure(quick: bool) -> Iterator[Result]:
    """The encoder on a GPU."""
    if not torch.cuda.is_available():
        yield Result("Served MHRGait++ on a GPU", "not run: there is no GPU", f"{TARGET}x", None)
        return
    with tempfile.TemporaryDirectory() as scratch:
        theirs = authors.seeded_network()
        encoder, real = gpu_encoder(imported(theirs, Path(scratch, "bundle")), "cuda")
        for lengths in LENGTHS[: 1 if quick else None]:
            yield compare(encoder, real, theirs.cuda(), lengths)


def compare(encoder: Encoder, real: bool, theirs: torch.nn.Module, lengths: tuple[int, int], count: int = 64) -> Result:
    """Both sides go from prepared arrays in the host's memory to descriptors there."""
    walk = prepare(simulate_sequence(STRANGER, 0, lengths[1], view=90), encoder.bundle.manifest.inputs)
    drawn = np.random.default_rng(0).integers(*lengths, count, endpoint=True)
    clips = [{name: array[:length].copy() for name, array in walk.items()} for length in drawn]
    device = next(theirs.parameters()).device

    @torch.inference_mode()
    def by_authors() -> np.ndarray:
        inputs = ([torch.from_numpy(clip[name][None]).to(device) for name in ("silhouettes", "mhr")] for clip in clips)
        with torch.autocast(device.type, torch.float16):
            return np.stack([theirs(*each)[0].float().cpu().numpy() for each in inputs])

    error = part_error(encoder.encode_prepared(clips), by_authors())
    if not error <= GPU_TOLERANCE:
        raise RuntimeError(f"The descriptors are wrong by {error:.1e}.")
    ours, their_seconds = side_by_side(lambda: encoder.encode_prepared(clips), by_authors, repeats=3)
    engine = "ONNX Runtime" if real else "PyTorch standing in for ONNX Runtime, which has no CUDA support here"
    work = f"Served MHRGait++ on a GPU, {count} clips of {lengths[0]} to {lengths[1]} frames"
    result = Result.ratio(work, ours, their_seconds, TARGET, f"error {error:.1e}; {engine}")
    return result if real else Result(result.work, result.measured, result.target, None)


if __name__ == "__main__":
    run_stage(measure)
