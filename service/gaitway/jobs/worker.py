"""The threads that run jobs, keep their leases and sweep."""

import pkgutil
import threading
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Self

from sqlalchemy import exc, select, update

from gaitway import clock, faults
from gaitway.gallery.base import GalleryLost
from gaitway.jobs import queue
from gaitway.jobs.extracting import ExtractorProcess
from gaitway.jobs.kinds import KINDS
from gaitway.jobs.sweep import Sweep
from gaitway.jobs.waking import Lane
from gaitway.jobs.work import Superseded, Work
from gaitway.service import Service
from gaitway.storage.tables import JobRow
from gaitway_models.errors import GaitwayError

LOOK_SECONDS = 1.0  # How often an idle thread looks at the table without having been woken.
BEAT_SECONDS = 0.25
STOP_SECONDS = 10


class Workers:
    """Every process erases, whichever other lanes it serves."""

    def __init__(self, service: Service) -> None:
        self._service = service
        self._stop = threading.Event()
        self._threads: list[threading.Thread] = []
        self._works: set[Work] = set()
        self._served: defaultdict[Lane, dict[str, float]] = defaultdict(dict)

    def __enter__(self) -> Self:
        settings = self._service.settings
        lanes: dict[Lane, int] = {
            "video": settings.video_workers,
            "sequence": settings.sequence_workers,
            "study": settings.study_workers,
            "erasure": 2,
        }
        for lane, count in lanes.items():
            for _ in range(count):
                self._spawn(lane, self._serve, lane)
        self._spawn("leases", self._keep_leases)
        self._spawn("sweep", Sweep(self._service).repeat, self._stop)
        return self

    def __exit__(self, *_: object) -> None:
        """Jobs at work go back to the queue."""
        self._stop.set()
        for work in list(self._works):
            work.stop.set()
        self._service.sweep_soon.set()
        self._service.waker.close()
        deadline = time.monotonic() + STOP_SECONDS
        for thread in self._threads:
            thread.join(max(deadline - time.monotonic(), 0))

    def drain(self, lane: Lane) -> None:
        """Run the lane's waiting jobs on this thread, for a command that works on a stopped service."""
        extractor = ExtractorProcess(self._service.settings)
        while self._run_next(lane, extractor):
            pass

    def _spawn(self, name: str, target: Callable[..., None], *args: object) -> None:
        self._threads.append(threading.Thread(target=target, args=args, name=name, daemon=True))
        self._threads[-1].start()

    def _serve(self, lane: Lane) -> None:
        waker, extractor = self._service.waker, ExtractorProcess(self._service.settings)
        token = None
        while not self._stop.is_set():
            try:
                busy = self._run_next(lane, extractor)
            except Exception as error:  # The records are down. A claimed job returns when its lease ends.
                faults.log.warning("A %s worker pauses: %s", lane, faults.translate(error).code)
                busy = False
                self._stop.wait(LOOK_SECONDS)
            if token:
                waker.done(lane, token)
            if not busy:
                extractor.rest()
            token = waker.wait(lane, 0 if busy else LOOK_SECONDS)
        extractor.close()

    def _run_next(self, lane: Lane, extractor: ExtractorProcess, urgent_only: bool = False) -> bool:
        job = queue.claim(self._service, lane, self._served[lane], urgent_only)
        if job is None:
            return False
        work = Work(self._service, job, extractor, partial(self._run_next, lane, extractor))
        self._works.add(work)
        try:
            if self._stop.is_set():
                raise Superseded
            self._service.metrics.stage_seconds.labels("queue").observe(max(clock.now() - job.created_at, 0))
            with work.cleanup:
                pkgutil.resolve_name(KINDS[job.kind].run)(work)
        except Superseded:
            self._let_go(job, None)
        except Exception as error:
            self._let_go(job, faults.translate(error))
        finally:
            self._works.remove(work)
        return True

    def _let_go(self, claimed: JobRow, fault: GaitwayError | None) -> None:
        service = self._service
        with service.records.write() as session:
            job = session.get(JobRow, claimed.id)
            if job is None or job.lease != claimed.lease:
                return
            job.lease = None
            if job.status != "running":
                return
            if fault and not self._worth_waiting(job, fault):
                queue.fail(service, session, job, fault)
                return
            if fault:
                faults.log.warning("A job (%s) waits after %s", job.kind, fault)
            job.status, job.tries, job.due = "queued", job.tries - 1, clock.now() + LOOK_SECONDS if fault else 0

    def _worth_waiting(self, job: JobRow, fault: GaitwayError) -> bool:
        if KINDS[job.kind].persistent:
            return True
        if not faults.is_passing(fault.code) or (isinstance(fault, GalleryLost) and job.kind != "encoding"):
            return False
        params = job.params = {"waiting_since": clock.now(), **(job.params or {})}
        return bool(clock.now() - params["waiting_since"] < self._service.settings.retry_seconds)

    def _keep_leases(self) -> None:
        """Also publishes progress, and stops the work on a job that has ended elsewhere."""
        while not self._stop.wait(BEAT_SECONDS):
            for work in list(self._works):
                with suppress(exc.SQLAlchemyError):
                    self._beat(work)

    def _beat(self, work: Work) -> None:
        records, seconds = self._service.records, self._service.settings.lease_seconds
        held = JobRow.id == work.job.id, JobRow.lease == work.job.lease
        with records.read() as session:
            row = session.execute(select(JobRow.status, JobRow.due, JobRow.progress).where(*held)).first()
        if row is None or row.status != "running":
            work.stop.set()
        if row and (row.due - clock.now() < 0.7 * seconds or work.share_done - row.progress > 0.02):
            with records.write() as session:
                session.execute(update(JobRow).where(*held).values(due=clock.now() + seconds, progress=work.share_done))
