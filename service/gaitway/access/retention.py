"""Erasing people whose consent or study ended over 30 days ago, without trusting the wall clock alone.

The sweep keeps a second, witnessed clock, which a jump of the wall clock or a long pause advances by one day at most.
Someone is erased when the calendar says so and the witnessed clock agrees.
"""

from datetime import timedelta

from sqlalchemy import or_, select, update
from sqlalchemy.orm import Session

from gaitway import clock
from gaitway.access import chain, erasure
from gaitway.access.consent import GRACE_DAYS, erase_on
from gaitway.service import Service, get_fact, set_fact
from gaitway.storage.tables import ParticipantRow, StudyRow

MAX_STEP = clock.DAY
WITNESSED_GRACE = GRACE_DAYS * clock.DAY + MAX_STEP
CONFIRMATION = 7 * clock.DAY  # For a service that was seldom running: witnessed time past the day of erasure.
BATCH = 2000


def erase_lapsed(service: Service) -> None:
    with service.records.write() as session:
        witnessed, today = _witness(session), clock.today()
        for study in session.scalars(select(StudyRow).filter_by(deleted=False)).all():
            person = ParticipantRow
            lapsed = [person.study_id == study.id, *([person.expires_on < today] if study.ends_on >= today else [])]
            session.execute(update(person).where(*lapsed, person.lapse_seen.is_(None)).values(lapse_seen=witnessed))
            if study.ends_on >= today:  # The clock was put right, or the study extended.
                live = person.study_id == study.id, person.expires_on >= today, person.lapse_seen.is_not(None)
                session.execute(update(person).where(*live).values(lapse_seen=None))
            cutoff = today - timedelta(GRACE_DAYS)
            past = (
                *lapsed,
                or_(person.expires_on < cutoff, person.study_id == (study.id if study.ends_on < cutoff else "")),
            )
            latest = witnessed - WITNESSED_GRACE + CONFIRMATION
            session.execute(update(person).where(*past, person.lapse_seen > latest).values(lapse_seen=latest))
            due = select(person).where(*past, person.lapse_seen <= witnessed - WITNESSED_GRACE).limit(BATCH)
            if people := [each for each in session.scalars(due) if erase_on(study, each)]:
                job = erasure.forget_people(service, session, study, None, people, "expired")
                chain.append(session, "participant.expire", study, subjects=[each.id for each in people], job=job.id)
                service.sweep_soon.set()


def _witness(session: Session) -> float:
    now = clock.now()
    seen, witnessed = map(float, (get_fact(session, "witnessed") or f"{now} 0").split())
    witnessed += min(max(now - seen, 0), MAX_STEP)
    set_fact(session, "witnessed", f"{now} {witnessed}")
    return witnessed
