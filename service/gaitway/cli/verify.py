"""`gaitway verify`."""

from typing import Annotated

import typer
from typer import Option

from gaitway.cli.display import show_verification
from gaitway.cli.output import JsonFlag
from gaitway.cli.remote import End, NoWait, Start, StudyName, Tags, Target, conclude, open_study, uploading
from gaitway.cli.search import ProbeClip, ProbeConsent, ProbeEnrollment, check_probe

app = typer.Typer()


@app.command()
def verify(
    participant: Annotated[str, Option(help="The pseudonym to compare with.")],
    clip: ProbeClip = None,
    consent: ProbeConsent = None,
    enrollment: ProbeEnrollment = None,
    tags: Tags = None,
    target: Target = None,
    start: Start = None,
    end: End = None,
    no_wait: NoWait = False,
    study_name: StudyName = None,
    as_json: JsonFlag = False,
) -> None:
    """Compare a walk with one participant's enrolments."""
    check_probe(clip, consent, enrollment)
    study = open_study(study_name)
    with uploading(clip) as stream:
        pending = study.submit_verify(
            participant, stream, consent=consent, enrollment=enrollment, tags=tags, target=target, start=start, end=end
        )
    conclude(pending, show_verification, no_wait, as_json)
