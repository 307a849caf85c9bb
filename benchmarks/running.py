"""A `gaitway serve` process on an empty data folder, for the stages that go through the API."""

import os
import secrets
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path

from gaitway.client import Client, StudyClient

LAST_DAY = "2099-12-31"
CONSENT = "benchmark"


@dataclass(frozen=True)
class Running:
    client: Client  # An admin's.
    key: str
    grpc_address: str
    data: Path
    pid: int
    ready_seconds: float


@contextmanager
def running_service(**settings: object) -> Iterator[Running]:
    """`settings` are the GAITWAY_* variables, in lower case and without that prefix."""
    (port, grpc_port), key = _free_ports(2), secrets.token_urlsafe(32)
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile("w+") as log:
        data = Path(folder) / "data"
        settings = {"data": data, "port": port, "grpc_port": grpc_port, "admin_key": key, **settings}
        # An inherited GAITWAY_DATABASE_URL would put the benchmark's studies into real records.
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("GAITWAY_")}
        settings.setdefault("pose_models", os.environ.get("GAITWAY_POSE_MODELS"))
        variables = {f"GAITWAY_{name.upper()}": str(value) for name, value in settings.items() if value is not None}
        started = time.perf_counter()
        command = [sys.executable, "-m", "gaitway", "serve"]
        with subprocess.Popen(command, env=inherited | variables, stdout=log, stderr=log) as process:
            try:
                while not _is_ready(port):
                    if process.poll() is not None or time.perf_counter() > started + 120:
                        log.seek(0)
                        raise RuntimeError(f"The service did not start:\n{log.read()}")
                    time.sleep(0.02)
                ready_seconds = time.perf_counter() - started
                with Client(f"http://127.0.0.1:{port}", key) as client:
                    yield Running(client, key, f"127.0.0.1:{grpc_port}", data, process.pid, ready_seconds)
            finally:
                process.terminate()


def new_study(client: Client, participants: list[str] | None = None) -> StudyClient:
    """All of its participants have the consent reference `CONSENT`."""
    name = f"benchmark-{secrets.token_hex(4)}"
    study = client.create_study(name, purpose="A benchmark", approval="none", ends_on=LAST_DAY, accept_terms=True)
    for pseudonym in participants or ():
        study.add_participant(pseudonym, consent=CONSENT, expires_on=LAST_DAY)
    return study


def _free_ports(count: int) -> list[int]:
    with ExitStack() as held:
        return [held.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


def _is_ready(port: int) -> bool:
    with suppress(OSError):
        connection = HTTPConnection("127.0.0.1", port, timeout=30)
        connection.request("GET", "/readyz", headers={"Connection": "close"})
        with connection.getresponse() as response:
            return response.status == 200
    return False
