"""Participants and their consents."""

from datetime import date

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from gaitway import clock
from gaitway.access import consent, erasure
from gaitway.access.guard import Call, use_case
from gaitway.api.schemas import Consent, Page, Participant, ParticipantPut
from gaitway.storage.paging import Paging
from gaitway.storage.tables import EnrollmentRow, ParticipantRow, Tombstone, new_id
from gaitway_models.errors import GaitwayError


def _views(call: Call, session: Session, people: list[ParticipantRow]) -> list[Participant]:
    owner = EnrollmentRow.participant_id
    counted = select(owner, func.count()).where(owner.in_([person.id for person in people])).group_by(owner)
    counts = dict(session.execute(counted).all())
    return [
        Participant(
            pseudonym=person.pseudonym,
            consent=Consent(reference=person.reference, expires_on=person.expires_on, scopes=person.scopes),
            status="expired" if (erase_on := consent.erase_on(call.study, person)) else "active",
            erase_on=erase_on,
            enrollments=counts.get(person.id, 0),
            created_at=clock.moment(person.created_at),
        )
        for person in people
    ]


@use_case("participant.put", "steward")
def put_participant(call: Call, pseudonym: str, request: ParticipantPut, only_new: bool = False) -> Participant:
    service, given = call.service, request.consent
    consent.refuse_past("consent.expires_on", given.expires_on)
    reference = consent.consent_hash(service, call.study.id, given.reference)
    scopes: list[str] = sorted(set(given.scopes))
    with call.write() as session:
        study = call.study
        consent.require_open(study)
        person = session.scalar(select(ParticipantRow).filter_by(study_id=study.id, pseudonym=pseudonym))
        if person is None:
            past = _lift_tombstone(call, session, pseudonym, reference, request.after_erasure)
            person = ParticipantRow(id=new_id(), study_id=study.id, pseudonym=pseudonym, consent_hashes=past)
        elif only_new:
            raise GaitwayError("already_exists", "The study has this participant already.")
        elif given.expires_on < person.expires_on or not set(person.scopes) <= set(scopes):
            narrowed = {"participants": [person.id], "scopes": scopes, "expires_on": given.expires_on.isoformat()}
            service.ledger.append(session, "narrow", study=study.id, **narrowed)
            if "retain_video" not in scopes:
                erasure.forget_videos(service, session, study, call.key, person, "requested")
        if person.lapse_seen is not None:
            service.sweep_soon.set()  # A gallery that was built meanwhile lacks this person.
        person.reference, person.expires_on, person.scopes = given.reference, given.expires_on, scopes
        person.consent_hash, person.consent_hashes = reference, sorted({*person.consent_hashes, reference})
        person.lapse_seen = None
        session.add(person)
        study.revision += 1
        call.audit(session, [person.id], consent=reference, expires_on=given.expires_on, scopes=scopes)
        return _views(call, session, [person])[0]


def _lift_tombstone(call: Call, session: Session, pseudonym: str, reference: str, anew: bool | None) -> list[str]:
    """Returns the references that the person had before their erasure."""
    digest = consent.pseudonym_hash(call.service, call.study.id, pseudonym)
    tombstone = session.get(Tombstone, (call.study.id, digest))
    if tombstone is None:
        return []
    if anew is False or (anew is None and reference in tombstone.consent_hashes):
        raise GaitwayError(
            "participant_withdrawn",
            "This participant has been erased. If they have consented anew, a steward records that with "
            "`gaitway participant add --after-erasure` (`after_erasure` in the API).",
        )
    session.delete(tombstone)
    return tombstone.consent_hashes


@use_case("participant.show", "steward")
def show_participant(call: Call, pseudonym: str) -> Participant:
    with call.service.records.read() as session:
        person = consent.find_participant(call.service, session, call.study, pseudonym)
        shown = _views(call, session, [person])[0]
    call.audit_read([person.id])
    return shown


@use_case("participant.list", "steward")
def list_participants(call: Call, paging: Paging, expires_before: date | None = None) -> Page[Participant]:
    query = select(ParticipantRow).filter_by(study_id=call.study.id)
    if expires_before:
        query = query.where(ParticipantRow.expires_on < expires_before)
    with call.service.records.read() as session:
        people, cursor = paging.fetch(session, query, ParticipantRow.id)
        items = _views(call, session, people)
    if people:
        call.audit_read(person.id for person in people)
    return Page(items=items, next=cursor)
