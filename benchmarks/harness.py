"""What the stages share: a result row, fair timing of two sides, and printing."""

import argparse
import statistics
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass


@dataclass(frozen=True)
class Result:
    work: str  # What was done, with its size.
    measured: str  # Ours, the other side and the ratio, with units.
    target: str
    met: bool | None  # None where there is no target.

    @classmethod
    def ratio(cls, work: str, ours: float, theirs: float, target: float, note: str = "") -> "Result":
        """From both sides' seconds."""
        measured = f"{ours * 1e3:,.1f} ms against {theirs * 1e3:,.1f} ms: {theirs / ours:.2f}x"
        return cls(work, f"{measured}; {note}" if note else measured, f"{target:g}x", theirs / ours >= target)


def side_by_side(*sides: Callable[[], object], repeats: int = 5, warm_ups: int = 1) -> list[float]:
    """Each side's median seconds. The sides take turns, so that drift falls on all alike."""
    seconds: list[list[float]] = [[] for _ in sides]
    for _ in range(warm_ups + repeats):
        for side, taken in zip(sides, seconds, strict=True):
            start = time.perf_counter()
            side()
            taken.append(time.perf_counter() - start)
    return [statistics.median(taken[warm_ups:]) for taken in seconds]


def report(results: Iterable[Result]) -> None:
    for result in results:
        verdict = {True: "met", False: "MISSED", None: ""}[result.met]
        print(f"| {result.work} | {result.measured} | {result.target} | {verdict} |", flush=True)


def run_stage(measure: Callable[[bool], Iterator[Result]]) -> None:
    parser = argparse.ArgumentParser(description=measure.__doc__)
    parser.add_argument("--quick", action="store_true", help="small inputs only")
    report(measure(parser.parse_args().quick))
