"""`gaitway data`: make datasets."""

from collections import defaultdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from gaitway.cli.output import JsonFlag, print_json, print_table, progress_bar, stdout
from gaitway.cli.simulate import simulate
from gaitway_models.errors import GaitwayError

if TYPE_CHECKING:
    from gaitway_models.formats.opengait import Skip

app = typer.Typer(help="Make a dataset from other software's files, or from simulated walkers.", no_args_is_help=True)
app.command()(simulate)

SHOWN_REASONS = 20


@app.command("import")
def import_(
    trees: Annotated[
        list[Path], typer.Argument(help="Trees of <subject>/<condition>/<view>/ folders. Several are joined by name.")
    ],
    out: Annotated[Path, typer.Option(help="The dataset to write or add to.")],
    size: Annotated[Literal["64", "128"], typer.Option(help="The size to which raw masks are aligned.")] = "64",
    alignment: Annotated[Literal["standard", "ccpg"], typer.Option(help="Whose alignment to copy.")] = "standard",
    fps: Annotated[float | None, typer.Option(min=1, max=1000, help="The frame rate of the files.")] = None,
    pose_source: Annotated[str | None, typer.Option(help="The extractor that the pose is from.")] = None,
    ignore: Annotated[list[str] | None, typer.Option(help="Do not open files named like this pattern.")] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace sequences that are already there.")] = False,
    workers: Annotated[int | None, typer.Option(min=1, help="Processes.", show_default="one for each core")] = None,
    as_json: JsonFlag = False,
) -> None:
    """Import OpenGait's pickles, mask images, Gait3D's SMPL files and MHRGait's MHR files. No file's code is run."""
    from gaitway_models.formats.importing import ImportOptions, import_trees

    options = ImportOptions(int(size), alignment, fps, pose_source, tuple(ignore or ()), overwrite)
    with progress_bar() as bar:
        task = bar.add_task("Importing", total=None)
        report = import_trees(trees, out, options, workers, lambda n, total: bar.update(task, completed=n, total=total))
    skips = {"sequences": report.skipped_sequences, "files": report.skipped_files}
    if as_json:
        listed = {f"skipped_{kind}": [vars(skip) for skip in skipped] for kind, skipped in skips.items()}
        print_json({"imported": report.imported, "already_there": report.already_there, **listed})
    else:
        for modalities, count in report.imported.most_common():
            stdout.print(f"Imported {count} sequence(s) with {modalities}.")
        if report.already_there:
            stdout.print(f"Kept {report.already_there} that were already there; --overwrite replaces them.")
        for kind, skipped in skips.items():
            _print_reasons(kind, skipped)
    if not (report.imported or report.already_there):
        raise GaitwayError("bad_dataset", "Nothing could be imported. The reasons are listed above.")


def _print_reasons(kind: str, skipped: "list[Skip]") -> None:
    by_reason = defaultdict(list)
    for skip in skipped:
        by_reason[skip.reason].append(skip.path)
    rows = sorted(((len(paths), reason, paths[0]) for reason, paths in by_reason.items()), key=lambda row: -row[0])
    if rows:
        title = f"Skipped {len(skipped)} {kind} (--json lists each)"
        print_table(("Count", "Why", "For example"), rows[:SHOWN_REASONS], title)
