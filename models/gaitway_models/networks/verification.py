"""The check that ends every export: served descriptors against PyTorch's."""

from collections import abc
from dataclasses import replace

import numpy as np
import torch

from gaitway_models.bundle import GPU_FRAME_GRAPH, Bundle, Precision
from gaitway_models.descriptor import Descriptors
from gaitway_models.errors import GaitwayError
from gaitway_models.networks.base import GaitNetwork
from gaitway_models.preprocessing import InputSpec, prepare
from gaitway_models.runtime import Encoder
from gaitway_models.runtime.pieces import Limits, Prepared
from gaitway_models.sequence import Sequence

TOLERANCE: dict[Precision, float] = {"float32": 1e-3, "int8": 0.15}
GPU_TOLERANCE = 1e-2  # The residual network runs in half precision there, as in the authors' evaluation.
_SIMULATED_WALKERS: dict[Precision, int] = {"float32": 1, "int8": 16}
_CHECKED_CLIPS = 4
_CHECKED_FRAMES = 64


def part_error(made: Descriptors, expected: Descriptors) -> float:
    """In the worst part, the largest error over the largest value."""
    return float((np.abs(made - expected).max(axis=-1) / np.maximum(np.abs(expected).max(axis=-1), 1e-6)).max())


def sample_clips(spec: InputSpec, sequences: abc.Sequence[Sequence], precision: Precision) -> list[Prepared]:
    if not sequences:
        from gaitway_models.simulation import simulate_sequence

        sequences = [simulate_sequence(person, 0, frames=12) for person in range(_SIMULATED_WALKERS[precision])]
        if spec.silhouette_size == 128:
            sequences = [_enlarged(sequence) for sequence in sequences]
    return [{name: array[:_CHECKED_FRAMES] for name, array in prepare(each, spec).items()} for each in sequences]


def _enlarged(sequence: Sequence) -> Sequence:
    return replace(sequence, silhouettes=sequence.arrays["silhouettes"].repeat(2, axis=1).repeat(2, axis=2))


def verify(bundle: Bundle, network: GaitNetwork, clips: list[Prepared]) -> None:
    """Check whole clips, a short clip padded in a batch, and a clip cut into pieces."""
    encoder = Encoder(bundle, threads=torch.get_num_threads())
    whole = Limits(piece_frames=4 * _CHECKED_FRAMES, batch_frames=1)
    pair = [_looped(clips[0], 7), _looped(clips[0], 2)]
    cases = (
        (clips[:_CHECKED_CLIPS], whole, "for whole clips. Does its code branch on a size, or turn one into an int?"),
        (pair, Limits(piece_frames=7, batch_frames=14), "in a padded batch. Does it apply the mask?"),
        (
            [_looped(clips[0], 6 * network.context + 2)],
            Limits(piece_frames=1, batch_frames=1),
            "for a cut clip. Is its context too small?",
        ),
    )
    for chosen, encoder.limits, advice in cases:
        _compare(encoder, network, chosen, TOLERANCE[bundle.manifest.precision], advice)
    if GPU_FRAME_GRAPH in bundle.manifest.checksums:
        encoder = Encoder(bundle, threads=torch.get_num_threads(), gpu_graph=True)
        _compare(encoder, network, pair, GPU_TOLERANCE, "in the graph for GPUs.")


def _compare(encoder: Encoder, network: GaitNetwork, clips: list[Prepared], tolerance: float, advice: str) -> None:
    expected = np.stack([_in_pytorch(network, clip) for clip in clips])
    if not np.isfinite(expected).all():
        raise GaitwayError("export_failed", "The network's descriptors are not finite. Its training may have diverged.")
    try:
        error = part_error(encoder.encode_prepared(clips), expected)
    except GaitwayError as failure:
        raise GaitwayError("export_failed", f"The export fails {advice} {failure.detail}") from failure
    if not error <= tolerance:
        raise GaitwayError("export_failed", f"Served descriptors differ from the network's by {error:.2%} {advice}")


def _looped(clip: Prepared, frames: int) -> Prepared:
    return {name: array.take(np.arange(frames), axis=0, mode="wrap") for name, array in clip.items()}


def _in_pytorch(network: GaitNetwork, clip: Prepared) -> Descriptors:
    with torch.no_grad():
        return np.asarray(network({name: torch.tensor(array[None].copy()) for name, array in clip.items()})[0])
