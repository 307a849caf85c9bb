"""`gaitway worker`."""

import signal
import sys

import typer

from gaitway.cli.serve import Data
from gaitway_models.errors import GaitwayError

app = typer.Typer()


@app.command()
def worker(data: Data = None) -> None:
    """Run jobs for a service on the stack's parts. `gaitway serve` alone has its own workers."""
    from prometheus_client import start_http_server

    from gaitway.running import running, start_logging
    from gaitway.settings import load_settings

    settings = load_settings(data=data)
    if not (settings.qdrant_url and settings.database_url):
        raise GaitwayError(
            "bad_setting",
            "A worker of its own needs GAITWAY_DATABASE_URL and GAITWAY_QDRANT_URL, since the embedded gallery "
            "admits one process. To extract more videos at once there, set GAITWAY_VIDEO_WORKERS for gaitway serve.",
        )
    start_logging(settings)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    with running(settings) as service:
        if settings.metrics_port is not None:
            server, _ = start_http_server(settings.metrics_port, settings.host, service.metrics.registry)
            typer.echo(f"Metrics on {settings.host}:{server.server_port}")
        typer.echo("Working")
        while True:
            signal.pause()
