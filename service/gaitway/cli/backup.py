"""`gaitway backup`."""

from pathlib import Path
from typing import Annotated

import typer

from gaitway.cli.output import JsonFlag, print_json
from gaitway.cli.serve import Data

app = typer.Typer()


@app.command()
def backup(
    folder: Annotated[Path, typer.Argument(file_okay=False, help="A new folder for the copy.")],
    data: Data = None,
    as_json: JsonFlag = False,
) -> None:
    """Make a consistent copy of the service, which may be running. Run it with the service's own settings."""
    from gaitway.running import opened
    from gaitway.settings import load_settings
    from gaitway.storage.backup import back_up

    with opened(load_settings(data=data), existing=True) as service:
        service.prepare_records()
        summary = back_up(service, folder.resolve())
    if as_json:
        print_json(summary.model_dump(mode="json"))
        return
    typer.echo(f"Saved {summary.enrollments:,} enrolments of {summary.participants:,} participants in {folder}.")
    typer.echo("A restore also needs the ledger as it is by then. Keep that on another disk (GAITWAY_LEDGER).")
