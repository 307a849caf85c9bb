"""Telling idle workers that there is a job. The jobs table is the truth: a lost message costs only a short delay."""

import threading
from collections import defaultdict
from typing import Literal, Protocol

# Each lane has its own worker threads, so that a search with a sequence file never waits behind a video.
Lane = Literal["video", "sequence", "study", "erasure"]


class Waker(Protocol):
    """Safe across threads. Only `check` raises: without its server, `notify` does nothing and `wait` sleeps."""

    def notify(self, lane: Lane, job_id: str) -> None:
        """Called after the job's record is committed."""

    def wait(self, lane: Lane, timeout: float) -> str | None:
        """Block until there is a message, new or left by a dead worker, and return a token for `done`.

        Whatever comes back, the worker then claims the fairest job of the lane from the table, under a lease.
        """

    def done(self, lane: Lane, token: str) -> None:
        """The worker has finished what it did after this message."""

    def check(self) -> None: ...

    def close(self) -> None: ...


class LocalWaker:
    """Wakes this process's workers at once. Other processes find the job when they next look at the table."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._waiting: defaultdict[Lane, list[str]] = defaultdict(list)
        self._closed = False

    def notify(self, lane: Lane, job_id: str) -> None:
        with self._changed:
            self._waiting[lane] = [*self._waiting[lane][-63:], job_id]
            self._changed.notify_all()

    def wait(self, lane: Lane, timeout: float) -> str | None:
        with self._changed:
            self._changed.wait_for(lambda: self._waiting[lane] or self._closed, timeout)
            return self._waiting[lane].pop(0) if self._waiting[lane] else None

    def done(self, lane: Lane, token: str) -> None:
        pass

    def check(self) -> None:
        pass

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify_all()
