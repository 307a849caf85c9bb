"""Starting a process of the service: what `serve` and `worker` share."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from sqlalchemy import exc

from gaitway import faults
from gaitway.access.replay import replay
from gaitway.jobs.sweep import recover
from gaitway.jobs.worker import Workers
from gaitway.service import Service
from gaitway.settings import Settings
from gaitway_models.errors import GaitwayError


def start_logging(settings: Settings) -> None:
    """Libraries stay at warnings: below that they quote requests and statements."""
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    faults.log.setLevel(settings.log_level.upper())
    logging.getLogger("python_multipart").setLevel(logging.CRITICAL)


@contextmanager
def opened(settings: Settings, existing: bool = False) -> Iterator[Service]:
    """The parts, for a command. With `existing`, a mistyped folder does not become a new service."""
    nothing = GaitwayError("no_data", f"No service has run on {settings.data}. Name its folder with --data.")
    if existing and not settings.database_url and not (settings.data / "records.db").exists():
        raise nothing
    try:
        with Service(settings) as service:
            if existing and service.records.revision() is None:
                raise nothing
            yield service
    except exc.OperationalError as error:
        raise faults.translate(error) from None


@contextmanager
def running(settings: Settings) -> Iterator[Service]:
    """With its records migrated and level with the ledger, and its workers at work."""
    with opened(settings) as service:
        # Opened before any thread can; in an embedded service, the first also keeps a second process out.
        for part in ("galleries", "blobs", "inference", "waker", "rates"):
            getattr(service, part)
        service.prepare_records()
        service.prepare_ledger()
        if service.alone:
            recover(service)
        replay(service)
        with Workers(service):
            yield service
