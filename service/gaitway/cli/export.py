"""`gaitway export`."""

from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Argument, Option

from gaitway.cli.display import say
from gaitway.cli.output import JsonFlag, print_json
from gaitway.cli.remote import Participants, Replace, StudyName, Tags, Visits, finish, open_study, require_new
from gaitway_models.errors import GaitwayError

app = typer.Typer()


@app.command()
def export(
    kind: Annotated[
        Literal["sequences", "descriptors", "distances", "participant"],
        Argument(
            help="A dataset (.zip), descriptors (.npz), a distance matrix (.csv), or all about one person (.zip)."
        ),
    ],
    out: Annotated[Path, Option(dir_okay=False, help="The file to write.")],
    purpose: Annotated[
        Literal["training", "analysis"] | None,
        Option(help="Training takes only people with the train scope, and is the default for sequences."),
    ] = None,
    participants: Participants = None,
    tags: Tags = None,
    visits: Visits = None,
    replace: Replace = False,
    study_name: StudyName = None,
    as_json: JsonFlag = False,
) -> None:
    """Take data out of a study. For stewards. Erasure cannot reach the copy, so its receipt will name you."""
    if kind == "participant" and (len(participants or ()) != 1 or tags or visits or purpose):
        raise GaitwayError("invalid_request", "Give one --participant, and no --tag, --visit or --purpose.")
    require_new(out, replace)
    study = open_study(study_name)
    result = finish(study.submit_export(kind, purpose=purpose, participants=participants, tags=tags, visits=visits))
    study.download(result.file, out)
    if as_json:
        print_json(result.model_dump(mode="json") | {"path": out})
        return
    people = "1 person" if result.participants == 1 else f"{result.participants:,} people"
    say(f"Saved {out}: {result.enrollments:,} enrolments of {people}, {result.bytes:,} bytes.")
    if result.without_train_scope:
        say(f"{result.without_train_scope:,} people were left out, since their consent lacks the train scope.")
