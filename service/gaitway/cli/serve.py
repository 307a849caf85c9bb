"""`gaitway serve`."""

import os
import signal
import sys
import threading
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

if TYPE_CHECKING:
    from gaitway.api.server import Server
    from gaitway.service import Service

app = typer.Typer()

Data = Annotated[Path | None, Option(file_okay=False, help="The data folder.", show_default="gaitway-data")]


@app.command()
def serve(
    data: Data = None,
    host: Annotated[str | None, Option(show_default="127.0.0.1")] = None,
    port: Annotated[int | None, Option(help="0 takes a free one.", show_default="8000")] = None,
    model: Annotated[Path | None, Option(metavar="BUNDLE", help="The bundle of new studies.")] = None,
    demo: Annotated[bool, Option("--demo", help="Fill a study with simulated walkers, in gaitway-demo.")] = False,
    new_admin_key: Annotated[
        bool, Option("--new-admin-key", help="Revoke all admin keys, print a new one and exit. The service may run.")
    ] = False,
) -> None:
    """Run the service: the API, the console and the workers."""
    from gaitway.access.keys import first_admin_key, issue_from_shell
    from gaitway.api.server import Server, listen
    from gaitway.running import opened, running, start_logging
    from gaitway.settings import load_settings

    if demo and not data and not os.environ.get("GAITWAY_DATA"):
        data = Path("gaitway-demo")
    settings = load_settings(data=data, host=host, port=port, model=model)
    if demo and "log_level" not in settings.model_fields_set:  # The requests would bury the ranking.
        settings = settings.model_copy(update={"log_level": "warning"})
    start_logging(settings)
    if new_admin_key:
        with opened(settings, existing=True) as service:
            service.prepare_records()
            typer.echo(issue_from_shell(service, "admin", replace=True).key)
        return
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))  # uvicorn raises it again once it has stopped.
    with listen(settings.host, settings.port) as listener, running(settings) as service:
        _ = service.default_model
        if key := first_admin_key(service):
            typer.echo(f"The admin key, shown this once: {key}")
        Server(service, listener, lambda server: _announce(service, server, demo)).run([listener])


def _announce(service: "Service", server: "Server", demo: bool) -> None:
    if server.grpc_port is not None:
        typer.echo(f"gRPC on {service.settings.host}:{server.grpc_port}")
    typer.echo(f"Serving on {server.url}")
    if demo:
        threading.Thread(target=_run_demo, args=(service, server.url), name="demo", daemon=True).start()


def _run_demo(service: "Service", url: str) -> None:
    from gaitway import clock
    from gaitway.access.keys import issue_from_shell
    from gaitway.demo import run_demo

    run_demo(url, issue_from_shell(service, "demo", clock.today() + timedelta(1)).key)
