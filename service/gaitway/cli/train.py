"""`gaitway train`: from a recipe and a dataset, or a tree of videos, to a bundle."""

import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer
from rich.console import Console
from rich.progress import TextColumn

from gaitway.cli.output import JsonFlag, print_json, progress_bar, stderr, stdout
from gaitway_models.errors import GaitwayError, needs_extra

if TYPE_CHECKING:
    from gaitway_models.preprocessing import InputSpec
    from gaitway_models.training.trainer import Trained

app = typer.Typer()

SECONDS_BETWEEN_LINES = 15


@app.command()
def train(
    recipe: Annotated[str, typer.Argument(help="A built-in recipe, such as mhrgaitpp, or a .toml file.")],
    data: Annotated[Path, typer.Option(help="The dataset. With --videos, the one to write or add to.")],
    out: Annotated[Path, typer.Option(help="The bundle to write. The checkpoint and logs go to OUT.run.")],
    overrides: Annotated[
        list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Change a key of the recipe.")
    ] = None,
    steps: Annotated[int | None, typer.Option(min=1, help="Stretch the whole schedule to this many steps.")] = None,
    partition: Annotated[Path | None, typer.Option(help="A partition file; its TRAIN_SET is trained on.")] = None,
    start: Annotated[
        str | None, typer.Option("--from", metavar="BUNDLE", help="Fine-tune this bundle, or 'default'.")
    ] = None,
    videos: Annotated[
        Path | None, typer.Option(help="First extract this tree of <subject>/<condition>/<view> videos into DATA.")
    ] = None,
    extractor: Annotated[Literal["portable", "reference"], typer.Option(help="For --videos.")] = "portable",
    add: Annotated[
        bool, typer.Option("--add", help="Add the bundle to the service at GAITWAY_URL, with an admin's GAITWAY_KEY.")
    ] = False,
    cache: Annotated[Path | None, typer.Option(help="Keep the pack here, such as on a local disk.")] = None,
    restart: Annotated[bool, typer.Option("--restart", help="Begin again, and replace what is at OUT.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Train a network and write its bundle. Run the same command again to continue a run that was stopped."""
    from gaitway_models.bundle import Bundle
    from gaitway_models.training.recipe import load_recipe

    settings = load_recipe(recipe, overrides or (), steps)
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")  # Huge pages: PyTorch maps its large tensors anew in each step.
    with needs_extra("train"):
        from gaitway_models.training import trainer

    sys.path.append(str(Path(recipe).resolve().parent))  # For the user's own network or loss.
    parent = Bundle.open(start) if start else None
    if add:
        _require_admin()
    if videos:
        trainer.run_folder(out, restart)  # What can be refused is refused before hours of extraction.
        _extract(videos, data, extractor, trainer.starting_network(settings, parent)[2].inputs)
    with _progress() as report:
        trained = trainer.train(
            settings, data, out, partition=partition, start=parent, cache=cache, restart=restart, report=report
        )
    if trained.bundle is None:
        return
    bundle_id = trained.bundle.id
    if not as_json:
        stdout.print(f"Wrote bundle {bundle_id} to {out}. Its served descriptors match the trained network's.")
        _print_accuracy(trained)
    if add:
        _add(out, stderr if as_json else stdout)
    if as_json:
        measured = {name: getattr(trained, name) for name in ("losses", "accuracy", "accuracy_before")}
        print_json({"bundle": out, "id": bundle_id, **measured, "added": add})


def _require_admin() -> None:
    from gaitway.client import Client

    with Client() as client:
        if (role := client.me().role) != "admin":
            raise GaitwayError("forbidden", f"--add needs an admin's key, and GAITWAY_KEY is a {role}'s.")


def _add(bundle: Path, console: Console) -> None:
    from gaitway.client import Client

    with Client() as client:
        model = client.add_model(bundle)
    console.print(f"Added it to the service. A study chooses it with --model {model.id}.")
    if not model.takes_video:
        console.print("It takes sequence files only, until the service runs the extractor that it was trained on.")


def _extract(videos: Path, data: Path, extractor: str, inputs: "InputSpec") -> None:
    from gaitway.cli.extract import extract_with_report
    from gaitway_models.extraction import MODALITIES
    from gaitway_models.extraction.trees import TreeOptions

    if int(os.environ.get("WORLD_SIZE", 1)) > 1:
        detail = "Under torchrun, leave out --videos. Run `gaitway extract` first, which uses every GPU."
        raise GaitwayError("invalid_request", detail)
    if missing := sorted(inputs.required - MODALITIES[extractor]):
        detail = f"The network reads {' and '.join(missing)}, which the '{extractor}' extractor does not give."
        raise GaitwayError("model_mismatch", f"{detail} Choose another --extractor.")
    options = TreeOptions(extractor=extractor, fps=inputs.fps, silhouette_size=inputs.silhouette_size, dataset=True)
    extract_with_report(videos, data, options)


def _print_accuracy(trained: "Trained") -> None:
    for name, value in trained.accuracy.items():
        before = trained.accuracy_before.get(name)
        stdout.print(f"{name}: {value:g}%" + ("" if before is None else f" (the starting bundle: {before:g}%)"))
        if before is not None and value < before:
            stdout.print("The starting bundle did better on them. Keep it, or fine-tune on more people.")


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
