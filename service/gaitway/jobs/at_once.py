"""A quick job whose sender is waiting, run inside the request: its upload is never stored, and it commits once.

Nothing is acknowledged before it has succeeded. After any fault it simply goes to the queue like any other job.
"""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import IO, Any

from sqlalchemy.orm import Session

from gaitway.access.guard import Call
from gaitway.jobs.extracting import ExtractorProcess
from gaitway.jobs.work import Step, Work
from gaitway.storage.tables import JobRow, KeyRow, StudyRow

MIN_WAIT_SECONDS = 5


class _WorkAtOnce(Work):
    def __init__(self, call: Call, job: JobRow, upload: IO[bytes] | None, detail: dict[str, Any]) -> None:
        super().__init__(call.service, job, ExtractorProcess(call.service.settings), lambda **_: False)
        self._call, self._upload, self._detail = call, upload, detail
        self._admitted = [(call.key, call.study)]

    def upload(self) -> AbstractContextManager[IO[bytes]]:
        assert self._upload
        return nullcontext(self._upload)

    def access(self, session: Session) -> tuple[KeyRow | None, StudyRow]:
        """The first look is the admission's. The commit checks again."""
        return self._admitted.pop() if self._admitted else super().access(session)

    @contextmanager
    def step(self) -> Iterator[Step]:
        with self._call.write() as session:
            self._call.audit(session, self.job.subjects.split(), **self._detail)
            yield Step(session, self.job, self._call.study, self._call.key)
            session.add(self.job)


def run_at_once(
    call: Call, run: Callable[[Work], None], job: JobRow, upload: IO[bytes] | None, detail: dict[str, Any]
) -> JobRow | None:
    """None if the job must be queued. `detail` is for the request's audit entry."""
    slots = call.service.at_once
    if call.wait < MIN_WAIT_SECONDS or not slots.acquire(blocking=False):
        return None
    try:
        run(_WorkAtOnce(call, job, upload, detail))
    except Exception:
        return None
    finally:
        slots.release()
    return job
