"""Keys and the audit trail, which a study and the whole service have alike."""

from collections.abc import Iterator
from datetime import date
from pathlib import Path

from gaitway.api.schemas import AuditEntry, AuditHead, AuditVerdict, Key, NewKey, Role
from gaitway.client.connection import Connection, given, segment


class KeysAndAudit:
    def __init__(self, connection: Connection, path: str) -> None:
        self._connection = connection
        self._path = path

    def create_key(self, holder: str, *, role: Role, expires_on: date | str) -> NewKey:
        """Its `key` is shown this once."""
        body = given(holder=holder, role=role, expires_on=expires_on)
        return self._connection.call(NewKey, "POST", f"{self._path}/keys", json=body)

    def keys(self) -> Iterator[Key]:
        return self._connection.pages(Key, f"{self._path}/keys")

    def revoke_key(self, key_id: str) -> Key:
        return self._connection.call(Key, "DELETE", f"{self._path}/keys/{segment(key_id)}")

    def audit(
        self, *, participant: str | None = None, action: str | None = None, newest_first: bool = False
    ) -> Iterator[AuditEntry]:
        return self._connection.pages(
            AuditEntry, f"{self._path}/audit", participant=participant, action=action, newest_first=newest_first
        )

    def audit_head(self) -> AuditHead:
        return self._connection.call(AuditHead, "GET", f"{self._path}/audit/head")

    def verify_audit(self, head: str | None = None) -> AuditVerdict:
        """Look for an edited, removed or reordered entry; with an earlier `head`, for a cut tail too."""
        return self._connection.call(AuditVerdict, "GET", f"{self._path}/audit/verify", params=given(head=head))

    def export_audit(self, out: Path | str) -> Path:
        """Save the entries as CSV."""
        return self._connection.download(f"{self._path}/audit/export", out)
