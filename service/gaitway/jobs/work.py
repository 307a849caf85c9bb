"""One try at a job, as its function sees it."""

import shutil
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import IO, Any

from pydantic import BaseModel
from sqlalchemy.orm import Session

from gaitway.access import chain
from gaitway.access.guard import recheck
from gaitway.jobs import queue
from gaitway.jobs.extracting import ExtractorProcess
from gaitway.jobs.kinds import KINDS
from gaitway.service import Service
from gaitway.storage.blobs import FolderStore
from gaitway.storage.layout import reports_prefix
from gaitway.storage.tables import JobRow, KeyRow, StudyRow


class Superseded(Exception):
    """The job was cancelled, or its lease went to another worker, or this process is stopping."""


@dataclass
class Step:
    """A write transaction in which this worker still holds the job, and its sender still has access."""

    session: Session
    job: JobRow
    study: StudyRow
    key: KeyRow | None
    result: dict[str, Any] | None = None
    detail: dict[str, Any] = field(default_factory=dict)  # For the audit entry.

    def include(self, participant_ids: Iterable[str]) -> None:
        """From now on, erasing one of these people reaches this job."""
        self.job.subjects = " ".join(dict.fromkeys([*self.job.subjects.split(), *participant_ids]))


class Work:
    def __init__(self, service: Service, job: JobRow, extractor: ExtractorProcess, make_way: Callable[..., bool]):
        self.service, self.job, self.extractor = service, job, extractor
        self.make_way = make_way  # Runs another of the lane's jobs, if one waits. For jobs that take hours.
        self.params = {name: value for name, value in (job.params or {}).items() if name != "waiting_since"}
        self.share_done = 0.0
        self.timings: dict[str, float] = {}
        self.stop = threading.Event()
        self.cleanup = ExitStack()

    def progress(self, share: float) -> None:
        """Cheap; call it often, since it is also where a cancelled job stops."""
        self.share_done = max(self.share_done, min(share, 0.99))
        if self.stop.is_set():
            raise Superseded

    def stage(self, name: str) -> AbstractContextManager[None]:
        return self.service.metrics.stage(name, self.timings)

    @cached_property
    def scratch(self) -> Path:
        """A folder in the data folder, which goes when the job ends."""
        folder = self.service.scratch / f"job-{self.job.id}-{self.job.lease}"
        folder.mkdir()
        self.cleanup.callback(shutil.rmtree, folder, ignore_errors=True)
        return folder

    @contextmanager
    def gallery_lock(self) -> Iterator[None]:
        """An erasure can hold it for long, so this thread answers searches while it waits."""
        while True:
            with self.service.locks.gallery(self.job.study_id, wait=False) as free:
                if free:
                    yield
                    return
            self.progress(0)
            if not self.make_way(urgent_only=True):
                self.stop.wait(0.02)

    def file(self, key: str) -> AbstractContextManager[Path]:
        """A stored file to read. A copy of a remote one lies in `scratch`."""
        blobs = self.service.blobs
        return blobs.as_file(key, self.service.scratch if isinstance(blobs, FolderStore) else self.scratch)

    def upload(self) -> AbstractContextManager[Path | IO[bytes]]:
        return self.file(self.job.upload_key or "")

    def access(self, session: Session) -> tuple[KeyRow | None, StudyRow]:
        """The sender and the study as they are now; raises if the sender has lost access since."""
        job = self.job
        if job.key_id and not KINDS[job.kind].persistent:
            return recheck(session, job.key_id, job.study_id)
        return session.get(KeyRow, job.key_id) if job.key_id else None, session.get_one(StudyRow, job.study_id)

    @contextmanager
    def step(self) -> Iterator[Step]:
        with self.service.records.write() as session:
            job = session.get(JobRow, self.job.id)
            if job is None or job.lease != self.job.lease or job.status != "running":
                raise Superseded
            key, study = self.access(session)
            yield Step(session, job, study, key)

    @contextmanager
    def finishing(self) -> Iterator[Step]:
        """Set `result` in the block. The job's effect, its end and its audit entry commit together, and so once."""
        self.cleanup.close()
        vars(self).pop("scratch", None)
        with self.step() as step:
            yield step
            job, step.job.lease = step.job, None
            queue.end(self.service, step.session, job, step.result or {})
            subjects = job.subjects.split()
            chain.append(
                step.session, f"{job.kind}.run", step.study, step.key, subjects=subjects, job=job.id, **step.detail
            )

    def finish(
        self,
        result: BaseModel,
        file: Path | None = None,
        media_type: str = "application/octet-stream",
        also: Callable[[Step], None] | None = None,
    ) -> None:
        """End with a result and a file, which is served under its name. `also` joins the last transaction."""
        key = f"{reports_prefix(self.job.study_id)}{self.job.id}.{self.job.lease}"
        with (
            file.open("rb") if file else nullcontext() as stream,
            queue.storing(self.service, key, stream),
            self.finishing() as step,
        ):
            step.result = result.model_dump(mode="json")
            if file:
                step.job.file_key, step.job.file = key, {"name": file.name, "media_type": media_type}
            if also:
                also(step)
