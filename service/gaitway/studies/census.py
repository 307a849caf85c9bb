"""What every search needs to know about a study's gallery, counted once for each change."""

from dataclasses import dataclass
from datetime import date
from typing import TYPE_CHECKING

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from gaitway import clock
from gaitway.storage.tables import EnrollmentRow, ParticipantRow, StudyRow

if TYPE_CHECKING:
    from gaitway.service import Service


@dataclass(frozen=True)
class Census:
    revision: int
    day: date
    lapsed: frozenset[str]  # People whose consent has expired.
    pending: int  # Enrolments of the others that the gallery lacks.
    extractors: frozenset[str]
    people: int  # Those who can be found, and their enrolments. Only a calibration needs them.
    enrollments: int


def census_of(service: "Service", session: Session, study: StudyRow) -> Census:
    known, today = service.censuses.get(study.id), clock.today()
    if known is None or (known.revision, known.day) != (study.revision, today):
        known = service.censuses[study.id] = _count(session, study, today)
    return known


def _count(session: Session, study: StudyRow, today: date) -> Census:
    row = EnrollmentRow
    lapsed = select(ParticipantRow.id).where(ParticipantRow.study_id == study.id, ParticipantRow.expires_on < today)
    live = row.study_id == study.id, row.participant_id.not_in(lapsed)
    counts = select(func.count(row.participant_id.distinct()), func.count()).where(*live, row.state == "indexed")
    people, enrollments = session.execute(counts).one() if study.calibration else (0, 0)
    return Census(
        study.revision,
        today,
        frozenset(session.scalars(lapsed)),
        session.execute(select(func.count()).where(*live, row.state == "pending")).scalar_one(),
        extractors_in(session, study),
        people,
        enrollments,
    )


def extractors_in(session: Session, study: StudyRow) -> frozenset[str]:
    """One step along the index for each version, not one for each enrolment."""
    row = EnrollmentRow
    versions = select(func.min(row.extractor)).where(row.study_id == study.id, row.state == "indexed")
    found = [""]
    while following := session.scalar(versions.where(row.extractor > found[-1])):
        found.append(following)
    return frozenset(found[1:])
