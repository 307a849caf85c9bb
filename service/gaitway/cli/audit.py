"""`gaitway audit`."""

from itertools import islice
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from gaitway.cli.display import say, show, show_list
from gaitway.cli.output import JsonFlag, print_json
from gaitway.cli.remote import Replace, StudyName, require_new, study_or_service

app = typer.Typer(help="Read, check and export the audit trail. For stewards.", no_args_is_help=True)

Everything = Annotated[bool, Option("--all", help="The whole service's trail, with deleted studies. For admins.")]


@app.command("list")
def list_entries(
    participant: str | None = None,
    action: str | None = None,
    limit: Annotated[int, Option(min=0, help="0 lists all.")] = 50,
    study_name: StudyName = None,
    everything: Everything = False,
    as_json: JsonFlag = False,
) -> None:
    """List the newest entries."""
    trail = study_or_service(study_name, everything)
    entries = islice(trail.audit(participant=participant, action=action, newest_first=True), limit or None)
    show_list(entries, ("seq", "at", "study", "holder", "action", "outcome", "participants"), as_json, "No entry.")


@app.command()
def head(study_name: StudyName = None, everything: Everything = False, as_json: JsonFlag = False) -> None:
    """Print the trail's last link. Keep it outside the service, for `verify --head`."""
    last = study_or_service(study_name, everything).audit_head()
    if as_json:
        show(last, as_json)
    else:
        say(last.head)


@app.command()
def verify(
    head: Annotated[str | None, Option(metavar="SEQ:HASH", help="An earlier head, to notice a cut tail.")] = None,
    study_name: StudyName = None,
    everything: Everything = False,
    as_json: JsonFlag = False,
) -> None:
    """Check that no entry was edited, removed or reordered. Exits with 1 if one was."""
    verdict = study_or_service(study_name, everything).verify_audit(head)
    if as_json:
        show(verdict, as_json)
    elif verdict.ok:
        say(f"The trail is intact: {verdict.entries:,} entries, up to {verdict.head}")
        if not head:
            say("Without --head, entries cut from the end go unnoticed.")
    else:
        where = "" if verdict.broken_at is None else f" at entry {verdict.broken_at}"
        say(f"The trail is BROKEN{where}. {verdict.problem}")
        if head:
            say("Restoring a backup that is older than that head has this effect too: it loses the later entries.")
    if not verdict.ok:
        raise typer.Exit(1)


@app.command()
def export(
    out: Annotated[Path, Option(dir_okay=False, help="The CSV file to write.")],
    replace: Replace = False,
    study_name: StudyName = None,
    everything: Everything = False,
    as_json: JsonFlag = False,
) -> None:
    """Save the trail as CSV."""
    require_new(out, replace)
    study_or_service(study_name, everything).export_audit(out)
    if as_json:
        print_json({"path": out})
    else:
        say(f"Saved {out}.")
