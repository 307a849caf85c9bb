"""Waiting for a job."""

import math
import time
from collections.abc import Callable
from typing import Generic

from gaitway.api.schemas import Job, Receipt
from gaitway.client.connection import Answer, Connection, segment
from gaitway.client.errors import NotFoundError, WaitTimeout, error_for

# The service answers the moment a job ends, so these only set how often a waiting client hears from it.
QUIET_POLL_SECONDS = 20.0
PROGRESS_POLL_SECONDS = 0.5


class Pending(Generic[Answer]):
    """A job that the service has accepted. `job` is its last known state."""

    def __init__(self, connection: Connection, study_path: str, job: Job, result: type[Answer]) -> None:
        self.job = job
        self._connection = connection
        self._path = f"{study_path}/jobs/{segment(job.id)}"
        self._result = result

    def __repr__(self) -> str:
        return f"<Pending {self.job.kind} {self.id}: {self.job.status}>"

    @property
    def id(self) -> str:
        return self.job.id

    def wait(self, timeout: float | None = None, progress: Callable[[Job], None] | None = None) -> Answer:
        """The result, or the job's error as an exception. After `WaitTimeout` the job goes on."""
        deadline = time.monotonic() + (math.inf if timeout is None else timeout)
        poll = PROGRESS_POLL_SECONDS if progress else QUIET_POLL_SECONDS
        overdue = False
        while self.job.status in ("queued", "running"):
            if overdue:
                detail = f"Job {self.id} is still {self.job.status} after {timeout:g} s. Wait again, or cancel it."
                raise WaitTimeout("wait_timeout", detail, {"job": self.id})
            if progress:
                progress(self.job)
            self.job = self._connection.call(
                Job, "GET", self._path, wait=max(0, min(poll, deadline - time.monotonic()))
            )
            overdue = time.monotonic() >= deadline
        if error := self.job.error:
            raise error_for(error.code, error.detail, error.context)
        if self.job.result is None:
            raise NotFoundError("result_expired", f"The result of job {self.id} is no longer kept.")
        return self._result.model_validate(self.job.result)

    def cancel(self) -> Job:
        self.job = self._connection.call(Job, "DELETE", self._path)
        return self.job


def erase(connection: Connection, study_path: str, path: str) -> Receipt:
    """Returns once the bytes are gone, however long that takes."""
    response = connection.send("DELETE", path)
    if response.status_code == 202:
        return Pending(connection, study_path, connection.parse(Job, response), Receipt).wait()
    return connection.parse(Receipt, response)
