"""Full-width MHRGait++ through a real Triton server, against the authors' form in this process."""

import tempfile
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import numpy as np
import torch

from benchmarks import authors
from benchmarks.encoder import STRANGER, TARGETS, imported, runs_for
from benchmarks.harness import Result, run_stage, side_by_side
from gaitway.inference.triton import TritonInference
from gaitway_models.bundle import Bundle
from gaitway_models.networks.verification import TOLERANCE, part_error
from gaitway_models.preprocessing import prepare
from gaitway_models.sequence import Sequence
from gaitway_models.simulation import simulate_sequence
from tests.stack.servers import TOOLS, Triton


def measure(quick: bool) -> Iterator[Result]:
    """The encoder through Triton, on a CPU."""
    if not (TOOLS / "triton" / "server").exists():
        yield Result("Through Triton", "not run: install it with .ci/install-stack", "", None)
        return
    threads = torch.get_num_threads()
    variables = {"GAITWAY_ENCODER_DEVICE": "cpu", "GAITWAY_ENCODER_THREADS": str(threads)}
    with (
        tempfile.TemporaryDirectory() as scratch,
        Triton(variables=variables) as server,
        closing(TritonInference(server.url)) as triton,
    ):
        theirs = authors.seeded_network()
        bundles = [imported(theirs, Path(scratch, precision), precision) for precision in TARGETS]
        for frames in (30,) if quick else (30, 300):
            yield from _speed(theirs, triton, bundles, simulate_sequence(STRANGER + 1, 0, frames, view=90), threads)


def _speed(
    theirs: torch.nn.Module, triton: TritonInference, bundles: list[Bundle], clip: Sequence, threads: int
) -> Iterator[Result]:
    """From the sequence to the descriptor. Our side includes the gRPC call and Triton's scheduler."""
    made: dict[str, np.ndarray] = {}

    @torch.inference_mode()
    def by_authors() -> None:
        inputs = prepare(clip, bundles[0].manifest.inputs)
        made["authors"] = theirs(*(torch.from_numpy(inputs[name][None]) for name in ("silhouettes", "mhr")))[0].numpy()

    ours = [lambda bundle=bundle: made.update({bundle.id: triton.encode(bundle, [clip])[0]}) for bundle in bundles]
    *our_seconds, their_seconds = side_by_side(*ours, by_authors, **runs_for(len(clip)))
    for (precision, target), bundle, seconds in zip(TARGETS.items(), bundles, our_seconds, strict=True):
        error = part_error(made[bundle.id], made["authors"])
        if not error <= TOLERANCE[precision]:
            raise RuntimeError(f"Triton's {precision} descriptors are wrong by {error:.1e}.")
        work = f"MHRGait++ through Triton in {precision}, {len(clip)} frames, {threads} thread{'s' * (threads > 1)}"
        yield Result.ratio(work, seconds, their_seconds, target, f"error {error:.1e}")


if __name__ == "__main__":
    run_stage(measure)
