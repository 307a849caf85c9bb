"""The encoder against the authors' form of full-width MHRGait++, and int8 against float32 on the default model."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from timeit import timeit

import numpy as np
import torch

from benchmarks import authors
from benchmarks.harness import Result, run_stage, side_by_side
from gaitway_models.bundle import DEFAULT_BUNDLE, Bundle, Precision
from gaitway_models.formats.checkpoint import read_checkpoint
from gaitway_models.networks.export import convert_bundle, load_network, write_bundle
from gaitway_models.networks.verification import TOLERANCE, part_error
from gaitway_models.preprocessing import prepare
from gaitway_models.runtime import Encoder
from gaitway_models.sequence import Sequence
from gaitway_models.simulation import simulate_sequence

TARGETS: dict[Precision, float] = {"float32": 2, "int8": 3}
STRANGER = 9_000_000  # The first of the simulated people whom no model was trained or calibrated on.
PROBES_EACH = 8
RUNS_A_TURN = 20  # Of the default model, since PyTorch's threads spin on for longer than one run takes.

# The peak of a child counts its parent's memory before the exec, so a small process has to start the command.
_PEAK_OF_COMMAND = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL); "
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * (1 if sys.platform == 'darwin' else 1024))"
)


def imported(network: torch.nn.Module, out: Path, precision: Precision = "float32") -> Bundle:
    """The bundle that `gaitway model import` makes of the authors' network."""
    torch.save({"model": network.state_dict()}, out.with_suffix(".pt"))
    found = read_checkpoint(out.with_suffix(".pt"))
    return write_bundle(found.network, found.name, found.config, out, precision=precision)


def runs_for(frames: int) -> dict[str, int]:
    """A long clip comes after a short one, which has warmed both sides up."""
    return {"repeats": 7} if frames < 100 else {"repeats": 2, "warm_ups": 0}


def measure(quick: bool) -> Iterator[Result]:
    """The encoder on a CPU."""
    with tempfile.TemporaryDirectory() as scratch:
        folder, theirs = Path(scratch), authors.seeded_network()
        bundles = [imported(theirs, folder / precision, precision) for precision in TARGETS]
        clips = {frames: folder / f"{frames}.npz" for frames in ((30,) if quick else (30, 300))}
        for frames, path in clips.items():
            simulate_sequence(STRANGER, 0, frames, view=90).save(path)
        all_threads = torch.get_num_threads()
        for threads in sorted({1, all_threads}):
            torch.set_num_threads(threads)
            for path in clips.values():
                yield from _speed(theirs, bundles, path, threads)
        for frames in clips:
            yield _default_speed(frames)
        if not quick:
            yield _memory(bundles[0], clips)
        yield _int8_accuracy(folder, people=25 if quick else 250)


def _speed(theirs: torch.nn.Module, bundles: list[Bundle], path: Path, threads: int) -> Iterator[Result]:
    """Each side goes from the sequence file to the descriptor, with its model loaded."""
    encoders = {bundle.id: Encoder(bundle, threads=threads) for bundle in bundles}
    return against_authors(
        "MHRGait++", theirs, bundles, lambda: Sequence.load(path), lambda it, clip: encoders[it.id].encode(clip)
    )


def against_authors(
    name: str,
    theirs: torch.nn.Module,
    bundles: list[Bundle],
    clip: Callable[[], Sequence],
    encode: Callable[[Bundle, Sequence], np.ndarray],
) -> Iterator[Result]:
    """A row for each precision, once its descriptor agrees with the authors'. Each side's time includes `clip`."""
    made: dict[str, np.ndarray] = {}
    frames, threads = len(clip()), torch.get_num_threads()

    @torch.inference_mode()
    def by_authors() -> None:
        inputs = prepare(clip(), bundles[0].manifest.inputs)
        made["authors"] = theirs(*(torch.from_numpy(inputs[key][None]) for key in ("silhouettes", "mhr")))[0].numpy()

    ours = [lambda bundle=bundle: made.update({bundle.id: encode(bundle, clip())}) for bundle in bundles]
    *our_seconds, their_seconds = side_by_side(*ours, by_authors, **runs_for(frames))
    for (precision, target), bundle, seconds in zip(TARGETS.items(), bundles, our_seconds, strict=True):
        error = part_error(made[bundle.id], made["authors"])
        if not error <= TOLERANCE[precision]:
            raise RuntimeError(f"{name}: the {precision} descriptors are wrong by {error:.1e}.")
        work = f"{name} in {precision}, {frames} frames, {threads} thread{'s' * (threads > 1)}"
        yield Result.ratio(work, seconds, their_seconds, target, f"error {error:.1e}")


def _default_speed(frames: int) -> Result:
    bundle = Bundle.open(DEFAULT_BUNDLE)
    encoder, network = Encoder(bundle, threads=torch.get_num_threads()), load_network(bundle)
    walk = simulate_sequence(STRANGER, 0, frames, view=90, fps=bundle.manifest.inputs.fps or 25)
    clip = prepare(walk, bundle.manifest.inputs)
    eager = torch.inference_mode()(lambda: network({name: torch.tensor(array[None]) for name, array in clip.items()}))
    sides = (partial(timeit, side, number=RUNS_A_TURN) for side in (lambda: encoder.encode_prepared([clip]), eager))
    ours, theirs = (seconds / RUNS_A_TURN for seconds in side_by_side(*sides))
    measured = f"{ours * 1e3:.1f} ms against {theirs * 1e3:.1f} ms: {theirs / ours:.2f}x"
    return Result(f"The default model against its network in eager PyTorch, {frames} frames", measured, "", None)


def _memory(bundle: Bundle, clips: dict[int, Path]) -> Result:
    peaks, notes = [], []
    for frames, path in clips.items():
        command = "-m", "gaitway", "embed", path, "--model", bundle.path, "--out", path.with_suffix(".npy")
        start = time.perf_counter()
        peaks.append(int(subprocess.check_output([sys.executable, "-c", _PEAK_OF_COMMAND, sys.executable, *command])))
        notes.append(f"{frames} frames: {time.perf_counter() - start:.1f} s, {peaks[-1] / 1e6:.0f} MB")
    growth = peaks[-1] / peaks[0] - 1
    measured = f"{'; '.join(notes)}; peak memory {growth:+.0%}"
    return Result("`gaitway embed` with MHRGait++, start to exit", measured, "at most +20%", growth <= 0.2)


def _int8_accuracy(folder: Path, people: int) -> Result:
    """One enrolled walk a person, and probes from cameras drawn at random, every other one in another outfit."""
    default = Bundle.open(DEFAULT_BUNDLE)
    encoders = [Encoder(default), Encoder(convert_bundle(default, folder / "default-int8", "int8"))]
    fps = default.manifest.inputs.fps or 25
    descriptors = np.empty((2, people, 1 + PROBES_EACH, default.manifest.parts, default.manifest.width), np.float32)
    for person, walk in np.ndindex(people, 1 + PROBES_EACH):
        sequence = simulate_sequence(STRANGER + person, walk, round(1.6 * fps), outfit=walk % 2, fps=fps)
        descriptors[:, person, walk] = [encoder.encode(sequence) for encoder in encoders]
    exact, int8 = (
        default.manifest.distance.matrix(np.concatenate(each[:, 1:]), each[:, 0]).argmin(axis=1) for each in descriptors
    )
    truth = np.arange(people).repeat(PROBES_EACH)
    before, after = 100 * np.mean(exact == truth), 100 * np.mean(int8 == truth)
    return Result(
        f"The default model in int8, Rank-1 of {len(truth):,} simulated probes among {people} people",
        f"{after:.2f}% against {before:.2f}%; {np.mean(exact == int8):.1%} find the same person",
        "within 0.5 points",
        bool(round(abs(after - before), 6) <= 0.5),
    )


if __name__ == "__main__":
    run_stage(measure)
