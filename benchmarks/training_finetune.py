"""The recipe `finetune` on a small simulated study: Rank-1 of other people, before and after."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import Result, run_stage
from gaitway_models.bundle import DEFAULT_BUNDLE, Bundle
from gaitway_models.simulation.datasets import Plan, simulate_dataset
from gaitway_models.training.recipe import load_recipe
from gaitway_models.training.trainer import train

FIRST_PERSON = 900_000  # Far from those on whom the default bundle was trained.
STUDY, HELD_OUT = 12, 80
PLAN = Plan(walks=5, outfits=2, frames=20, fps=12.5, views=(90, 45, 135, 10, 70))


def measure(quick: bool, bundle: Path = DEFAULT_BUNDLE) -> Iterator[Result]:
    """Fine-tune the default bundle on a small simulated study, with one seed (--quick) or three."""
    with tempfile.TemporaryDirectory() as folder:
        sum(simulate_dataset(Path(folder), range(FIRST_PERSON, FIRST_PERSON + STUDY + HELD_OUT), PLAN))
        for seed in range(1 if quick else 3):
            recipe = load_recipe("finetune", [f"seed={seed}", f"data.hold_out={HELD_OUT}"])
            tuned = train(recipe, Path(folder), start=Bundle.open(bundle))
            (before,), (after,) = tuned.accuracy_before.values(), tuned.accuracy.values()
            work = f"Fine-tuning on {STUDY} people with {PLAN.walks} walks each, seed {seed}"
            measured = f"Rank-1 among {HELD_OUT} other people: {before:.1f}% before, {after:.1f}% after"
            yield Result(work, measured, "no lower", after >= before)


if __name__ == "__main__":
    run_stage(measure)
