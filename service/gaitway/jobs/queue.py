"""The jobs table as a queue: adding, claiming under a lease, and ending."""

import json
import secrets
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from typing import IO, Any

from sqlalchemy import bindparam, exc, func, select
from sqlalchemy.orm import Session

from gaitway import clock
from gaitway.access import chain, mentions
from gaitway.access.guard import Call
from gaitway.jobs.kinds import KINDS
from gaitway.jobs.waking import Lane
from gaitway.service import Service
from gaitway.storage.layout import UNFINISHED
from gaitway.storage.records import after_commit
from gaitway.storage.tables import JobRow, KeyRow, StudyRow, new_id
from gaitway_models.errors import GaitwayError

MAX_TRIES = 3
HEAD_START = clock.DAY
VOID_SECONDS = 30 * clock.DAY  # For this long, a job whose result is gone answers 410 and not 404.

_WAITING = (JobRow.status.in_(UNFINISHED), JobRow.lane == bindparam("lane"), JobRow.due <= bindparam("now"))
_FIRST = select(JobRow).where(*_WAITING).order_by(JobRow.rank).limit(1)
_FIRST_OF_STUDY = _FIRST.where(JobRow.study_id == bindparam("study"))
_STUDIES = select(JobRow.study_id).where(*_WAITING).distinct()
_URGENT = JobRow.kind.in_([name for name, kind in KINDS.items() if kind.urgent])
_DEPTH = select(func.count()).where(
    JobRow.status == "queued", JobRow.lane == bindparam("lane"), JobRow.study_id == bindparam("study")
)
_REPEATED = select(JobRow).where(JobRow.idempotency == bindparam("idempotency"))


@dataclass(frozen=True)
class Retry:
    """A request's `Idempotency-Key` and content, both as keyed hashes."""

    idempotency: str | None = None
    fingerprint: str | None = None

    @classmethod
    def of(cls, call: Call, idempotency_key: str | None, *content: Any) -> "Retry":
        if idempotency_key is None:
            return cls()
        hashed = call.service.keyed_hash
        return cls(
            hashed("retry", call.study.id, call.key.id, idempotency_key), hashed(call.action, json.dumps(content))
        )

    def earlier(self, session: Session) -> JobRow | None:
        job = session.scalar(_REPEATED, {"idempotency": self.idempotency}) if self.idempotency else None
        if job and job.fingerprint != self.fingerprint:
            raise GaitwayError("idempotency_conflict", "This Idempotency-Key came with another request. Use a new one.")
        return job


def require_room(service: Service, session: Session, study_id: str, lane: Lane) -> None:
    limit = service.settings.max_queued_jobs
    if session.connection().execute(_DEPTH, {"lane": lane, "study": study_id}).scalar_one() >= limit:
        detail = f"The study has {limit:,} such jobs waiting. Send this one when some have ended."
        raise GaitwayError("queue_full", detail, {"retry_after": 10})


def new_job(
    study: StudyRow, key: KeyRow | None, kind: str, lane: Lane, params: dict[str, Any], **columns: Any
) -> JobRow:
    now = clock.now()
    return JobRow(
        **{"id": new_id(), "subjects": "", **columns},
        study_id=study.id,
        key_id=key and key.id,
        kind=kind,
        lane=lane,
        params=params,
        status="queued",
        progress=0.0,
        tries=0,
        due=0.0,
        created_at=now,
        rank=now - HEAD_START * KINDS[kind].urgent,
    )


def add(
    service: Service,
    session: Session,
    study: StudyRow,
    key: KeyRow | None,
    kind: str,
    lane: Lane,
    params: dict[str, Any],
    **columns: Any,
) -> JobRow:
    job = new_job(study, key, kind, lane, params, **columns)
    session.add(job)
    after_commit(session, lambda: service.waker.notify(lane, job.id))
    return job


@contextmanager
def storing(service: Service, key: str | None, content: bytes | IO[bytes] | None) -> Iterator[None]:
    """Store a file for the record that the block commits. Without a key, nothing is stored."""
    with storing_meanwhile(service, key, content) as await_file:
        await_file()
        yield


@contextmanager
def storing_meanwhile(
    service: Service, key: str | None, content: bytes | IO[bytes] | None
) -> Iterator[Callable[[], None]]:
    """The same, but the block works while the disk does. It must call what it is given before it commits."""
    if key is None or content is None:
        yield lambda: None
        return
    with service.locks.writing_files():
        try:
            with ThreadPoolExecutor(1, "storing") as thread:
                yield thread.submit(service.blobs.put, key, content).result
        except exc.SQLAlchemyError:
            raise  # The commit may have happened; the sweep finds out.
        except Exception:
            _delete_file(service, key)
            raise


def main_subjects(job: JobRow) -> set[str]:
    """Those whom a job is about, as against a search's candidates, without whom its result still stands."""
    if job.kind == "search":
        walker = (job.result or job.params or {}).get("walker")
        return {walker} if walker else set()
    return set() if job.kind == "reextraction" else set(job.subjects.split())


def lease(service: Service, job: JobRow) -> None:
    job.status, job.lease, job.due = "running", secrets.token_hex(8), clock.now() + service.settings.lease_seconds
    job.tries += 1


def claim(service: Service, lane: Lane, served: dict[str, float], urgent_only: bool = False) -> JobRow | None:
    """Take a waiting job, or one whose lease has run out, of the study that was `served` longest ago."""
    waiting = _STUDIES.where(_URGENT) if urgent_only else _STUDIES
    first = _FIRST_OF_STUDY.where(_URGENT) if urgent_only else _FIRST_OF_STUDY
    while True:
        due = {"lane": lane, "now": clock.now()}
        with service.records.read() as session:
            studies = session.connection().scalars(waiting, due).all()
        if not studies:
            return None
        study_id = min(studies, key=lambda study: served.get(study, 0))
        with service.records.write() as session:
            job = session.scalar(first, {**due, "study": study_id})
            if job is None:
                continue
            if job.tries >= MAX_TRIES and not KINDS[job.kind].persistent:
                job.lease = None
                detail = "Three workers died on this job. If it has a clip, save the clip anew or send a shorter one."
                fail(service, session, job, GaitwayError("worker_lost", detail))
                continue
            lease(service, job)
        served[study_id] = clock.now()
        return job


def end(service: Service, session: Session, job: JobRow, result: dict[str, Any] | None) -> None:
    keep = KINDS[job.kind].keep
    job.status = "failed" if result is None else "succeeded"
    job.params, job.result, job.finished_at = None, result, clock.now()
    job.progress = job.progress if result is None else 1.0
    job.expires_at = None if keep is None else job.finished_at + keep
    if upload := job.upload_key:
        after_commit(session, lambda: _delete_file(service, upload))
    after_commit(session, service.metrics.jobs.labels(job.kind, job.status).inc)
    after_commit(session, lambda: service.watch.ended(job.id))


def _delete_file(service: Service, key: str) -> None:
    try:
        service.blobs.delete([key])
    except (GaitwayError, OSError):
        return  # No record names it, so the sweep removes it.


def fail(service: Service, session: Session, job: JobRow, error: GaitwayError) -> None:
    """A worker that is still at it finds out at its next step, and its result is refused."""
    study = session.get_one(StudyRow, job.study_id)
    job.error = {"code": error.code, "detail": error.detail, "context": error.context}
    texts = mentions.free_text(job.params or {})
    mentions.note_anybody(session, study.id, [*texts, error.detail] if job.lane == "study" else texts)
    end(service, session, job, None)
    if study.encoding_job == job.id:
        study.encoding_job = study.next_model = study.next_gallery = None
    key = session.get(KeyRow, job.key_id) if job.key_id else None
    chain.append(session, f"{job.kind}.run", study, key, outcome=error.code, subjects=job.subjects.split(), job=job.id)
    after_commit(session, service.metrics.refusals.labels(error.code).inc)


def void(job: JobRow, code: str) -> None:
    """Drop what an ended job holds. Whoever calls this deletes its file."""
    job.gone, job.result, job.error, job.file_key, job.file = code, None, None, None, None
    job.idempotency = job.fingerprint = job.consent_hash = None
    job.expires_at = None if job.export else clock.now() + VOID_SECONDS
