"""Reading the audit trail: a study's part for its stewards, all of it for admins."""

import json
from collections.abc import Iterator

from sqlalchemy import Select, select
from sqlalchemy.orm import Session

from gaitway.access import chain
from gaitway.access.consent import find_participant
from gaitway.access.guard import Call, UseCase, use_case
from gaitway.api.schemas import AuditEntry, AuditHead, AuditVerdict, Page
from gaitway.storage.paging import Paging
from gaitway.storage.records import Records, chunks
from gaitway.storage.tables import AuditRow, ParticipantRow
from gaitway_models.spreadsheet import csv_line

PAGE = 2000


def _query(study_id: str | None, participant_id: str | None = None, action: str | None = None) -> Select[AuditRow]:
    query = select(AuditRow)
    if study_id:
        query = query.filter_by(study_id=study_id)
    if action:
        query = query.filter_by(action=action)
    return query.where(AuditRow.subjects.contains(participant_id)) if participant_id else query


def _names(session: Session, subjects: list[str]) -> list[list[str]]:
    """For each entry's subjects, their pseudonyms."""
    known = select(ParticipantRow.id, ParticipantRow.pseudonym)
    batches = chunks({person for each in subjects for person in each.split()})
    names = dict(row for ids in batches for row in session.execute(known.where(ParticipantRow.id.in_(ids))).all())
    return [[names.get(person) or f"erased:{person}" for person in each.split()] for each in subjects]


def _read(records: Records, query: Select[AuditRow], paging: Paging, newest_first: bool = False) -> Page[AuditEntry]:
    with records.read() as session:
        rows, cursor = paging.fetch(session, query, AuditRow.seq, newest_first)
        names = _names(session, [row.subjects for row in rows])
    entries = [
        AuditEntry(
            **{name: getattr(row, name) for name in ("seq", "at", "study", "holder", "action", "outcome", "hash")},
            key=row.key_id,
            participants=participants,
            detail=json.loads(row.detail),
        )
        for row, participants in zip(rows, names, strict=True)
    ]
    return Page(items=entries, next=cursor)


def all_entries(records: Records, study_id: str, participant_id: str) -> Iterator[list[AuditEntry]]:
    after: str | None = "0"
    while after:
        page = _read(records, _query(study_id, participant_id), Paging(int(after), PAGE))
        yield page.items
        after = page.next


@use_case("audit.list", "steward")
def list_entries(
    call: Call, paging: Paging, participant: str | None = None, action: str | None = None, newest_first: bool = False
) -> Page[AuditEntry]:
    service, person = call.service, None
    if participant is not None:
        with service.records.read() as session:
            person = find_participant(service, session, call.study, participant).id
    page = _read(service.records, _query(call.scope.id if call.scope else None, person, action), paging, newest_first)
    if paging.after is None:  # Once for a reading, or the list would grow as fast as it is read.
        call.audit_read([person] if person else [])
    return page


@use_case("audit.export", "steward")
def export_entries(call: Call) -> Iterator[bytes]:
    call.audit_read()
    return _csv(call.service.records, _query(call.scope.id if call.scope else None))


def _csv(records: Records, query: Select[AuditRow]) -> Iterator[bytes]:
    """From plain rows: making a model of each would take most of the time."""
    row, after = AuditRow, 0
    columns = (
        row.seq,
        row.at,
        row.study,
        row.key_id,
        row.holder,
        row.action,
        row.outcome,
        row.subjects,
        row.detail,
        row.hash,
    )
    yield csv_line(AuditEntry.model_fields).encode("utf-8-sig")
    while True:
        with records.read() as session:
            page = query.with_only_columns(*columns).where(row.seq > after).order_by(row.seq).limit(PAGE)
            rows = session.connection().execute(page).all()
            names = _names(session, [each.subjects for each in rows])
        if not rows:
            return
        lines = (csv_line((*each[:7], ", ".join(people), *each[8:])) for each, people in zip(rows, names, strict=True))
        yield "".join(lines).encode()
        after = rows[-1].seq


@use_case("audit.head", "steward")
def show_head(call: Call) -> AuditHead:
    with call.service.records.read() as session:
        return chain.head(session)


@use_case("audit.verify", "steward")
def verify_chain(call: Call, earlier_head: str | None = None) -> AuditVerdict:
    """There is one chain, so this checks the whole service's; it shows nothing of other studies but the count."""
    return chain.verify(call.service.records, earlier_head)


list_all_entries = UseCase("service_audit.list", "admin", list_entries.run)
export_all_entries = UseCase("service_audit.export", "admin", export_entries.run)
show_service_head = UseCase("service_audit.head", "admin", show_head.run)
verify_service_chain = UseCase("service_audit.verify", "admin", verify_chain.run)
