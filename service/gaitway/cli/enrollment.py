"""`gaitway enrollment`."""

import base64
from typing import Annotated

import typer
from typer import Argument

from gaitway.cli.display import say, show, show_list, show_receipt
from gaitway.cli.output import JsonFlag
from gaitway.cli.remote import StudyName, Yes, confirm, open_study

app = typer.Typer(help="List, look at and erase single enrolments.", no_args_is_help=True)

Id = Annotated[str, Argument(metavar="ID", help="From `gaitway enrollment list`.")]
SIDE = 64


@app.command("list")
def list_enrollments(
    participant: str | None = None,
    visit: str | None = None,
    tag: str | None = None,
    study_name: StudyName = None,
    as_json: JsonFlag = False,
) -> None:
    """List the enrolments."""
    enrollments = open_study(study_name).enrollments(participant=participant, visit=visit, tag=tag)
    show_list(enrollments, ("id", "participant", "visit", "tags", "frames", "created_at"), as_json, "No enrolment.")


@app.command("show")
def show_enrollment(enrollment: Id, study_name: StudyName = None, as_json: JsonFlag = False) -> None:
    """Show an enrolment with its clip's quality."""
    show(open_study(study_name).enrollment(enrollment), as_json)


@app.command()
def preview(enrollment: Id, study_name: StudyName = None, as_json: JsonFlag = False) -> None:
    """Draw three of an enrolment's silhouettes."""
    walk = open_study(study_name).enrollment_preview(enrollment)
    if as_json:
        show(walk, as_json)
    elif walk.silhouettes is None:
        say("This enrolment has no silhouettes.")
    else:
        import numpy as np

        frames = np.unpackbits(np.frombuffer(base64.b64decode(walk.silhouettes), np.uint8)).reshape(-1, SIDE, SIDE)
        picture = np.hstack([frames[len(frames) * step // 3, ::2, 8:-8:2] for step in range(3)])
        # One character holds an upper and a lower pixel.
        say("\n".join("".join(" ▀▄█"[pair] for pair in row) for row in picture[::2] + 2 * picture[1::2]))


@app.command()
def delete(enrollment: Id, yes: Yes = False, study_name: StudyName = None, as_json: JsonFlag = False) -> None:
    """Erase one enrolment, and print the receipt. For stewards."""
    study = open_study(study_name)
    confirm(f"Erase the enrolment {enrollment} from {study.name}?", yes)
    show_receipt(study.delete_enrollment(enrollment), as_json)
