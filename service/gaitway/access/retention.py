"""Erasing people whose consent or study ended over 30 days ago, without trusting the wall clock alone.

The sweep keeps a second, witnessed clock, which a jump of the wall clock or a long pause advances by one day at most.
Someone is erased when the calendar says so and the witnessed clock agrees.
"""

from collections.abc import Sequence
from datetime import date, timedelta

from sqlalchemy import ColumnElement, select, true, update
from sqlalchemy.orm import Session

from gaitway import clock
from gaitway.access import chain, erasure
from gaitway.access.consent import GRACE_DAYS
from gaitway.service import Service, get_fact, set_fact
from gaitway.storage.tables import ParticipantRow, StudyRow

MAX_STEP = clock.DAY
WITNESSED_GRACE = GRACE_DAYS * clock.DAY + MAX_STEP
CONFIRMATION = 7 * clock.DAY  # For a service that was seldom running: witnessed time past the day of erasure.
BATCH = 2000


def erase_lapsed(service: Service) -> None:
    with service.records.write() as session:
        witnessed = _witness(session)
        for study in session.scalars(select(StudyRow).filter_by(deleted=False)).all():
            if people := _due(session, study, witnessed):
                job = erasure.forget_people(service, session, study, None, people, "expired")
                chain.append(session, "participant.expire", study, subjects=[each.id for each in people], job=job.id)
                service.sweep_soon.set()


def _due(session: Session, study: StudyRow, witnessed: float) -> Sequence[ParticipantRow]:
    """Also notes since when each person has been seen to have lapsed."""

    def ended_before(day: date) -> ColumnElement[bool]:
        return true() if study.ends_on < day else ParticipantRow.expires_on < day

    today, seen = clock.today(), ParticipantRow.lapse_seen
    lapsed, past_grace = ended_before(today), ended_before(today - timedelta(GRACE_DAYS))
    change = update(ParticipantRow).filter_by(study_id=study.id).execution_options(synchronize_session=False)
    session.execute(change.where(lapsed, seen.is_(None)).values(lapse_seen=witnessed))
    session.execute(change.where(~lapsed, seen.is_not(None)).values(lapse_seen=None))  # The clock was put right.
    latest = witnessed - WITNESSED_GRACE + CONFIRMATION
    session.execute(change.where(past_grace, seen > latest).values(lapse_seen=latest))
    due = select(ParticipantRow).filter_by(study_id=study.id).where(past_grace, seen <= witnessed - WITNESSED_GRACE)
    return session.scalars(due.limit(BATCH)).all()


def _witness(session: Session) -> float:
    now = clock.now()
    seen, witnessed = map(float, (get_fact(session, "witnessed") or f"{now} 0").split())
    witnessed += min(max(now - seen, -MAX_STEP), MAX_STEP)  # Back too, or two hosts' clocks would pump it up.
    set_fact(session, "witnessed", f"{now} {witnessed}")
    return witnessed
