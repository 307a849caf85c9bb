"""`gaitway search`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from gaitway.cli.display import show_search
from gaitway.cli.output import JsonFlag
from gaitway.cli.remote import End, NoWait, Start, StudyName, Tags, Target, conclude, open_study, uploading
from gaitway_models.errors import GaitwayError

app = typer.Typer()

ProbeClip = Annotated[Path | None, Argument(exists=True, dir_okay=False, help="A video or a sequence file.")]
ProbeConsent = Annotated[str | None, Option(help="The consent reference under which the clip was recorded.")]
ProbeEnrollment = Annotated[str | None, Option(metavar="ID", help="Use this enrolment in place of a clip.")]


def check_probe(clip: Path | None, consent: str | None, enrollment: str | None) -> None:
    """Before a long upload, and in the command line's own words."""
    if (clip is None) == (enrollment is None):
        raise GaitwayError("invalid_request", "Give either a clip with --consent, or --enrollment.")
    if clip and not consent:
        raise GaitwayError("consent_required", "Add --consent with the reference under which this clip was recorded.")


@app.command()
def search(
    clip: ProbeClip = None,
    consent: ProbeConsent = None,
    enrollment: ProbeEnrollment = None,
    top_k: Annotated[int, Option(min=1, help="How many participants to list.")] = 10,
    tags: Tags = None,
    target: Target = None,
    start: Start = None,
    end: End = None,
    no_wait: NoWait = False,
    study_name: StudyName = None,
    as_json: JsonFlag = False,
) -> None:
    """Rank a study's participants by how like a walk is to theirs."""
    check_probe(clip, consent, enrollment)
    study = open_study(study_name)
    with uploading(clip) as stream:
        pending = study.submit_search(
            stream, consent=consent, enrollment=enrollment, top_k=top_k, tags=tags, target=target, start=start, end=end
        )
    conclude(pending, show_search, no_wait, as_json)
