"""Housekeeping: whatever a crash, an outage or the passing of time has left to do. Any process may run it."""

import shutil
import threading
import time
from collections.abc import Callable
from functools import partial

from sqlalchemy import select, update

from gaitway import clock, faults
from gaitway.access import retention
from gaitway.access.replay import replay
from gaitway.jobs import queue
from gaitway.service import Service
from gaitway.storage.layout import remove_unnamed, study_prefix
from gaitway.storage.tables import JobRow, StudyRow
from gaitway.studies.indexing import repair

FILE_SWEEP_SECONDS = clock.HOUR  # It lists every file.
BATCH = 500


def recover(service: Service) -> None:
    """At the start of a service that has no other process: its former jobs need not wait for their leases."""
    with service.records.write() as session:
        session.execute(update(JobRow).where(JobRow.lease.is_not(None)).values(lease=None, due=0))
    for folder in service.scratch.glob("*/"):
        shutil.rmtree(folder, ignore_errors=True)


class Sweep:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._files_due = 0.0

    def repeat(self, stop: threading.Event) -> None:
        while not stop.is_set():
            self._service.sweep_soon.clear()
            self.run()
            self._service.sweep_soon.wait(self._service.settings.sweep_seconds)
            stop.wait(0.1)

    def run(self) -> None:
        """A step that fails holds up no other."""
        service = self._service
        for step in (Service.check_parts, replay, retention.erase_lapsed, expire_results, clear_scratch):
            _attempt(partial(step, service))
        _attempt(self._studies)

    def _studies(self) -> None:
        service = self._service
        with service.records.read() as session:
            studies = session.scalars(select(StudyRow.id)).all()
        for study_id in studies:
            _attempt(partial(repair, service, study_id))
        if time.monotonic() > self._files_due:
            for study_id in studies:
                remove_unnamed(service, study_id, [study_prefix(study_id)])
            self._files_due = time.monotonic() + FILE_SWEEP_SECONDS


def _attempt(step: Callable[[], object]) -> None:
    try:
        step()
    except Exception as error:
        faults.log.warning("A step of the sweep waits after %s", faults.translate(error))


def expire_results(service: Service) -> None:
    """A result goes first, and a month later the job itself, unless a receipt must name it."""
    while True:
        query = select(JobRow).where(JobRow.expires_at < clock.now()).limit(BATCH)
        with service.records.read() as session:
            due = session.scalars(query).all()
        if not due:
            return
        service.blobs.delete(job.file_key for job in due if job.file_key)
        with service.records.write() as session:
            for job in session.scalars(query.where(JobRow.id.in_([job.id for job in due]))):
                if job.gone:
                    session.delete(job)
                else:
                    queue.void(job, "result_expired")


def clear_scratch(service: Service) -> None:
    """Remove the folders of processes that died."""
    for folder in service.scratch.glob("bundle-*"):
        if folder.stat().st_mtime < time.time() - clock.HOUR:
            shutil.rmtree(folder, ignore_errors=True)
    folders = list(service.scratch.glob("job-*"))
    if folders:
        held = select(JobRow.id, JobRow.lease).where(JobRow.lease.is_not(None), JobRow.due > clock.now())
        with service.records.read() as session:
            in_use = {f"job-{job}-{lease}" for job, lease in session.execute(held)}
        for folder in folders:
            if folder.name not in in_use:
                shutil.rmtree(folder, ignore_errors=True)
