"""Keeping a study's gallery equal to its records."""

from collections.abc import Iterable
from typing import Any

from sqlalchemy import select
from sqlalchemy.orm import Session

from gaitway.access.consent import is_live
from gaitway.gallery.base import Gallery, GalleryLost, Point
from gaitway.jobs import queue
from gaitway.service import Service
from gaitway.storage.tables import EnrollmentRow, JobRow, KeyRow, ParticipantRow, StudyRow, new_id
from gaitway.studies.clips import stored_sequence
from gaitway_models.errors import GaitwayError
from gaitway_models.preprocessing import InputSpec

BATCH = 32


def gallery_name(study_id: str) -> str:
    return f"{study_id}-{new_id()}"


def galleries_of(service: Service, study_id: str) -> set[str]:
    return {name for name in service.galleries.names() if name.startswith(f"{study_id}-")}


def create_gallery(service: Service, name: str, model: str) -> Gallery:
    manifest = service.bundles.get(model).manifest
    return service.galleries.create(name, manifest.distance, manifest.width)


def current(service: Service, study_id: str) -> StudyRow:
    with service.records.read() as session:
        return session.get_one(StudyRow, study_id)


def read_gallery(service: Service, study: StudyRow) -> Gallery:
    """Raises `GalleryLost` if it holds less than the records say."""
    gallery = service.galleries.open(study.gallery)
    if gallery.count() < study.indexed:
        now = current(service, study.id)  # An erasure may have shrunk both since `study` was read.
        if now.gallery != study.gallery or gallery.count() < now.indexed:
            raise GalleryLost
    return gallery


def write_gallery(service: Service, study: StudyRow) -> Gallery:
    """Under the gallery's lock. The first enrolment makes the gallery."""
    try:
        gallery = read_gallery(service, study)
        gallery.descriptors([])  # Raises if it was left unfinished.
    except GalleryLost:
        if study.indexed:
            raise
        gallery = create_gallery(service, study.gallery, study.model)
        gallery.finish()
    return gallery


def mismatch(inputs: InputSpec, enrollment: Any) -> GaitwayError | None:
    """Why a model cannot read a stored enrolment, if it cannot."""
    try:
        inputs.check(frozenset(enrollment.modalities.split()), enrollment.extractor, enrollment.silhouette_size)
    except GaitwayError as error:
        return error
    return None


def points_of(service: Service, model: str, rows: Iterable[EnrollmentRow]) -> list[Point]:
    """Encode stored enrolments. Those that were erased meanwhile are left out."""
    readable = []
    for row in rows:
        try:
            readable.append((row, stored_sequence(service, row.sequence_key)))
        except (FileNotFoundError, GaitwayError) as error:
            if isinstance(error, GaitwayError) and error.code != "bad_sequence":
                raise
            with service.records.read() as session:
                if session.get(EnrollmentRow, row.id):
                    detail = (
                        f"The file of enrolment {row.id} is missing or damaged. Restore it, or delete the enrolment."
                    )
                    raise GaitwayError("storage_unavailable", detail) from None
    if not readable:
        return []
    descriptors = service.inference.encode(service.bundles.get(model), [sequence for _, sequence in readable])
    return [
        Point(row.id, row.participant_id, each, row.tags) for (row, _), each in zip(readable, descriptors, strict=True)
    ]


def index_pending(service: Service, study_id: str) -> None:
    """Add what was left out while the gallery was lost, or while someone's consent had lapsed."""
    while True:
        with service.locks.gallery(study_id):
            study = current(service, study_id)
            query = select(EnrollmentRow).join(ParticipantRow).where(is_live(study))
            query = query.where(EnrollmentRow.study_id == study_id, EnrollmentRow.state == "pending").limit(BATCH)
            with service.records.read() as session:
                rows = session.scalars(query).all()
            if not rows:
                return
            gallery = write_gallery(service, study)
            inputs = service.bundles.get(study.model).manifest.inputs
            gallery.add(points_of(service, study.model, [row for row in rows if not mismatch(inputs, row)]))
            with service.records.write() as session:
                study = session.get_one(StudyRow, study_id)
                for row in session.scalars(select(EnrollmentRow).where(EnrollmentRow.id.in_([row.id for row in rows]))):
                    row.state = "unreadable" if mismatch(inputs, row) else "indexed"
                    study.indexed += row.state == "indexed"
                study.revision += 1


def start_encoding(
    service: Service, session: Session, study: StudyRow, key: KeyRow | None, model: str, kind: str = "encoding"
) -> JobRow:
    """Queue the job that fills the study's next gallery. It replaces one that is under way."""
    if study.encoding_job:
        replaced = GaitwayError("cancelled", "A later change of the model replaced this job.")
        queue.fail(service, session, session.get_one(JobRow, study.encoding_job), replaced)
    job = queue.add(service, session, study, key, kind, "study" if kind == "encoding" else "video", {})
    study.encoding_job, study.next_model, study.next_gallery = job.id, model, gallery_name(study.id)
    return job


def repair(service: Service, study_id: str) -> None:
    """Rebuild a lost gallery, fill in what is pending, and remove points and galleries that no record names."""
    with service.locks.gallery(study_id, wait=False) as free:
        if not free:
            return
        stored = galleries_of(service, study_id)
        study = current(service, study_id)
        for name in stored - (set() if study.deleted else {study.gallery, study.next_gallery}):
            service.galleries.drop(name)
        if study.deleted:
            return
        try:
            if study.indexed or study.gallery in stored:
                gallery = write_gallery(service, study)
                if gallery.count() > study.indexed:
                    gallery.erase(enrollments=_failed_enrollments(service, study_id))
        except GalleryLost:
            with service.records.write() as session:
                study = session.get_one(StudyRow, study_id)
                if not study.encoding_job and not study.deleted:
                    start_encoding(service, session, study, None, study.model)
            return
    index_pending(service, study_id)


def _failed_enrollments(service: Service, study_id: str) -> list[str]:
    """An enrolment has its job's id, and its point is stored just before its record."""
    query = select(JobRow.id).filter_by(study_id=study_id, kind="enrollment").where(JobRow.finished_at.is_not(None))
    with service.records.read() as session:
        return list(session.scalars(query.where(JobRow.id.not_in(select(EnrollmentRow.id)))))
