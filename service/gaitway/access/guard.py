"""The door to every use case: the key, its rate, its role and its study, with each refusal audited.

A transport calls `use_case.admit(...)` before it reads a request's body, then `use_case(call, ...)`.
"""

import hashlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar, get_args

from sqlalchemy import bindparam, exc, select
from sqlalchemy.orm import Session

from gaitway import clock, faults
from gaitway.access import chain
from gaitway.api.schemas import Role
from gaitway.service import Service
from gaitway.storage.tables import KeyRow, StudyRow
from gaitway_models.errors import GaitwayError

P = ParamSpec("P")
R = TypeVar("R")
ROLES: tuple[str, ...] = get_args(Role)

_KEY = select(KeyRow).where(KeyRow.digest == bindparam("digest"))
_STUDY = (
    select(StudyRow).where(StudyRow.name == bindparam("name")).order_by(StudyRow.deleted, StudyRow.id.desc()).limit(1)
)
_BOTH = select(KeyRow, StudyRow).join(StudyRow, StudyRow.id == bindparam("study")).where(KeyRow.id == bindparam("key"))


def key_digest(token: str) -> str:
    """Keys are long and random, so a fast hash is enough."""
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()


def bearer_key(authorization: str) -> str | None:
    scheme, _, token = authorization.partition(" ")
    return token.strip() if scheme.lower() == "bearer" else None


def has_role(key: KeyRow, role: str) -> bool:
    return ROLES.index(key.role) >= ROLES.index(role)


def require_valid(key: KeyRow | None) -> KeyRow:
    if key is None:
        raise GaitwayError(
            "unauthorized",
            "The key is missing, or is not one of this service's. Check the address, and give the whole key: in "
            "GAITWAY_KEY, or in the header 'Authorization: Bearer KEY'.",
        )
    if key.revoked or (key.expires_on and key.expires_on < clock.today()):
        state = "been revoked" if key.revoked else "expired"
        raise GaitwayError("unauthorized", f"The key has {state}. Ask a steward or an admin for a new one.")
    return key


def recheck(session: Session, key_id: str, study_id: str) -> tuple[KeyRow, StudyRow]:
    """Both as they are now, unless access has ended."""
    key, study = session.execute(_BOTH, {"key": key_id, "study": study_id}).one()
    if study.deleted:
        raise faults.not_found("study")
    return require_valid(key), study


@dataclass
class Call:
    """An admitted request."""

    service: Service
    action: str
    sender: KeyRow | None = None
    scope: StudyRow | None = None  # None for a call about the whole service.
    subjects: list[str] = field(default_factory=list)  # Whom a refusal concerns.
    wait: float = 0  # Seconds for which the sender waits for the job's end.
    refused: bool = False

    @property
    def key(self) -> KeyRow:
        return require_valid(self.sender)

    @property
    def study(self) -> StudyRow:
        if self.scope is None:
            raise faults.not_found("study")
        return self.scope

    @contextmanager
    def write(self) -> Iterator[Session]:
        """A transaction in which access holds, and in which `study` is current and may be changed."""
        with self.service.records.write() as session:
            if self.scope is None:
                require_valid(session.get(KeyRow, self.key.id))
                yield session
                return
            admitted, (_, self.scope) = self.scope, recheck(session, self.key.id, self.scope.id)
            try:
                yield session
                session.flush()
            except BaseException:
                self.scope = admitted  # The rollback empties the other.
                raise

    def audit(self, session: Session, subjects: Iterable[str] = (), **detail: Any) -> None:
        chain.append(session, self.action, self.scope, self.sender, subjects=subjects, **detail)

    def audit_read(self, subjects: Iterable[str] = (), **detail: Any) -> None:
        """Before what was read leaves the service."""
        with self.service.records.write() as session:
            self.audit(session, subjects, **detail)

    def refuse(self, error: Exception, audited: bool = True) -> GaitwayError:
        """Count and audit the call's refusal, once however often this is called."""
        fault = faults.translate(error)
        if not self.refused:
            self.refused = True
            self.service.metrics.refusals.labels(fault.code).inc()
            if audited and fault.code != "records_unavailable":
                with suppress(exc.OperationalError), self.service.records.write() as session:
                    chain.append(
                        session, self.action, self.scope, self.sender, outcome=fault.code, subjects=self.subjects
                    )
        return fault


@dataclass(frozen=True)
class UseCase(Generic[P, R]):
    action: str
    role: Role
    run: Callable[Concatenate[Call, P], R]
    after_deletion: bool = False  # An admin can still follow a study's erasure.

    def admit(self, service: Service, token: str | None, study: str | None = None, address: str = "") -> Call:
        call = Call(service, self.action)
        try:
            with service.records.read() as session:
                call.sender = session.scalar(_KEY, {"digest": key_digest(token)}) if token else None
                if study is not None and study.isprintable():
                    call.scope = session.scalar(_STUDY, {"name": study})
            self._check(call, study is not None, address)
        except Exception as error:
            flood = isinstance(error, GaitwayError) and error.code == "rate_limited"
            sender = call.sender.id if call.sender else address
            raise call.refuse(error, audited=not flood or service.rates.is_first_refusal(sender)) from None
        return call

    def _check(self, call: Call, in_study: bool, address: str) -> None:
        try:
            key = call.key
        except GaitwayError:
            call.service.rates.count_stranger(address)
            raise
        call.service.rates.count_key(key.id)
        if in_study and (key.study_id not in (None, call.study.id) or (call.study.deleted and not self.after_deletion)):
            raise faults.not_found("study")
        if not has_role(key, self.role):
            raise GaitwayError("forbidden", f"This needs the role {self.role}; the key's role is {key.role}.")

    def __call__(self, call: Call, *args: P.args, **kwargs: P.kwargs) -> R:
        try:
            if call.action != self.action:
                raise PermissionError("the call was admitted to another use case")
            return self.run(call, *args, **kwargs)
        except Exception as error:
            raise call.refuse(error) from None


def use_case(
    action: str, role: Role, after_deletion: bool = False
) -> Callable[[Callable[Concatenate[Call, P], R]], UseCase[P, R]]:
    return lambda run: UseCase(action, role, run, after_deletion)
