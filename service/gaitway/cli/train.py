"""`gaitway train`: from a recipe and a dataset, or a tree of videos, to a bundle."""

import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path
from typing import Annotated

import typer
from rich.progress import TextColumn

from gaitway.cli.output import JsonFlag, print_json, progress_bar, stderr, stdout
from gaitway_models.errors import needs_extra

app = typer.Typer()

SECONDS_BETWEEN_LINES = 15


@app.command()
def train(
    recipe: Annotated[str, typer.Argument(help="A built-in recipe, such as mhrgaitpp, or a .toml file.")],
    data: Annotated[Path, typer.Option(help="The dataset.")],
    out: Annotated[Path, typer.Option(help="The bundle to write. The checkpoint and logs go to OUT.run.")],
    overrides: Annotated[
        list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Change a key of the recipe.")
    ] = None,
    steps: Annotated[int | None, typer.Option(min=1, help="Stretch the whole schedule to this many steps.")] = None,
    partition: Annotated[Path | None, typer.Option(help="A partition file; its TRAIN_SET is trained on.")] = None,
    start: Annotated[Path | None, typer.Option("--from", help="Fine-tune this bundle.")] = None,
    cache: Annotated[Path | None, typer.Option(help="Keep the pack here, such as on a local disk.")] = None,
    restart: Annotated[bool, typer.Option("--restart", help="Begin again, and replace what is at OUT.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Train a network and write its bundle. Run the same command again to continue a run that was stopped."""
    from gaitway_models.bundle import Bundle
    from gaitway_models.training.recipe import load_recipe

    settings = load_recipe(recipe, overrides or (), steps)
    with needs_extra("train"):
        from gaitway_models.training import trainer

    sys.path.append(str(Path(recipe).resolve().parent))  # For the user's own network or loss.
    parent = Bundle.open(start) if start else None
    with _progress() as report:
        trained = trainer.train(
            settings, data, out, partition=partition, start=parent, cache=cache, restart=restart, report=report
        )
    if trained.bundle is None:
        return
    if as_json:
        print_json({"bundle": out, "id": trained.bundle.id, "losses": trained.losses, "accuracy": trained.accuracy})
        return
    stdout.print(
        f"Wrote bundle {trained.bundle.id} to {out}. Its served descriptors match the trained network's.",
        soft_wrap=True,
    )
    for name, value in trained.accuracy.items():
        stdout.print(f"{name}: {value:g}%")


@contextmanager
def _progress() -> Iterator[Callable[[str, int, int, str], None]]:
    """A bar in a terminal. In a log, where a run of days must also show its time remaining, a line now and then."""
    if os.environ.get("RANK", "0") != "0":
        yield lambda *_: None
        return
    bar = progress_bar()
    bar.columns = (*bar.columns, TextColumn("{task.fields[remark]}", markup=False))
    bar.speed_estimate_period = 600  # A step on a CPU can take longer than the default period.
    task, shown, printed_at = bar.add_task("Starting", total=None, remark=""), "", 0.0

    def report(stage: str, done: int, total: int, remark: str) -> None:
        nonlocal shown, printed_at
        if stage != shown:
            bar.reset(task, description=stage, total=total, completed=done, remark=remark)
        bar.update(task, completed=done, remark=remark)
        if bar.disable and (stage != shown or done == total or time.monotonic() - printed_at > SECONDS_BETWEEN_LINES):
            seconds = bar.tasks[0].time_remaining
            left = f"{timedelta(seconds=seconds)} left" if seconds else ""
            stderr.print("  ".join(filter(None, (f"{stage} {done}/{total}", left, remark))), soft_wrap=True)
            printed_at = time.monotonic()
        shown = stage

    with bar:
        yield report
