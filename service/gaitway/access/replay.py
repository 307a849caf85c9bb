"""Applying the ledger's entries that the records lack: after a restore, or a crash between the two."""

from datetime import date
from typing import Any

from sqlalchemy import select
from sqlalchemy.orm import Session

from gaitway.access import chain, erasure
from gaitway.service import Service
from gaitway.storage.tables import EnrollmentRow, KeyRow, ParticipantRow, StudyRow


def replay(service: Service) -> None:
    with service.records.read() as session:
        behind = service.ledger.unapplied(session)
    if behind:
        with service.records.write() as session:
            replay_within(service, session)


def replay_within(service: Service, session: Session) -> int:
    """Returns how many entries were applied."""
    count = 0
    for count, entry in enumerate(service.ledger.take_unapplied(session), 1):  # noqa: B007
        study = session.get(StudyRow, entry["study"]) if "study" in entry else None
        if entry["kind"] == "revoke":
            if key := session.get(KeyRow, entry["key"]):
                key.revoked = True
        elif study and not study.deleted:
            _apply(service, session, study, entry)
        subjects = entry.get("participants", ())
        chain.append(
            session, "ledger.replay", study, subjects=subjects, kind=entry["kind"], revoked_key=entry.get("key")
        )
    return count


def _apply(service: Service, session: Session, study: StudyRow, entry: dict[str, Any]) -> None:
    people = session.scalars(select(ParticipantRow).where(ParticipantRow.id.in_(entry.get("participants", ())))).all()
    match entry["kind"]:
        case "participant":
            erasure.leave_tombstones(session, study.id, entry["tombstones"])
            if people:
                erasure.forget_people(service, session, study, None, people, "replayed")
        case "enrollment":
            if row := session.get(EnrollmentRow, entry["enrollment"]):
                erasure.forget_enrollment(service, session, study, None, row, "replayed")
        case "study":
            erasure.forget_study(service, session, study, None, "replayed")
        case "narrow":
            for person in people:
                person.scopes = [scope for scope in person.scopes if scope in entry["scopes"]]
                person.expires_on = min(person.expires_on, date.fromisoformat(entry["expires_on"]))
                if "retain_video" not in person.scopes:
                    erasure.forget_videos(service, session, study, None, person, "replayed")
        case "shorten":
            study.ends_on = min(study.ends_on, date.fromisoformat(entry["ends_on"]))
    study.revision += 1
