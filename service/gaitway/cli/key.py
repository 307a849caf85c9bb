"""`gaitway key`."""

from typing import Annotated, Literal

import typer
from typer import Argument, Option

from gaitway.cli.display import say, show, show_list
from gaitway.cli.output import JsonFlag
from gaitway.cli.remote import DAY, StudyName, connect, study_or_service

app = typer.Typer(help="Give out, list and revoke keys.", no_args_is_help=True)

Admin = Annotated[bool, Option("--admin", help="The admins' keys, which belong to no study.")]


@app.command()
def create(
    holder: Annotated[str, Argument(help="Who will use it, as the audit trail will name them.")],
    expires_on: Annotated[str, Option(metavar=DAY, help="Its last day.")],
    role: Literal["researcher", "steward", "admin"] = "researcher",
    study_name: StudyName = None,
    as_json: JsonFlag = False,
) -> None:
    """Make a key. Only the key goes to standard output, so a script can capture it."""
    key = study_or_service(study_name, role == "admin").create_key(holder, role=role, expires_on=expires_on)
    if as_json:
        show(key, as_json)
        return
    where = f" of {key.study}" if key.study else ""
    say(f"Key {key.id}: {key.holder}, {key.role}{where} until {key.expires_on}. It is shown this once.", err=True)
    say(key.key)


@app.command("list")
def list_keys(study_name: StudyName = None, admin: Admin = False, as_json: JsonFlag = False) -> None:
    """List a study's keys."""
    fields = ("id", "holder", "role", "expires_on", "revoked")
    show_list(study_or_service(study_name, admin).keys(), fields, as_json, "The study has no keys.")


@app.command("show")
def show_key(as_json: JsonFlag = False) -> None:
    """Show the holder, role and study of GAITWAY_KEY."""
    show(connect().me(), as_json)


@app.command()
def revoke(
    key_id: Annotated[str, Argument(metavar="ID", help="From `gaitway key list`.")],
    study_name: StudyName = None,
    admin: Admin = False,
    as_json: JsonFlag = False,
) -> None:
    """Make a key useless at once."""
    show(study_or_service(study_name, admin).revoke_key(key_id), as_json)
