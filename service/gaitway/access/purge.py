"""The second half of an erasure: removing the bytes from every store. Each step is safe to repeat."""

import shutil
import time

from sqlalchemy import and_, or_, select

from gaitway import clock
from gaitway.access import chain
from gaitway.api.schemas import Receipt
from gaitway.gallery.base import GalleryLost
from gaitway.jobs.work import Work
from gaitway.storage.layout import UNFINISHED, remove_unnamed
from gaitway.storage.tables import JobRow
from gaitway.studies.indexing import current, galleries_of


def run(work: Work) -> None:
    service, job, params = work.service, work.job, work.params
    with work.stage("erase"):
        _await_workers(work)
        for other in params["jobs"]:
            for folder in service.scratch.glob(f"job-{other}-*"):
                shutil.rmtree(folder, ignore_errors=True)
        remove_unnamed(service, job.study_id, params["prefixes"])
        work.progress(0.2)
        _erase_points(work)
        work.progress(0.7)
        service.records.scrub(params["whole"])
    with work.finishing() as step:
        step.result = Receipt(
            id=job.id,
            study=step.study.name,
            requested_at=clock.moment(job.created_at),
            erased_at=clock.moment(clock.now()),
            audit_head=chain.head(step.session).head,
            **params["receipt"],
        ).model_dump(mode="json")


def _await_workers(work: Work) -> None:
    """Until no worker holds the data any more. One that has died lets go when its lease ends."""
    people, jobs = work.params.get("people", []), work.params["jobs"]
    extracting = and_(JobRow.status == "running", JobRow.kind == "reextraction", JobRow.subjects.in_(people))
    while True:
        held = and_(JobRow.lease.is_not(None), JobRow.due > clock.now())
        named = and_(JobRow.id.in_(jobs), or_(held, JobRow.status.in_(UNFINISHED)))
        with work.service.records.read() as session:
            if not any(
                session.scalar(select(JobRow.id).where(each).limit(1)) for each in (named, and_(extracting, held))
            ):
                return
        work.progress(0)
        time.sleep(0.05)


def _erase_points(work: Work) -> None:
    """From the gallery in use and the one being filled. Any other is dropped whole."""
    service, study_id = work.service, work.job.study_id
    targets = {name: work.params[name] for name in ("participants", "enrollments") if name in work.params}
    if work.params["receipt"]["scope"] == "videos":
        return
    with service.locks.gallery(study_id):
        study = current(service, study_id)
        for name in galleries_of(service, study_id):
            if study.deleted or name not in (study.gallery, study.next_gallery):
                service.galleries.drop(name)
                continue
            try:
                service.galleries.open(name).erase(**targets)
            except GalleryLost:
                service.galleries.drop(name)
                service.sweep_soon.set()
