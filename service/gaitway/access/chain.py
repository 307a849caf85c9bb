"""The audit chain: each entry's hash covers the entry and the hash before it.

Entries name people by their random ids, so an erasure changes no entry and leaves nothing to resolve.
"""

import hashlib
import json
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from sqlalchemy import insert, select
from sqlalchemy.orm import Session

from gaitway import clock
from gaitway.api.schemas import AuditHead, AuditVerdict
from gaitway.storage.records import Records
from gaitway.storage.tables import AuditRow, KeyRow, StudyRow

START = "0" * 64
FIELDS = ("seq", "at", "study_id", "study", "key_id", "holder", "action", "outcome", "subjects", "detail")
PAGE = 5000

_TABLE = AuditRow.metadata.tables["audit"]
_LAST = select(_TABLE.c.seq, _TABLE.c.hash).order_by(_TABLE.c.seq.desc()).limit(1)
_INSERT = insert(_TABLE)


def _hash(previous: str, values: Sequence[Any]) -> str:
    return hashlib.sha256(json.dumps([previous, *values], default=repr).encode()).hexdigest()


def _last(session: Session) -> tuple[int, str]:
    row = session.connection().execute(_LAST).first()
    return (row.seq, row.hash) if row else (0, START)


def append(
    session: Session,
    action: str,
    study: StudyRow | None = None,
    key: KeyRow | None = None,
    *,
    outcome: str = "ok",
    subjects: Iterable[str] = (),
    **detail: Any,
) -> str:
    """Add an entry within a write transaction, and return the new head. `detail` must hold no users' text."""
    seq, previous = _last(session)
    values = (
        seq + 1,
        clock.moment(clock.now()).isoformat(),
        study and study.id,
        study and study.name,
        key and key.id,
        key and key.holder,
        action,
        outcome,
        " ".join(dict.fromkeys(subjects)),
        json.dumps({name: value for name, value in detail.items() if value is not None}, default=str),
    )
    digest = _hash(previous, values)
    session.connection().execute(_INSERT, dict(zip(FIELDS, values, strict=True), hash=digest))
    return f"{seq + 1}:{digest}"


def head(session: Session) -> AuditHead:
    seq, digest = _last(session)
    return AuditHead(head=f"{seq}:{digest}", entries=seq)


def verify(records: Records, earlier_head: str | None = None) -> AuditVerdict:
    """`earlier_head` also exposes a cut tail, and a chain that was computed anew."""
    known_seq, _, known_hash = (earlier_head or f"0:{START}").partition(":")
    seq, previous, problem = 0, START, None
    for *values, digest in _entries(records):
        if values[0] != seq + 1:
            problem = f"Entry {seq + 1} is missing."
        elif _hash(previous, values) != digest:
            problem = f"Entry {seq + 1} was edited or moved."
        elif seq + 1 == int(known_seq) and digest != known_hash:
            problem = f"Entry {seq + 1} is not the one of the earlier head: the chain up to it was replaced."
        if problem:
            break
        seq, previous = seq + 1, digest
    if not problem and seq < int(known_seq):
        problem = f"The chain ends at entry {seq}, but the earlier head had {known_seq}: its tail was cut."
    return AuditVerdict(
        head=f"{seq}:{previous}", entries=seq, ok=not problem, broken_at=seq + 1 if problem else None, problem=problem
    )


def _entries(records: Records) -> Iterator[Sequence[Any]]:
    """Read a page at a time, since a long read would hold up erasures."""
    query = everything = select(*(_TABLE.c[name] for name in FIELDS), _TABLE.c.hash).order_by(_TABLE.c.seq).limit(PAGE)
    while True:
        with records.read() as session:
            rows = session.connection().execute(query).all()
        yield from rows
        if len(rows) < PAGE:
            return
        query = everything.where(_TABLE.c.seq > rows[-1].seq)
