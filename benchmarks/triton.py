"""Full-width MHRGait++ through a real Triton server, against the authors' form in this process."""

import tempfile
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import torch

from benchmarks import authors
from benchmarks.encoder import STRANGER, TARGETS, against_authors, imported
from benchmarks.harness import Result, run_stage
from gaitway.inference.triton import TritonInference
from gaitway_models.bundle import Bundle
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
            yield from _speed(theirs, triton, bundles, simulate_sequence(STRANGER + 1, 0, frames, view=90))


def _speed(theirs: torch.nn.Module, triton: TritonInference, bundles: list[Bundle], clip: Sequence) -> Iterator[Result]:
    """From the sequence to the descriptor. Our side includes the gRPC call and Triton's scheduler."""
    return against_authors(
        "MHRGait++ through Triton", theirs, bundles, lambda: clip, lambda it, sent: triton.encode(it, [sent])[0]
    )


if __name__ == "__main__":
    run_stage(measure)
