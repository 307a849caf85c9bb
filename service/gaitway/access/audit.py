"""Reading the audit trail: a study's part for its stewards, all of it for admins."""

import json
from collections.abc import Iterator

from sqlalchemy import select

from gaitway.access import chain
from gaitway.access.consent import find_participant
from gaitway.access.guard import Call, UseCase, use_case
from gaitway.api.schemas import AuditEntry, AuditHead, AuditVerdict, Page
from gaitway.storage.paging import Paging
from gaitway.storage.records import Records, chunks
from gaitway.storage.tables import AuditRow, ParticipantRow
from gaitway_models.spreadsheet import csv_line

COLUMNS = tuple(AuditEntry.model_fields)


def read_entries(
    records: Records,
    study_id: str | None,
    paging: Paging,
    participant_id: str | None = None,
    action: str | None = None,
    newest_first: bool = False,
) -> Page[AuditEntry]:
    query = select(AuditRow)
    if study_id:
        query = query.filter_by(study_id=study_id)
    if action:
        query = query.filter_by(action=action)
    if participant_id:
        query = query.where(AuditRow.subjects.contains(participant_id))
    with records.read() as session:
        rows, cursor = paging.fetch(session, query, AuditRow.seq, newest_first)
        names = {
            person: pseudonym
            for ids in chunks({person for row in rows for person in row.subjects.split()})
            for person, pseudonym in session.execute(
                select(ParticipantRow.id, ParticipantRow.pseudonym).where(ParticipantRow.id.in_(ids))
            )
        }
    entries = [
        AuditEntry(
            **{name: getattr(row, name) for name in ("seq", "at", "study", "holder", "action", "outcome", "hash")},
            key=row.key_id,
            participants=[names.get(person, f"erased:{person}") for person in row.subjects.split()],
            detail=json.loads(row.detail),
        )
        for row in rows
    ]
    return Page(items=entries, next=cursor)


def all_entries(
    records: Records, study_id: str | None, participant_id: str | None = None
) -> Iterator[list[AuditEntry]]:
    after: str | None = "0"
    while after:
        page = read_entries(records, study_id, Paging(int(after), 2000), participant_id)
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
    page = read_entries(service.records, call.scope.id if call.scope else None, paging, person, action, newest_first)
    if paging.after is None:  # Once for a reading, or the list would grow as fast as it is read.
        call.audit_read([person] if person else [])
    return page


@use_case("audit.export", "steward")
def export_entries(call: Call) -> Iterator[bytes]:
    call.audit_read()

    def lines() -> Iterator[bytes]:
        yield csv_line(COLUMNS).encode("utf-8-sig")
        for entries in all_entries(call.service.records, call.scope.id if call.scope else None):
            yield "".join(map(_csv_row, entries)).encode()

    return lines()


def _csv_row(entry: AuditEntry) -> str:
    cells = {
        "at": entry.at.isoformat(),
        "participants": ", ".join(entry.participants),
        "detail": json.dumps(entry.detail),
    }
    return csv_line(cells.get(name, getattr(entry, name)) for name in COLUMNS)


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
