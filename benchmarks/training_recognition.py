"""Each published network, before and after a short training, on simulated people who were not in its training set."""

import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import torch

from benchmarks.harness import Result, run_stage
from gaitway_models.dataset import Dataset
from gaitway_models.networks.registry import build_network
from gaitway_models.simulation.datasets import Plan, simulate_dataset
from gaitway_models.training.held_out import held_out_accuracy
from gaitway_models.training.machine import Machine
from gaitway_models.training.recipe import load_recipe
from gaitway_models.training.subjects import split_subjects
from gaitway_models.training.trainer import train


@dataclass(frozen=True)
class Trial:
    people: int
    held_out: int
    plan: Plan
    batch: tuple[int, int, int]  # People, sequences and frames.
    learning_rate: float
    runs: dict[str, tuple[int, tuple[str, ...]]]  # For each recipe, its steps and its network's options.


# The papers' SGD and dropout are made for 60,000 steps. In a few hundred, dropout's noise drowns the pose values.
SHORT_SCHEDULE = (
    "optimiser.name=adamw",
    "schedule={steps=100, warm_up=5, decay='cosine'}",
    "network.options.dropout=0",
)
# For a GPU: the published widths, with three outfits and every camera drawn at random.
FULL = Trial(
    people=660,
    held_out=60,
    plan=Plan(walks=6, frames=30),
    batch=(16, 4, 20),
    learning_rate=0.001,
    runs={"mhrgait": (700, ()), "smplgait": (1000, ()), "mhrgaitpp": (500, ())},
)
_POSE = ("hidden=32", "depth=1", "width=32")
# For a CPU: narrow networks and one outfit. The gallery is seen from the side, and the probes 40 degrees off it.
QUICK = Trial(
    people=140,
    held_out=40,
    plan=Plan(walks=3, outfits=1, frames=6, fps=6, views=(90, 50, 130)),
    batch=(12, 2, 2),
    learning_rate=0.01,
    runs={
        "mhrgait": (200, _POSE),
        "smplgait": (200, ("channels=[4,8,8]", "width=32")),
        "mhrgaitpp": (150, (*_POSE, "channels=[4,4,8,8]", "strips=4")),
    },
)


def before_and_after(name: str, data: Path, trial: Trial) -> tuple[float, float]:
    """Rank-1 of the held-out people, with one walk each in the gallery."""
    steps, options = trial.runs[name]
    changes = [*SHORT_SCHEDULE, f"optimiser.learning_rate={trial.learning_rate}", f"data.hold_out={trial.held_out}"]
    changes += [f"batch.{key}={n}" for key, n in zip(("people", "sequences", "frames"), trial.batch, strict=True)]
    recipe = load_recipe(name, changes + [f"network.options.{option}" for option in options], steps)
    (after,) = train(recipe, data).accuracy.values()
    device = Machine.choose(recipe.run).device
    torch.manual_seed(recipe.seed)
    untrained = build_network(name, recipe.network.options).to(device).eval()
    (before,) = held_out_accuracy(untrained, split_subjects(Dataset(data), recipe, None).held_out, device).values()
    return before, after


def measure(quick: bool) -> Iterator[Result]:
    """Rank-1 of each published network on new simulated people, before and after training. --quick suits a CPU."""
    trial = QUICK if quick else FULL
    with tempfile.TemporaryDirectory() as folder:
        walks = sum(simulate_dataset(Path(folder), range(trial.people), trial.plan))
        for name, (steps, _) in trial.runs.items():
            start = time.perf_counter()
            before, after = before_and_after(name, Path(folder), trial)
            work = f"{name}, {steps} steps on {trial.people - trial.held_out} people ({walks:,} walks in all)"
            measured = f"Rank-1 among {trial.held_out} new people: {before:.1f}% before, {after:.1f}% after"
            yield Result(work, f"{measured}; {time.perf_counter() - start:.0f} s", "higher after", after > before)


if __name__ == "__main__":
    run_stage(measure)
