"""Waiting for jobs to end: at once for this process's, by one shared poll for other processes'."""

import asyncio
import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from sqlalchemy import exc, select

from gaitway.storage.layout import UNFINISHED
from gaitway.storage.records import Records
from gaitway.storage.tables import JobRow


class JobWatch:
    def __init__(self, records: Records, poll_seconds: float) -> None:
        self._records, self._poll_seconds = records, poll_seconds
        self._lock = threading.Lock()
        self._waiters: dict[Callable[[], object], str] = {}
        self._recent: deque[str] = deque(maxlen=64)  # A quick job can end before its sender starts to wait.
        self._closed = threading.Event()
        self._poller: threading.Thread | None = None

    def ended(self, job_id: str) -> None:
        with self._lock:
            self._recent.append(job_id)
            for wake, awaited in self._waiters.items():
                if awaited == job_id:
                    wake()

    async def wait(self, job_id: str, seconds: float) -> None:
        """Holds no thread."""
        ended, loop = asyncio.Event(), asyncio.get_running_loop()
        with self._waiting(job_id, lambda: loop.call_soon_threadsafe(ended.set)), suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await ended.wait()

    def close(self) -> None:
        """Lets everyone go, to answer with the job as it stands."""
        self._closed.set()
        with self._lock:
            for wake in self._waiters:
                wake()

    @contextmanager
    def _waiting(self, job_id: str, wake: Callable[[], object]) -> Iterator[None]:
        with self._lock:
            self._waiters[wake] = job_id
            if job_id in self._recent or self._closed.is_set():
                wake()
            if self._poller is None:
                self._poller = threading.Thread(target=self._poll, name="job-watch", daemon=True)
                self._poller.start()
        try:
            yield
        finally:
            with self._lock:
                del self._waiters[wake]

    def _poll(self) -> None:
        while not self._closed.wait(self._poll_seconds):
            with self._lock:
                awaited = list(self._waiters.values())
            if awaited:
                query = select(JobRow.id).where(JobRow.id.in_(awaited), JobRow.status.not_in(UNFINISHED))
                with suppress(exc.SQLAlchemyError), self._records.read() as session:
                    for job_id in session.scalars(query).all():
                        self.ended(job_id)
