"""Where files lie. A key's prefix says whose it is, so an erasure also finds files that no record names yet."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from sqlalchemy import select
from sqlalchemy.orm import Session

from gaitway.storage.records import chunks
from gaitway.storage.tables import EnrollmentRow, JobRow, StudyRow

if TYPE_CHECKING:
    from gaitway.service import Service

UNFINISHED = ("queued", "running")


def study_prefix(study_id: str) -> str:
    return f"studies/{study_id}/"


def person_prefix(study_id: str, participant_id: str) -> str:
    return f"{study_prefix(study_id)}people/{participant_id}/"


def sequence_key(study_id: str, participant_id: str, enrollment_id: str, job_id: str) -> str:
    return f"{person_prefix(study_id, participant_id)}{enrollment_id}.{job_id}.npz"


def video_key(study_id: str, participant_id: str, job_id: str) -> str:
    """Of an enrolment's upload, which stays there if it is retained."""
    return f"{person_prefix(study_id, participant_id)}{job_id}.clip"


def probe_prefix(study_id: str, consent_hash: str) -> str:
    return f"{study_prefix(study_id)}probes/{consent_hash}/"


def reports_prefix(study_id: str) -> str:
    return f"{study_prefix(study_id)}reports/"


def model_prefix(model_id: str) -> str:
    return f"models/{model_id}/"


def remove_unnamed(service: "Service", study_id: str, prefixes: Iterable[str]) -> None:
    """Delete the files below these prefixes of a study that no record names."""
    found = {key for prefix in prefixes for key in service.blobs.list(prefix)}
    if found:
        service.locks.await_file_writers()
        for keys in chunks(found, 2000):
            with service.records.snapshot() as session:
                named = _named(session, study_id, {key.rpartition("/")[2].partition(".")[0] for key in keys})
            service.blobs.delete(set(keys) - named)


def _named(session: Session, study_id: str, ids: set[str]) -> set[str | None]:
    """A file's name begins with the id of its enrolment or job."""
    named: set[str | None] = set()
    encoding = session.get_one(StudyRow, study_id).encoding_job
    row = EnrollmentRow
    for enrollment, person, sequence, video in session.execute(
        select(row.id, row.participant_id, row.sequence_key, row.video_key).where(row.id.in_(ids))
    ):
        named.update((sequence, video, encoding and sequence_key(study_id, person, enrollment, encoding)))
    for status, upload, file in session.execute(
        select(JobRow.status, JobRow.upload_key, JobRow.file_key).where(JobRow.id.in_(ids))
    ):
        named.update((file, upload if status in UNFINISHED else None))
    return named
