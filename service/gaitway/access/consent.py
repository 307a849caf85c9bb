"""Whose data may be used today."""

from collections.abc import Collection
from datetime import date, timedelta
from typing import TYPE_CHECKING

from sqlalchemy import ColumnElement, and_, bindparam, false, func, select
from sqlalchemy.orm import Session

from gaitway import clock
from gaitway.storage.records import chunks
from gaitway.storage.tables import ParticipantRow, StudyRow, Tombstone
from gaitway_models.errors import GaitwayError

if TYPE_CHECKING:
    from gaitway.service import Service

GRACE_DAYS = 30

_PEOPLE = select(ParticipantRow).where(ParticipantRow.id.in_(bindparam("ids", expanding=True)))
_LATEST_EXPIRY = select(func.max(ParticipantRow.expires_on)).where(
    ParticipantRow.study_id == bindparam("study"), ParticipantRow.consent_hash == bindparam("hash")
)


def refuse_past(field: str, day: date) -> None:
    if day < clock.today():
        raise GaitwayError("invalid_request", f"{field} is {day}, which is in the past. Give today or a later day.")


def has_ended(study: StudyRow) -> bool:
    return study.ends_on < clock.today()


def require_open(study: StudyRow) -> None:
    if has_ended(study):
        raise GaitwayError("study_ended", f"The study ended on {study.ends_on}. An admin can extend it.")


def is_live(study: StudyRow) -> ColumnElement[bool]:
    """The condition on `ParticipantRow`."""
    if has_ended(study):
        return false()
    return and_(ParticipantRow.study_id == study.id, ParticipantRow.expires_on >= clock.today())


def erase_on(study: StudyRow, participant: ParticipantRow) -> date | None:
    last_day = min(participant.expires_on, study.ends_on)
    return last_day + timedelta(GRACE_DAYS + 1) if last_day < clock.today() else None


def live_among(session: Session, study: StudyRow, ids: Collection[str]) -> dict[str, ParticipantRow]:
    found = (row for chunk in chunks(ids) for row in session.scalars(_PEOPLE, {"ids": chunk}))
    today = clock.today()
    return {row.id: row for row in found if min(row.expires_on, study.ends_on) >= today}


def consent_hash(service: "Service", study_id: str, reference: str) -> str:
    return service.keyed_hash("consent", study_id, reference)


def pseudonym_hash(service: "Service", study_id: str, pseudonym: str) -> str:
    """Another spelling of an erased pseudonym is still that person."""
    return service.keyed_hash("pseudonym", study_id, pseudonym.casefold())


def withdrawn() -> GaitwayError:
    return GaitwayError(
        "participant_withdrawn", "This participant has been erased. Only a steward can record a new consent."
    )


def find_participant(service: "Service", session: Session, study: StudyRow, pseudonym: str) -> ParticipantRow:
    if row := session.scalar(select(ParticipantRow).filter_by(study_id=study.id, pseudonym=pseudonym)):
        return row
    if session.get(Tombstone, (study.id, pseudonym_hash(service, study.id, pseudonym))):
        raise withdrawn()
    raise GaitwayError(
        "unknown_participant",
        "The study has no such participant. Check the pseudonym, with its zeros and capitals. "
        "Someone new needs their consent recorded by a steward first.",
    )


def require_live(study: StudyRow, participant: ParticipantRow | None) -> ParticipantRow:
    require_open(study)
    if participant is None:
        raise withdrawn()
    if participant.expires_on < clock.today():
        raise _expired(participant.expires_on)
    return participant


def require_unexpired_reference(session: Session, study: StudyRow, reference_hash: str) -> bool:
    """Several people may share a reference; it is live while one of them is. Returns whether anybody has it."""
    latest = session.connection().scalar(_LATEST_EXPIRY, {"study": study.id, "hash": reference_hash})
    if latest is not None and latest < clock.today():
        raise _expired(latest)
    return latest is not None


def require_live_reference(session: Session, study: StudyRow, reference_hash: str) -> None:
    require_open(study)
    if require_unexpired_reference(session, study, reference_hash):
        return
    erased = session.scalars(select(Tombstone.consent_hashes).filter_by(study_id=study.id))
    if any(reference_hash in references for references in erased.all()):
        raise GaitwayError("participant_withdrawn", "This consent has been withdrawn. Delete your copy of the clip.")
    raise GaitwayError(
        "consent_required", "Nobody in the study has this consent reference. Name the one that covers the clip."
    )


def _expired(day: date) -> GaitwayError:
    return GaitwayError("consent_expired", f"The consent expired on {day}. A steward can record a renewal.")
