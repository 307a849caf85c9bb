"""Keys: stored as hashes, shown once."""

import secrets
from datetime import date

from sqlalchemy import select
from sqlalchemy.orm import Session

from gaitway import clock, faults
from gaitway.access import chain
from gaitway.access.consent import refuse_past
from gaitway.access.guard import Call, UseCase, key_digest, use_case
from gaitway.api.schemas import Key, KeyCreate, NewKey, Page
from gaitway.service import Service
from gaitway.storage.paging import Paging
from gaitway.storage.tables import KeyRow, StudyRow, new_id
from gaitway_models.errors import GaitwayError


def _view(row: KeyRow, study: StudyRow | None) -> Key:
    fields = {name: getattr(row, name) for name in ("id", "holder", "role", "expires_on", "revoked")}
    return Key(**fields, study=study.name if study else None, created_at=clock.moment(row.created_at))


def _issue(
    session: Session, study: StudyRow | None, holder: str, role: str, expires_on: date | None, token: str | None = None
) -> NewKey:
    token = token or f"gw_{secrets.token_hex(24)}"
    row = KeyRow(
        id=new_id(),
        digest=key_digest(token),
        study_id=study and study.id,
        holder=holder,
        role=role,
        expires_on=expires_on,
    )
    session.add(row)
    session.flush()
    return NewKey(**_view(row, study).model_dump(), key=token)


def _revoke(service: Service, session: Session, row: KeyRow) -> None:
    if not row.revoked:
        service.ledger.append(session, "revoke", key=row.id)
        row.revoked = True


@use_case("key.show", "researcher")
def who_am_i(call: Call) -> Key:
    with call.service.records.read() as session:
        return _view(call.key, session.get(StudyRow, call.key.study_id) if call.key.study_id else None)


@use_case("key.create", "steward")
def create_key(call: Call, request: KeyCreate) -> NewKey:
    if request.role == "admin" and call.key.role != "admin":
        raise GaitwayError("forbidden", "A steward cannot make an admin key.")
    if (request.role == "admin") != (call.scope is None):
        raise GaitwayError("invalid_request", "Make admin keys at /v1/keys, and all others at their study's /keys.")
    refuse_past("expires_on", request.expires_on)
    with call.write() as session:
        key = _issue(session, call.scope, request.holder, request.role, request.expires_on)
        call.audit(session, new_key=key.id, role=key.role, expires_on=key.expires_on)
    return key


@use_case("key.list", "steward")
def list_keys(call: Call, paging: Paging) -> Page[Key]:
    with call.service.records.read() as session:
        rows, cursor = paging.fetch(session, select(KeyRow).filter_by(study_id=call.scope and call.scope.id), KeyRow.id)
    return Page(items=[_view(row, call.scope) for row in rows], next=cursor)


@use_case("key.revoke", "steward")
def revoke_key(call: Call, key_id: str) -> Key:
    with call.write() as session:
        row = session.get(KeyRow, key_id)
        if row is None or row.study_id != (call.scope and call.scope.id):
            raise faults.not_found("key")
        _revoke(call.service, session, row)
        call.audit(session, revoked_key=row.id)
    return _view(row, call.scope)


create_admin_key = UseCase("admin_key.create", "admin", create_key.run)
list_admin_keys = UseCase("admin_key.list", "admin", list_keys.run)
revoke_admin_key = UseCase("admin_key.revoke", "admin", revoke_key.run)


def first_admin_key(service: Service) -> str | None:
    """Make one if there has never been any. Returns it if it was generated, and so must be shown."""
    given = service.settings.admin_key and service.settings.admin_key.get_secret_value().strip()
    with service.records.write() as session:
        digests = set(session.scalars(select(KeyRow.digest).filter_by(role="admin")))
        if digests:
            if given and key_digest(given) not in digests:
                faults.log.warning("GAITWAY_ADMIN_KEY sets only the first key. Use gaitway serve --new-admin-key.")
            return None
        key = _issue(session, None, "admin", "admin", None, given or None)
        chain.append(session, "admin_key.create", new_key=key.id, by="shell")
    return None if given else key.key


def issue_from_shell(service: Service, holder: str, expires_on: date | None = None, replace: bool = False) -> NewKey:
    """An admin key for someone who can read the records anyway. `replace` revokes all other admin keys."""
    with service.records.write() as session:
        others = session.scalars(select(KeyRow).filter_by(role="admin", revoked=False)).all() if replace else []
        for row in others:
            _revoke(service, session, row)
        key = _issue(session, None, holder, "admin", expires_on)
        chain.append(session, "admin_key.create", new_key=key.id, revoked_keys=[row.id for row in others], by="shell")
    return key
