"""`gaitway data simulate`."""

from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Option

from gaitway.cli.output import JsonFlag, print_json, progress_bar, stdout
from gaitway_models.errors import GaitwayError

_KIND_HELP = (
    "exact: sequences as drawn, in all four modalities. extracted: sequences with the portable extractor's errors, "
    "from its network run on poor video of each walk (needs the 'train' extra). video: MP4 files."
)


def simulate(
    out: Annotated[Path, Option(help="A new or empty folder.")],
    people: Annotated[int, Option(min=1)] = 100,
    first: Annotated[int, Option(min=0, help="The first person's number. Other numbers are other people.")] = 0,
    walks: Annotated[int, Option(min=1, max=99, help="Walks for each person.")] = 6,
    outfits: Annotated[int, Option(min=1, help="Each outfit after the first is worn on one walk.")] = 3,
    frames: Annotated[int | None, Option(min=10, max=3000, help="By default 30, or 100 for video.")] = None,
    fps: Annotated[float, Option(min=5, max=120)] = 25,
    view: Annotated[
        list[float] | None,
        Option(
            min=-180, max=180, help="Degrees: 0 front, 90 side, 180 rear. Repeat it for several. Random by default."
        ),
    ] = None,
    kind: Annotated[Literal["exact", "extracted", "video"], Option(help=_KIND_HELP)] = "exact",
    mhr: Annotated[bool, Option(help="For 'extracted': solve the MHR controls too.")] = True,
    device: Annotated[str, Option(help="For 'extracted': where the network runs, cpu or cuda.")] = "cpu",
    workers: Annotated[int | None, Option(min=1, help="Processes; one for each core by default.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """Make a dataset of simulated people, with varied bodies, gaits, clothes and cameras."""
    from gaitway_models.simulation.datasets import Plan, simulate_dataset

    if out.exists() and any(out.iterdir()):
        raise GaitwayError("output_exists", f"{out} is not empty. Choose a new folder.")
    if kind == "extracted" and not (device == "cpu" or device.startswith("cuda")):
        raise typer.BadParameter("use cpu, cuda or cuda:N", param_hint="--device")
    frames = frames or (100 if kind == "video" else 30)
    plan = Plan(kind, walks, outfits, frames, fps, tuple(view or ()), mhr, device)
    with progress_bar() as progress:
        walks_of_each = simulate_dataset(out, range(first, first + people), plan, workers)
        written = sum(progress.track(walks_of_each, people, description="Simulating people"))
    lost = people * walks - written
    if as_json:
        print_json({"out": out, "people": people, "walks": written, "lost": lost})
    else:
        note = f" The extractor's network lost the walker in {lost} more." if lost else ""
        stdout.print(f"Wrote {written} walks of {people} people to {out}.{note}")
