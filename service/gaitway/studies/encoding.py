"""Filling a study's next gallery while the old one serves, and switching to it in one transaction.

It changes the model, rebuilds a lost gallery, and ends a re-extraction.
"""

from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from sqlalchemy import func, select, update
from sqlalchemy.orm import Session

from gaitway.access.consent import is_live
from gaitway.api.schemas import SwitchResult
from gaitway.gallery.base import Point
from gaitway.jobs.work import Step, Superseded, Work
from gaitway.service import Service
from gaitway.storage.records import chunks
from gaitway.storage.tables import EnrollmentRow, ParticipantRow, StudyRow
from gaitway.studies.indexing import BATCH, create_gallery, mismatch, points_of
from gaitway_models.errors import GaitwayError

Replacements = Mapping[str, dict[str, Any]]  # By enrolment, the columns that the switch changes.
PAGE = 256


def require_readable(service: Service, session: Session, study: StudyRow, model: str) -> None:
    """Refuse a model that needs an input which was not stored."""
    inputs, row = service.bundles.get(model).manifest.inputs, EnrollmentRow
    kinds = row.modalities, row.extractor, row.silhouette_size
    query = select(*kinds, func.count().label("number")).where(row.study_id == study.id, row.state != "unreadable")
    for kind in session.execute(query.group_by(*kinds)):
        if error := mismatch(inputs, kind):
            raise GaitwayError("model_mismatch", f"The model cannot read {kind.number:,} enrolments. {error.detail}")


def run(work: Work) -> None:
    def conclude(step: Step) -> None:
        step.result = SwitchResult(bundle=step.study.model, enrollments=step.study.indexed).model_dump()

    fill_and_switch(work, {}, conclude)


def fill_and_switch(work: Work, replacements: Replacements, conclude: Callable[[Step], None]) -> None:
    """People whose consent has lapsed are not encoded. A renewal adds them."""
    service, study_id, began = work.service, work.job.study_id, work.share_done
    with service.locks.gallery(study_id):
        with work.step() as step:
            study, model, name = step.study, step.study.next_model, step.study.next_gallery
        if model is None or name is None:
            raise Superseded
        gallery = create_gallery(service, name, model)
    inputs = service.bundles.get(model).manifest.inputs
    seen: set[str] = set()
    added: set[str] = set()
    unreadable: set[str] = set()

    def encode(ids: list[str]) -> list[Point]:
        points = []
        for batch in chunks(ids, BATCH):
            with service.records.read() as session:
                work.access(session)
                rows = session.scalars(select(EnrollmentRow).where(EnrollmentRow.id.in_(batch))).all()
            for row in rows:  # These copies are never saved.
                for column, value in replacements.get(row.id, {}).items():
                    setattr(row, column, value)
            unreadable.update(row.id for row in rows if mismatch(inputs, row))
            with work.stage("encode"):
                points += points_of(service, model, [row for row in rows if row.id not in unreadable])
            seen.update(batch)
            work.progress(began + (1 - began) * len(seen) / max(total, len(seen)))
        return points

    def add(points: list[Point]) -> None:
        """Under the lock, so that an erasure is either seen here or comes after."""
        with service.records.read() as session:
            ids = [point.enrollment for point in points]
            left = set(session.scalars(select(EnrollmentRow.id).where(EnrollmentRow.id.in_(ids))))
        work.progress(0)
        gallery.add(point for point in points if point.enrollment in left)
        added.update(left)

    total = len(todo := _left_to_do(service, study, seen))
    while len(todo) > BATCH:
        for page in chunks(todo, PAGE):
            points = encode(page)
            with service.locks.gallery(study_id):
                add(points)
            work.make_way()
        todo = _left_to_do(service, study, seen)
    with service.locks.gallery(study_id):  # No enrolment is added from here until the switch.
        for page in chunks(_left_to_do(service, study, seen), PAGE):
            add(encode(page))
        gallery.finish()
        with work.finishing() as step:
            former = step.study.gallery
            _switch(step, added, unreadable, replacements)
            step.study.model, step.study.gallery = model, name
            step.detail = {"model": model, "enrollments": step.study.indexed}
            conclude(step)
        with suppress(GaitwayError):  # The sweep tries again.
            service.galleries.drop(former)


def _left_to_do(service: Service, study: StudyRow, seen: set[str]) -> list[str]:
    query = select(EnrollmentRow.id).join(ParticipantRow).where(is_live(study)).order_by(ParticipantRow.id)
    with service.records.read() as session:
        return [each for each in session.scalars(query) if each not in seen]


def _switch(step: Step, added: set[str], unreadable: set[str], replacements: Replacements) -> None:
    session, study = step.session, step.study
    states = session.execute(select(EnrollmentRow.id, EnrollmentRow.state).filter_by(study_id=study.id)).all()
    for each, before in states:
        state = "indexed" if each in added else "unreadable" if each in unreadable else "pending"
        if state != before or each in replacements:
            session.execute(update(EnrollmentRow).filter_by(id=each).values(state=state, **replacements.get(each, {})))
    study.indexed = sum(each in added for each, _ in states)
    study.encoding_job = study.next_model = study.next_gallery = None
    study.revision += 1
