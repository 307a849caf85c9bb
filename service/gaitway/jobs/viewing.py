"""Jobs as their senders and the stewards see them. A result shows only people whose consent is live."""

import asyncio
import pkgutil
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from sqlalchemy import select
from sqlalchemy.orm import Session

from gaitway import clock, faults
from gaitway.access import consent
from gaitway.access.guard import Call, has_role, recheck, use_case
from gaitway.api.schemas import Job, JobError, Page, Preview
from gaitway.jobs import queue
from gaitway.jobs.kinds import KINDS
from gaitway.storage.layout import UNFINISHED
from gaitway.storage.paging import Paging
from gaitway.storage.tables import JobRow, ParticipantRow
from gaitway_models.errors import GaitwayError

_GONE = {
    "result_expired": "The result is no longer kept. Send the request again.",
    "result_erased": "The result was erased, with the data of someone in it.",
}


@dataclass(frozen=True)
class Download:
    name: str
    media_type: str
    pieces: Iterator[bytes]


def view(call: Call, job: JobRow) -> Job:
    """Raises if the result may not be shown."""
    if job.status in UNFINISHED:
        return _bare(job)
    with call.service.records.read() as session:
        return _bare(job, _result(call, session, job))


def _bare(job: JobRow, result: dict[str, Any] | None = None) -> Job:
    return Job(
        **{name: getattr(job, name) for name in ("id", "kind", "status", "progress")},
        result=result,
        error=JobError(**job.error) if job.error else None,
        created_at=clock.moment(job.created_at),
        finished_at=clock.moment(job.finished_at) if job.finished_at else None,
        expires_at=clock.moment(job.expires_at) if job.expires_at and not job.gone else None,
    )


def _require_kept(job: JobRow) -> None:
    if code := job.gone or (job.expires_at and job.expires_at < clock.now() and "result_expired"):
        raise GaitwayError(code, _GONE[code])


def _result(
    call: Call, session: Session, job: JobRow, live: dict[str, ParticipantRow] | None = None
) -> dict[str, Any] | None:
    _require_kept(job)
    if job.result is None or not (present := KINDS[job.kind].present):
        return job.result
    consent.require_open(call.study)
    if job.consent_hash and clock.moment(job.created_at).date() < clock.today():  # Consents end at midnight.
        consent.require_unexpired_reference(session, call.study, job.consent_hash)
    if live is None:
        live = consent.live_among(session, call.study, job.subjects.split())
    if not queue.main_subjects(job) <= live.keys():
        raise GaitwayError(
            "consent_expired", "The consent of the person in this job has expired. A steward can renew it."
        )
    shown: dict[str, Any] = pkgutil.resolve_name(present)(call.study, job, job.result, live)
    return shown


def _find(call: Call, session: Session, job_id: str) -> JobRow:
    job = session.get(JobRow, job_id)
    if job is None or job.study_id != call.study.id or not (job.key_id == call.key.id or has_role(call.key, "steward")):
        raise faults.not_found("job")
    return job


@use_case("job.show", "researcher", after_deletion=True)
def show_job(call: Call, job_id: str) -> Job:
    with call.service.records.read() as session:
        job = _find(call, session, job_id)
    shown = view(call, job)
    if shown.result and job.subjects:
        call.audit_read(job.subjects.split(), job=job.id)
    return shown


async def follow(call: Call, job: Job, seconds: float) -> Job:
    """The job once it has ended, or as it stands after `seconds`. Waiting holds no thread."""
    if job.status not in UNFINISHED or not seconds:
        return job
    await call.service.watch.wait(job.id, seconds)
    return await asyncio.to_thread(_again, call, job.id)


def _again(call: Call, job_id: str) -> Job:
    try:
        with call.service.records.read() as session:
            job = session.get_one(JobRow, job_id)
            if not KINDS[job.kind].persistent:
                _, call.scope = recheck(session, call.key.id, job.study_id)
            if job.status in UNFINISHED:
                return _bare(job)
            shown = _bare(job, _result(call, session, job))
        if shown.result and job.subjects and job.key_id != call.key.id:  # The job's own entry names its sender.
            call.audit_read(job.subjects.split(), job=job.id)
        return shown
    except Exception as error:
        raise call.refuse(error) from None


@use_case("job.list", "researcher", after_deletion=True)
def list_jobs(call: Call, paging: Paging, kind: str | None = None, status: str | None = None) -> Page[Job]:
    wanted = {"kind": kind, "status": status, "key_id": None if has_role(call.key, "steward") else call.key.id}
    query = select(JobRow).filter_by(study_id=call.study.id, **{name: it for name, it in wanted.items() if it})
    items, shown = [], []
    with call.service.records.read() as session:
        jobs, cursor = paging.fetch(session, query, JobRow.id, backwards=True)
        people = {person for job in jobs if KINDS[job.kind].present for person in job.subjects.split()}
        live = consent.live_among(session, call.study, people)
        for job in jobs:
            try:
                items.append(_bare(job, _result(call, session, job, live)))
            except GaitwayError:
                items.append(_bare(job))
            if items[-1].result:
                shown += job.subjects.split()
    if shown:
        call.audit_read(shown)
    return Page(items=items, next=cursor)


@use_case("job.cancel", "researcher")
def cancel_job(call: Call, job_id: str) -> Job:
    with call.write() as session:
        job = _find(call, session, job_id)
        if job.status in UNFINISHED:
            if KINDS[job.kind].persistent:
                raise GaitwayError("conflict", "An erasure cannot be cancelled.")
            if job.kind == "encoding" and not has_role(call.key, "admin"):
                raise GaitwayError("forbidden", "Only an admin can cancel a change of the model.")
            queue.fail(call.service, session, job, GaitwayError("cancelled", "The job was cancelled."))
        call.audit(session, job.subjects.split(), job=job.id)
    return view(call, job)


@use_case("job.preview", "researcher")
def show_probe(call: Call, job_id: str) -> Preview:
    with call.service.records.read() as session:
        job = _find(call, session, job_id)
        _require_kept(job)
        if job.status != "succeeded" or not job.consent_hash:
            raise faults.not_found("preview")
        consent.require_live_reference(session, call.study, job.consent_hash)
    preview = Preview.model_validate_json(b"".join(_stream(call, job)))
    call.audit_read(job=job.id, consent=job.consent_hash)
    return preview


@use_case("job.download", "researcher")
def download_file(call: Call, job_id: str) -> Download:
    with call.service.records.read() as session:
        job = _find(call, session, job_id)
        _require_kept(job)
        if job.file is None:
            raise faults.not_found("file")
        people, export = job.subjects.split(), job.export or {}
        if export.get("kind") != "participant":  # The right of access outlasts consent.
            _require_consenting(consent.live_among(session, call.study, people), people, export)
    pieces = _stream(call, job)
    call.audit_read(people, job=job.id)
    return Download(job.file["name"], job.file["media_type"], pieces)


def _require_consenting(live: dict[str, ParticipantRow], people: list[str], export: dict[str, Any]) -> None:
    training = export.get("purpose") == "training"
    if len(live) < len(people) or (training and not all("train" in person.scopes for person in live.values())):
        raise GaitwayError("result_expired", "The consent of someone in this file has ended or changed. Ask again.")


def _stream(call: Call, job: JobRow) -> Iterator[bytes]:
    try:
        if job.file_key:
            return call.service.blobs.stream(job.file_key)
    except FileNotFoundError:
        pass
    raise GaitwayError("result_erased", _GONE["result_erased"])
