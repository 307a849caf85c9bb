"""The first half of an erasure: one transaction removes the records, and queues the job that removes the bytes.

Each erasure is written to the ledger first, unless it is being replayed from there.
"""

from collections import Counter
from collections.abc import Collection, Sequence
from typing import Any, Literal

from sqlalchemy import ColumnElement, delete, or_, select
from sqlalchemy.orm import Session

from gaitway import clock, faults
from gaitway.access import consent, mentions
from gaitway.access.guard import Call, use_case
from gaitway.api.schemas import Job
from gaitway.jobs import queue
from gaitway.jobs.viewing import view
from gaitway.service import Service
from gaitway.storage import layout
from gaitway.storage.records import chunks
from gaitway.storage.tables import EnrollmentRow, JobRow, KeyRow, ModelRow, ParticipantRow, StudyRow, Tombstone
from gaitway.studies import ranking
from gaitway_models.errors import GaitwayError

Reason = Literal["requested", "expired", "replayed"]


@use_case("participant.erase", "steward")
def withdraw(call: Call, pseudonym: str) -> Job:
    service = call.service
    with call.write() as session:
        person = consent.find_participant(service, session, call.study, pseudonym)
        job = forget_people(service, session, call.study, call.key, [person], "requested")
        call.audit(session, [person.id], job=job.id)
    return view(call, job)


@use_case("enrollment.erase", "steward")
def erase_enrollment(call: Call, enrollment_id: str) -> Job:
    with call.write() as session:
        row = session.get(EnrollmentRow, enrollment_id)
        if row is None or row.study_id != call.study.id:
            raise faults.not_found("enrolment")
        job = forget_enrollment(call.service, session, call.study, call.key, row, "requested")
        call.audit(session, [row.participant_id], job=job.id, enrollment=row.id)
    return view(call, job)


@use_case("study.erase", "admin")
def erase_study(call: Call) -> Job:
    with call.write() as session:
        job = forget_study(call.service, session, call.study, call.key, "requested")
        call.audit(session, job=job.id)
    return view(call, job)


def forget_people(
    service: Service,
    session: Session,
    study: StudyRow,
    key: KeyRow | None,
    people: Sequence[ParticipantRow],
    why: Reason,
) -> JobRow:
    ids = [person.id for person in people]
    remains = [
        (consent.pseudonym_hash(service, study.id, person.pseudonym), person.consent_hashes) for person in people
    ]
    plan = _Plan(service, session, study, "participant", why, participants=ids, tombstones=remains)
    references = {each for person in people for each in person.consent_hashes}
    plan.name_bundles(people)
    plan.erase_mentions([person.pseudonym for person in people if person.mentioned])
    plan.remove_enrollments(EnrollmentRow.participant_id.in_(ids))
    plan.counts["participants"] = len(people)
    session.execute(delete(ParticipantRow).where(ParticipantRow.id.in_(ids)))
    leave_tombstones(session, study.id, remains)
    holders = select(ParticipantRow.consent_hash).filter_by(study_id=study.id)
    shared = set(session.scalars(holders.where(ParticipantRow.consent_hash.in_(references))))
    leaving, ended = set(ids), references - shared
    for job in plan.jobs(ids, references):
        if queue.main_subjects(job) & leaving or job.consent_hash in ended:
            plan.erase_job(job)
            continue
        if job.consent_hash in shared:
            plan.erase_probe(job)
        plan.drop_candidates(job, "participant", leaving)
    plan.prefixes += [layout.person_prefix(study.id, person) for person in ids]
    plan.prefixes += [layout.probe_prefix(study.id, reference) for reference in references]
    return plan.queue(key, participants=ids, people=ids)


def leave_tombstones(session: Session, study_id: str, remains: Sequence[tuple[str, list[str]]]) -> None:
    for digest, references in remains:
        earlier = session.get(Tombstone, (study_id, digest))
        known = sorted({*references, *(earlier.consent_hashes if earlier else ())})
        session.merge(Tombstone(study_id=study_id, digest=digest, consent_hashes=known))


def forget_enrollment(
    service: Service, session: Session, study: StudyRow, key: KeyRow | None, row: EnrollmentRow, why: Reason
) -> JobRow:
    plan = _Plan(service, session, study, "enrollment", why, enrollment=row.id)
    person = session.get_one(ParticipantRow, row.participant_id)
    plan.name_bundles([person])
    plan.remove_enrollments(EnrollmentRow.id == row.id)
    for job in plan.jobs([person.id]):
        held = job.result or job.params or {}
        if job.kind == "search" and row.id not in (held.get("probe"), held.get("enrollment")):
            plan.drop_candidates(job, "enrollment", [row.id])
        elif job.kind not in ("enrollment", "reextraction") or held.get("enrollment") == row.id:
            plan.erase_job(job, "conflict")
    plan.prefixes.append(layout.person_prefix(study.id, person.id))
    return plan.queue(key, enrollments=[row.id], people=[person.id])


def forget_videos(
    service: Service, session: Session, study: StudyRow, key: KeyRow | None, person: ParticipantRow, why: Reason
) -> JobRow | None:
    """For someone who has taken back `retain_video`. The narrowed consent is what the ledger holds."""
    retained = select(EnrollmentRow).filter_by(participant_id=person.id).where(EnrollmentRow.video_key.is_not(None))
    if not (rows := session.scalars(retained).all()):
        return None
    plan = _Plan(service, session, study, "videos", why)
    for row in rows:
        row.video_key = None
    plan.counts["videos"] = len(rows)
    for job in plan.jobs([person.id]):
        if job.kind == "export" and (job.export or job.params or {}).get("kind") == "participant":
            plan.erase_job(job, "conflict")
    plan.prefixes.append(layout.person_prefix(study.id, person.id))
    return plan.queue(key, people=[person.id])


def forget_study(service: Service, session: Session, study: StudyRow, key: KeyRow | None, why: Reason) -> JobRow:
    plan = _Plan(service, session, study, "study", why)
    people = session.scalars(select(ParticipantRow).filter_by(study_id=study.id)).all()
    plan.name_bundles(people)
    plan.counts["participants"], plan.whole = len(people), True
    plan.remove_enrollments(EnrollmentRow.study_id == study.id)
    for table in (ParticipantRow, Tombstone):
        session.execute(delete(table).filter_by(study_id=study.id))
    for job in session.scalars(select(JobRow).where(JobRow.study_id == study.id, JobRow.kind != "erasure")).all():
        plan.erase_job(job, "study_ended")
    for each in session.scalars(select(KeyRow).filter_by(study_id=study.id)):
        each.revoked = True
    study.deleted, study.calibration = True, None
    plan.prefixes.append(layout.study_prefix(study.id))
    return plan.queue(key)


class _Plan:
    """Collects what the job must remove, and what its receipt will say."""

    def __init__(self, service: Service, session: Session, study: StudyRow, scope: str, why: Reason, **entry: Any):
        self._service, self._session, self._study, self._scope, self._why = service, session, study, scope, why
        self.counts = Counter({"participants": 0, "enrollments": 0, "videos": 0, "job_results": 0})
        self.prefixes = [layout.reports_prefix(study.id)]
        self.whole = False
        self._awaited: list[str] = []
        self._exports: list[dict[str, Any]] = []
        self._bundles: list[str] = []
        if why != "replayed" and scope != "videos":
            service.ledger.append(session, scope, study=study.id, **entry)

    def name_bundles(self, people: Sequence[ParticipantRow]) -> None:
        hashed = self._service.bundles.subject_hash
        names = {hashed(name) for person in people for name in (person.id, person.pseudonym)}
        models = self._session.execute(select(ModelRow.id, ModelRow.subjects))
        self._bundles = [model for model, subjects in models if names.intersection(subjects)]

    def remove_enrollments(self, which: ColumnElement[bool]) -> None:
        row, texts = EnrollmentRow, []
        removed = delete(row).where(which).returning(row.state, row.video_key, row.visit, row.tags)
        for state, video, visit, tags in self._session.execute(removed).all():
            self.counts.update(enrollments=1, videos=int(video is not None))
            self._study.indexed -= state == "indexed"
            texts += [visit, *tags]
        if not self.whole:
            mentions.note_anybody(self._session, self._study.id, texts)

    def erase_mentions(self, pseudonyms: Sequence[str]) -> None:
        """An analysis's error can quote a pseudonym that was sent as a visit or a tag."""
        if pseudonyms:
            self.whole = True
            failed = select(JobRow).filter_by(study_id=self._study.id, lane="study", status="failed", gone=None)
            for job in self._session.scalars(failed).all():
                if any(pseudonym in (job.error or {}).get("detail", "") for pseudonym in pseudonyms):
                    self.erase_job(job)

    def jobs(self, people: Collection[str], references: Collection[str] = ()) -> list[JobRow]:
        query = select(JobRow.id, JobRow.subjects, JobRow.consent_hash).where(JobRow.kind != "erasure")
        query = query.where(JobRow.study_id == self._study.id)
        if len(people) == 1:  # For many, one pass here is quicker than a pattern for each.
            query = query.where(or_(JobRow.consent_hash.in_(references), JobRow.subjects.contains(*people)))
        wanted = {*people, *references}
        rows = self._session.execute(query)
        ids = [job for job, subjects, reference in rows if not wanted.isdisjoint([reference, *subjects.split()])]
        return [job for each in chunks(ids) for job in self._session.scalars(select(JobRow).where(JobRow.id.in_(each)))]

    def erase_job(self, job: JobRow, code: str = "participant_withdrawn") -> None:
        if job.export:
            holder = self._session.get_one(KeyRow, job.key_id).holder
            made = clock.moment(job.created_at).isoformat()
            self._exports.append({"job": job.id, "kind": job.export["kind"], "holder": holder, "created_at": made})
        if job.status in layout.UNFINISHED:
            self._stop(job, code, "Data that this job needed has been erased.")
        elif not job.gone and (job.result is not None or job.lane == "study"):  # An analysis's error can name people.
            self.counts["job_results"] += 1
            self.whole |= job.result is None
            queue.void(job, "result_erased")
        job.fingerprint = job.idempotency = None
        if job.lease:
            self._awaited.append(job.id)

    def erase_probe(self, job: JobRow) -> None:
        """Others share the reference, so the walker may or may not be the person who is erased."""
        job.file_key = None
        if job.status in layout.UNFINISHED and job.lane == "video":
            self._stop(job, "participant_withdrawn", "Someone with this consent reference has withdrawn.")
        elif job.status in layout.UNFINISHED:  # It ends within moments, and its upload goes with it.
            job.params = {**(job.params or {}), "no_preview": True}
        if job.lease or job.status in layout.UNFINISHED:
            self._awaited.append(job.id)

    def drop_candidates(self, job: JobRow, field: str, ids: Collection[str]) -> None:
        if job.result and (before := job.result.get("candidates")):
            kept = [candidate for candidate in before if candidate[field] not in ids]
            if len(kept) < len(before):
                self.counts["job_results"] += 1
                job.result = ranking.keeping(self._study, job.result, kept)

    def queue(self, key: KeyRow | None, **targets: list[str]) -> JobRow:
        self._study.revision += 1
        receipt = {"scope": self._scope, "reason": self._why, "exports": self._exports, "bundles": self._bundles}
        params = {
            "receipt": receipt | self.counts,
            "prefixes": self.prefixes,
            "jobs": self._awaited,
            "whole": self.whole,
        }
        return queue.add(self._service, self._session, self._study, key, "erasure", "erasure", params | targets)

    def _stop(self, job: JobRow, code: str, cause: str) -> None:
        advice = "Send it again only if it is about someone else."
        queue.fail(self._service, self._session, job, GaitwayError(code, f"{cause} {advice}"))
