"""`gaitway restore`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from gaitway.cli.output import JsonFlag, print_json
from gaitway.cli.serve import Data

app = typer.Typer()


@app.command()
def restore(
    folder: Annotated[Path, typer.Argument(exists=True, file_okay=False, help="What gaitway backup made.")],
    data: Data = None,
    ledger: Annotated[
        Path | None, Option(exists=True, file_okay=False, help="The ledger's folder, if this service has not got it.")
    ] = None,
    no_ledger: Annotated[bool, Option("--no-ledger", help="No ledger exists: later withdrawals are undone.")] = False,
    replace: Annotated[bool, Option("--replace", help="Discard all that the service holds now.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Put a backup into a stopped service, and repeat the erasures and revocations that came after it."""
    from gaitway.running import opened
    from gaitway.settings import load_settings
    from gaitway.storage import backup

    with opened(load_settings(data=data)) as service:
        restored = backup.restore(service, folder, ledger, no_ledger, replace)
    if as_json:
        print_json(restored.model_dump(mode="json"))
        return
    typer.echo(
        f"Restored {restored.enrollments:,} enrolments of {restored.participants:,} participants, as of "
        f"{restored.made_at:%Y-%m-%d %H:%M} UTC. Replayed from the ledger: {restored.replayed:,}."
    )
