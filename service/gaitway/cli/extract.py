"""`gaitway extract`: recordings to sequences, without a service."""

import re
from collections import Counter
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer
from typer import Argument, Option

from gaitway.cli.output import JsonFlag, print_json, progress_bar, stderr, stdout
from gaitway_models.errors import GaitwayError

if TYPE_CHECKING:
    from gaitway_models.extraction.sources import Source
    from gaitway_models.extraction.trees import TreeOptions, TreeReport

app = typer.Typer()

SHOWN_REFUSALS = 20


@app.command()
def extract(
    source: Annotated[
        Path,
        Argument(exists=True, metavar="VIDEO_OR_TREE", help="A video, or a tree of videos, frame folders or pickles."),
    ],
    out: Annotated[Path, Option(help="An .npz for one recording; a folder for a tree.")],
    extractor: Annotated[
        Literal["portable", "reference"] | None, Option(show_default="the model's, or portable")
    ] = None,
    model: Annotated[Path | None, Option(help="Take the frame rate, size and extractor from this bundle.")] = None,
    fps: Annotated[float | None, Option(min=1, max=1000, help="Of the sequences.", show_default="25")] = None,
    size: Annotated[Literal["64", "128"] | None, Option(help="Of the silhouettes.", show_default="64")] = None,
    target: Annotated[str | None, Option(metavar="SECONDS:X1,Y1,X2,Y2", help="A box around the person meant.")] = None,
    start: Annotated[float | None, Option(help="Seconds.")] = None,
    end: Annotated[float | None, Option(help="Seconds.")] = None,
    source_fps: Annotated[float | None, Option(min=1, max=1000, help="The rate of frame folders and pickles.")] = None,
    benchmark: Annotated[bool, Option("--benchmark", help="Keep every frame and refuse nothing.")] = False,
    silhouettes: Annotated[
        Path | None, Option(exists=True, file_okay=False, help="With --benchmark: a tree of official silhouettes.")
    ] = None,
    alignment: Annotated[Literal["standard", "ccpg"], Option(help="For official masks.")] = "standard",
    ignore: Annotated[list[str] | None, Option(help="Pass over files and folders named like this pattern.")] = None,
    device: Annotated[list[str] | None, Option(help="cuda:N; may be repeated.", show_default="every GPU")] = None,
    workers: Annotated[int | None, Option(min=1, help="For each device.", show_default="one a core, or a GPU")] = None,
    shard: Annotated[str, Option(metavar="I/N", help="This machine's part of the tree.")] = "1/1",
    overwrite: Annotated[bool, Option("--overwrite", help="Extract again what is already there.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Turn recordings of one walker each into sequences. Run it again to resume."""
    if not (parts := re.fullmatch(r"([0-9]{1,6})/([0-9]{1,6})", shard)):
        raise typer.BadParameter("write it as I/N, such as 2/4", param_hint="--shard")

    from gaitway_models.bundle import Bundle
    from gaitway_models.extraction import MODALITIES, Target
    from gaitway_models.extraction.base import extractor_for
    from gaitway_models.extraction.trees import TreeOptions

    inputs = Bundle.open(model).manifest.inputs if model else None
    name = extractor or extractor_for(inputs)
    side = int(size or (inputs.silhouette_size if inputs else 64))
    if inputs:
        inputs.check(MODALITIES[name], name, side)
    options = TreeOptions(
        extractor=name,
        fps=fps or (inputs.fps if inputs and not benchmark else None),
        silhouette_size=side,
        target=Target.parse(target) if target else None,
        start=start,
        end=end,
        source_fps=source_fps,
        benchmark=benchmark,
        silhouettes=silhouettes,
        alignment=alignment,
        ignore=tuple(ignore or ()),
        devices=tuple(device or ()),
        workers=workers,
        shard=(int(parts[1]), int(parts[2])),
        overwrite=overwrite,
    )
    if single := _single_recording(source, options):
        _extract_single(single, out, options, as_json)
    elif target or out.suffix.lower() == ".npz":
        raise typer.BadParameter("a tree needs a folder as --out, and takes no --target")
    else:
        extract_with_report(source, out, options, as_json)


def extract_with_report(tree: Path, out: Path, options: "TreeOptions", as_json: bool = False) -> "TreeReport":
    """With a progress bar, and a summary on standard error. Fails if every recording was refused."""
    from gaitway_models.extraction.trees import extract_tree

    with progress_bar() as bar:
        task = bar.add_task("Extracting", total=None)
        report = extract_tree(tree, out, options, lambda done, total: bar.update(task, completed=done, total=total))
    if as_json:
        print_json(asdict(report))
    else:
        _print_report(report, out)
    if report.refused and not (report.extracted or report.already_there):
        raise GaitwayError("bad_dataset", "Every recording was refused. For a dataset of cut-outs, use --benchmark.")
    return report


def _single_recording(path: Path, options: "TreeOptions") -> "Source | None":
    from gaitway_models.extraction.sources import Source, find_sources

    if not path.is_dir():
        return Source.of_file(path)
    return next((source for source in find_sources(path, options.ignore) if not source.name), None)


def _extract_single(source: "Source", out: Path, options: "TreeOptions", as_json: bool) -> None:
    from gaitway_models.dataset import written_whole
    from gaitway_models.extraction import load_extractor
    from gaitway_models.extraction.trees import extract_source

    if out.suffix.lower() != ".npz":
        out = out / f"{source.name or source.path.resolve().name}.npz"
    if out.exists() and out.samefile(source.path):
        raise typer.BadParameter("that file is the recording itself", param_hint="--out")
    with progress_bar() as bar:
        task = bar.add_task("Extracting", total=100)
        extractor = load_extractor(options.extractor, device=options.slots()[0])
        sequence, quality = extract_source(
            extractor, source, options, lambda share: bar.update(task, completed=round(100 * share))
        )
    with written_whole(out) as stream:
        sequence.save(stream)
    if as_json:
        facts = {"frames": len(sequence), "fps": sequence.fps, "extractor": sequence.extractor}
        print_json({"out": out, **facts, "quality": quality and quality.model_dump()})
        return
    stdout.print(f"Wrote {len(sequence)} frames of {', '.join(sequence.arrays)} to {out}.")
    if quality:
        stdout.print(
            f"{quality.gait_cycles:g} gait cycles, {quality.view} view, {quality.height_px} pixels tall; "
            f"{quality.frames_dropped} frames dropped.",
            *quality.warnings,
            sep="\n",
        )
    if sequence.fps is None:
        stderr.print("The sequence has no frame rate; give it with --source-fps.")


def _print_report(report: "TreeReport", out: Path) -> None:
    for refusal in report.refused[:SHOWN_REFUSALS]:
        stderr.print(f"{refusal.path}: {refusal.code}: {refusal.detail}")
    codes = ", ".join(f"{count} {code}" for code, count in Counter(r.code for r in report.refused).most_common())
    lines = {
        f"Extracted {report.extracted} recording(s) to {out}.": True,
        f"Kept {report.already_there} that were already there; --overwrite replaces them.": report.already_there,
        f"Refused {len(report.refused)}: {codes}. --json lists each.": report.refused,
        f"{report.without_rate} have no frame rate; give it with --source-fps.": report.without_rate,
        f"{report.outside_layout} lie outside <subject>/<condition>/<view>, which training and evaluation read.": (
            report.outside_layout
        ),
    }
    stderr.print("\n".join(line for line, applies in lines.items() if applies))
