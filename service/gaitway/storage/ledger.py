"""The ledger: every erasure and revocation, kept outside the records so that no old copy of them can undo one."""

import json
from collections.abc import Iterator
from typing import Any

from sqlalchemy import select
from sqlalchemy.orm import Session

from gaitway.storage.blobs import BlobStore
from gaitway.storage.tables import AppliedEntry, new_id

ORIGIN = "origin"  # Tells a ledger without entries from none at all, and from one that was begun after a loss.


class Ledger:
    """One small file for each entry, holding only ids, dates and keyed hashes."""

    def __init__(self, store: BlobStore, prefix: str) -> None:
        self._store, self._prefix = store, prefix

    def origin(self) -> str | None:
        try:
            return self._store.get(self._prefix + ORIGIN).decode()
        except FileNotFoundError:
            return None

    def begin(self, origin: str) -> None:
        self._store.put(self._prefix + ORIGIN, origin.encode())

    def append(self, session: Session, kind: str, **fields: Any) -> None:
        """Written before the transaction commits; if that fails, the next replay applies the entry."""
        entry_id = new_id()
        self._store.put(f"{self._prefix}{entry_id}.json", json.dumps({"kind": kind, **fields}).encode())
        session.add(AppliedEntry(id=entry_id))

    def entry_ids(self) -> set[str]:
        names = (key.removeprefix(self._prefix) for key in self._store.list(self._prefix))
        return {name.removesuffix(".json") for name in names if name.endswith(".json")}

    def unapplied(self, session: Session) -> list[str]:
        return sorted(self.entry_ids() - set(session.scalars(select(AppliedEntry.id))))

    def take_unapplied(self, session: Session) -> Iterator[dict[str, Any]]:
        """In order; each counts as applied once the transaction commits."""
        for entry_id in self.unapplied(session):
            session.add(AppliedEntry(id=entry_id))
            yield json.loads(self._store.get(f"{self._prefix}{entry_id}.json"))

    def copy_to(self, other: "Ledger") -> None:
        for entry_id in self.entry_ids() - other.entry_ids():
            name = f"{entry_id}.json"
            other._store.put(other._prefix + name, self._store.get(self._prefix + name))
