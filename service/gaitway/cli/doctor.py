"""`gaitway doctor`: whether this machine and these settings can do the work, and what to do if not."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from gaitway.cli.output import JsonFlag, print_json, stdout

app = typer.Typer()
STYLES = {"ok": "green", "failed": "bold red", "skipped": "yellow"}


@app.command()
def doctor(
    data: Annotated[Path | None, Option(help="The data folder; by default GAITWAY_DATA.")] = None,
    model: Annotated[Path | None, Option(help="A bundle; by default that of new studies.")] = None,
    clip: Annotated[
        Path | None, Option(exists=True, dir_okay=False, help="A video of one walker, in place of a simulated one.")
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Check each part, the GPU and the weights, and run a clip. Safe beside a running service."""
    from gaitway.doctor import examine
    from gaitway.settings import load_settings

    findings = []
    for finding in examine(load_settings(data=data, model=model), clip):
        findings.append(finding)
        if not as_json:
            stdout.print(f"{finding.status:8}", style=STYLES[finding.status], end="")
            stdout.print(f"{finding.check:10}{finding.detail}")
    healthy = all(finding.status == "ok" for finding in findings)
    if as_json:
        print_json({"ok": healthy, "checks": [asdict(finding) for finding in findings]})
    raise typer.Exit(0 if healthy else 1)
