"""`gaitway study`."""

from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from gaitway.cli.display import print_rows, say, show, show_list, show_receipt
from gaitway.cli.output import JsonFlag
from gaitway.cli.remote import (
    DAY,
    DifferentPeople,
    NoWait,
    Participants,
    Report,
    StudyName,
    Tags,
    Visits,
    Yes,
    confirm,
    connect,
    finish,
    open_study,
)
from gaitway_models.errors import GaitwayError

if TYPE_CHECKING:
    from gaitway.api.schemas import Study
    from gaitway.client.study import Selection

app = typer.Typer(help="Create, change, evaluate and erase studies.", no_args_is_help=True)

TERMS = "research only, on people who consent"
HISTOGRAM_ROWS = 16


@app.command()
def create(
    name: Annotated[str, Argument(help="Letters, digits, '.', '_' and '-'.")],
    purpose: Annotated[str, Option(help="What the recordings are for.")],
    approval: Annotated[str, Option(help="The ethics approval's reference.")],
    ends_on: Annotated[str, Option(metavar=DAY, help="The study's last day.")],
    accept_terms: Annotated[bool, Option("--accept-terms", help=f"The terms: {TERMS}.")] = False,
    model: Annotated[str | None, Option(help="A bundle's id or name, from `gaitway study models`.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """Create a study. For admins."""
    if not accept_terms:
        raise GaitwayError("invalid_request", f"Gaitway is for {TERMS}. Confirm that with --accept-terms.")
    study = connect().create_study(
        name, purpose=purpose, approval=approval, ends_on=ends_on, accept_terms=True, model=model
    )
    _show(study.info(), as_json)


@app.command("list")
def list_studies(as_json: JsonFlag = False) -> None:
    """List the studies that this key may see."""
    fields = ("name", "participants", "enrollments", "ends_on", "ended", "model")
    show_list(connect().studies(), fields, as_json, "There is no study yet.")


@app.command("show")
def show_study(name: Annotated[str | None, Argument(envvar="GAITWAY_STUDY")] = None, as_json: JsonFlag = False) -> None:
    """Show a study."""
    _show(open_study(name).info(), as_json)


@app.command()
def update(
    name: str,
    purpose: str | None = None,
    approval: str | None = None,
    ends_on: Annotated[str | None, Option(metavar=DAY)] = None,
    model: Annotated[str | None, Option(help="Encode the gallery with this bundle, then switch to it.")] = None,
    no_wait: NoWait = False,
    as_json: JsonFlag = False,
) -> None:
    """Change a study, or move it to another model. For admins."""
    from gaitway.api.schemas import SwitchResult

    if all(change is None for change in (purpose, approval, ends_on, model)):
        raise GaitwayError("invalid_request", "Say what to change: --purpose, --approval, --ends-on or --model.")
    study = open_study(name)
    info = study.update(purpose=purpose, approval=approval, ends_on=ends_on, model=model)
    if model and info.job and not no_wait:
        finish(study.pending(info.job, SwitchResult))
        info = study.info()
    _show(info, as_json)


@app.command()
def delete(name: str, yes: Yes = False, as_json: JsonFlag = False) -> None:
    """Erase a study with everybody in it, and print the receipt. For admins."""
    study = open_study(name)
    info = study.info()
    confirm(f"Erase {name}, with {info.participants:,} participants and {info.enrollments:,} enrolments?", yes)
    show_receipt(study.delete(), as_json)


@app.command()
def models(as_json: JsonFlag = False) -> None:
    """List the bundles that a study may use."""
    fields = ("id", "name", "network", "default", "takes_video")
    show_list(connect().models(), fields, as_json, "There is no model.")


@app.command()
def evaluate(
    study_name: StudyName = None,
    participants: Participants = None,
    tags: Tags = None,
    visits: Visits = None,
    gallery_visit: Annotated[list[str] | None, Option(help="The gallery is this visit. Repeatable.")] = None,
    gallery_tag: Annotated[list[str] | None, Option(help="The gallery has this tag. Repeatable.")] = None,
    probe_visit: Annotated[list[str] | None, Option(help="The probes are this visit. Repeatable.")] = None,
    probe_tag: Annotated[list[str] | None, Option(help="The probes have this tag. Repeatable.")] = None,
    different_people: DifferentPeople = False,
    report: Report = None,
    as_json: JsonFlag = False,
) -> None:
    """Measure the model on the study's own enrolments: by default, each against the other visits."""
    from gaitway.cli.evaluate import print_summary

    study = open_study(study_name)
    result = finish(
        study.submit_evaluate(
            participants=participants,
            tags=tags,
            visits=visits,
            gallery=_side(gallery_visit, gallery_tag),
            probes=_side(probe_visit, probe_tag),
            different_people=different_people,
        )
    )
    if as_json:
        show(result, as_json)
    else:
        print_summary(result)
    if report:
        say(f"The report is in {study.download(result.report, report)}.", err=True)


@app.command()
def distances(study_name: StudyName = None, as_json: JsonFlag = False) -> None:
    """Count how far walks lie from the same person's and from other people's."""
    profile = open_study(study_name).distances()
    if as_json:
        show(profile, as_json)
        return
    if not profile.edges:
        say("The study needs at least two enrolments for this.")
        return
    bins = len(profile.edges) - 1
    step = -(-bins // HISTOGRAM_ROWS)
    counts = profile.same_visit, profile.same_person, profile.different_person
    rows = [
        (
            f"{profile.edges[first]:.4f} to {profile.edges[min(first + step, bins)]:.4f}",
            *(sum(it[first : first + step]) for it in counts),
        )
        for first in range(0, bins, step)
    ]
    print_rows([("DISTANCE", "SAME VISIT", "SAME PERSON", "OTHER PEOPLE"), *rows])
    say(f"The threshold is {profile.current.threshold:.4f}." if profile.current else "The study is uncalibrated.")


@app.command()
def reextract(
    study_name: StudyName = None,
    model: Annotated[str | None, Option(help="Move to this bundle in the same step.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """After a change of extractor, extract the retained videos again and list who must be filmed anew."""
    show(finish(open_study(study_name).submit_reextract(model=model)), as_json)


def _side(visits: list[str] | None, tags: list[str] | None) -> "Selection | None":
    return {"visits": visits, "tags": tags} if visits or tags else None


def _show(study: "Study", as_json: bool) -> None:
    show(study, as_json, omit=("calibration",))
