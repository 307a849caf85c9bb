"""`gaitway participant`."""

from typing import Annotated

import typer
from typer import Option

from gaitway.cli.display import show, show_list, show_receipt
from gaitway.cli.output import JsonFlag
from gaitway.cli.remote import DAY, Scope, Scopes, StudyName, Yes, confirm, open_study

app = typer.Typer(help="Record consent, renew it, and erase those who withdraw. For stewards.", no_args_is_help=True)

REFERENCE = "The signed consent's reference."


@app.command()
def add(
    pseudonym: str,
    consent: Annotated[str, Option(help=REFERENCE)],
    expires_on: Annotated[str, Option(metavar=DAY, help="The consent's last day.")],
    scopes: Scopes = None,
    after_erasure: Annotated[
        bool, Option("--after-erasure", help="The person was erased, and has now consented anew.")
    ] = False,
    study_name: StudyName = None,
    as_json: JsonFlag = False,
) -> None:
    """Add a person who has consented."""
    participant = open_study(study_name).add_participant(
        pseudonym, consent=consent, expires_on=expires_on, scopes=scopes or (), after_erasure=after_erasure
    )
    show(participant, as_json)


@app.command()
def update(
    pseudonym: str,
    consent: Annotated[str | None, Option(help=REFERENCE)] = None,
    expires_on: Annotated[str | None, Option(metavar=DAY)] = None,
    add_scope: Annotated[list[Scope] | None, Option(help="Repeatable.")] = None,
    remove_scope: Annotated[list[Scope] | None, Option(help="Without retain_video, kept videos are erased.")] = None,
    study_name: StudyName = None,
    as_json: JsonFlag = False,
) -> None:
    """Renew or change a consent. What is not given stays."""
    study = open_study(study_name)
    scopes = None
    if add_scope or remove_scope:
        scopes = sorted({*study.participant(pseudonym).consent.scopes, *(add_scope or ())} - {*(remove_scope or ())})
    show(study.update_consent(pseudonym, consent=consent, expires_on=expires_on, scopes=scopes), as_json)


@app.command("list")
def list_participants(
    expires_before: Annotated[str | None, Option(metavar=DAY, help="Only consents that end before this.")] = None,
    study_name: StudyName = None,
    as_json: JsonFlag = False,
) -> None:
    """List the participants with their consents."""
    fields = ("pseudonym", "status", "enrollments", "reference", "expires_on", "scopes", "erase_on")
    show_list(open_study(study_name).participants(expires_before=expires_before), fields, as_json, "Nobody.")


@app.command("show")
def show_participant(pseudonym: str, study_name: StudyName = None, as_json: JsonFlag = False) -> None:
    """Show one participant."""
    show(open_study(study_name).participant(pseudonym), as_json)


@app.command()
def withdraw(pseudonym: str, yes: Yes = False, study_name: StudyName = None, as_json: JsonFlag = False) -> None:
    """Erase everything held about a participant, and print the receipt."""
    study = open_study(study_name)
    if not yes:
        enrollments = study.participant(pseudonym).enrollments
        confirm(f"Erase {pseudonym} from {study.name}, with {enrollments:,} enrolments?", yes)
    show_receipt(study.withdraw(pseudonym), as_json)
