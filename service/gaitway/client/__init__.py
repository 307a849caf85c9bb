"""The Python client of the REST API."""

from gaitway.client.errors import (
    AccessError,
    BusyError,
    ClipError,
    ConflictError,
    ConsentError,
    JobError,
    NotFoundError,
    RequestError,
    UnavailableError,
    WaitTimeout,
)
from gaitway.client.jobs import Pending
from gaitway.client.service import Client
from gaitway.client.study import StudyClient
from gaitway_models.errors import GaitwayError

__all__ = [
    "AccessError",
    "BusyError",
    "Client",
    "ClipError",
    "ConflictError",
    "ConsentError",
    "GaitwayError",
    "JobError",
    "NotFoundError",
    "Pending",
    "RequestError",
    "StudyClient",
    "UnavailableError",
    "WaitTimeout",
]
