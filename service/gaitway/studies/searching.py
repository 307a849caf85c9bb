"""Searches and verifications: the request, and its job."""

from typing import Any

from sqlalchemy.orm import Session

from gaitway import faults
from gaitway.access import consent, mentions
from gaitway.access.guard import Call, use_case
from gaitway.api.schemas import Job, SearchRequest, VerifyRequest
from gaitway.gallery.base import GalleryLost, Hit, Scope
from gaitway.jobs import queue
from gaitway.jobs.at_once import run_at_once
from gaitway.jobs.viewing import view
from gaitway.jobs.waking import Lane
from gaitway.jobs.work import Work
from gaitway.service import Service
from gaitway.storage.layout import probe_prefix
from gaitway.storage.tables import EnrollmentRow, JobRow, ParticipantRow, StudyRow, new_id
from gaitway.studies import clips, indexing, ranking
from gaitway.studies.census import Census, census_of
from gaitway.studies.previews import preview_of
from gaitway.studies.uploads import IN_MEMORY_BYTES, Upload
from gaitway_models.descriptor import Descriptors
from gaitway_models.errors import GaitwayError


@use_case("search.create", "researcher")
def search(call: Call, request: SearchRequest, upload: Upload | None, idempotency_key: str | None = None) -> Job:
    return _submit(call, "search", request, upload, idempotency_key)


@use_case("verification.create", "researcher")
def verify(call: Call, request: VerifyRequest, upload: Upload | None, idempotency_key: str | None = None) -> Job:
    return _submit(call, "verification", request, upload, idempotency_key)


def _submit(call: Call, kind: str, request: SearchRequest, upload: Upload | None, idempotency_key: str | None) -> Job:
    service = call.service
    if (upload is None) == (request.enrollment is None):
        raise GaitwayError("invalid_request", "Send either clip, with its consent, or enrollment.")
    if upload and request.consent is None:
        raise GaitwayError("consent_required", "Name in consent the reference under which the clip was recorded.")
    retry = queue.Retry.of(call, idempotency_key, request.model_dump(), upload and upload.digest)
    reference = consent.consent_hash(service, call.study.id, request.consent) if upload and request.consent else None
    lane: Lane = upload.lane if upload else "sequence"
    params: dict[str, Any] = request.model_dump(include={"enrollment", "top_k", "tags"})

    params["options"] = clips.check_clip(call, request, upload)
    file = upload.file if upload else None

    def admit(session: Session) -> JobRow | None:
        _name_people(call, session, request, params)
        _check_consent(session, call.study, params, reference)
        if not (earlier := retry.earlier(session)):
            queue.require_room(service, session, call.study.id, lane)
        return earlier

    with service.records.read() as session:
        _name_people(call, session, request, params)
    columns = {"id": new_id(), "subjects": " ".join(call.subjects), "consent_hash": reference, **vars(retry)}
    detail = {"job": columns["id"], "consent": reference, "enrollment": request.enrollment}
    job = None
    if lane == "sequence" and (upload is None or upload.size <= IN_MEMORY_BYTES):
        job = run_at_once(call, run, queue.new_job(call.study, call.key, kind, lane, params, **columns), file, detail)
    if job is None:
        with service.records.read() as session:
            job = admit(session)
    if job:
        return view(call, job)
    key = reference and f"{probe_prefix(call.study.id, reference)}{columns['id']}.clip"
    with queue.storing(service, key, file), call.write() as session:
        if job := admit(session):
            service.blobs.delete([key] if key else [])
        else:
            job = queue.add(service, session, call.study, call.key, kind, lane, params, upload_key=key, **columns)
            call.audit(session, call.subjects, **detail)
    return view(call, job)


def _name_people(call: Call, session: Session, request: SearchRequest, params: dict[str, Any]) -> None:
    """Put the ids of the person claimed, and of the walker in an enrolled probe, in `params` and in the call."""
    consent.require_open(call.study)
    if isinstance(request, VerifyRequest):
        person = consent.find_participant(call.service, session, call.study, request.participant)
        mentions.note_own(person, request.tags)
        params.setdefault("participant", person.id)
    if request.enrollment:
        params["walker"] = _find_probe(session, call.study, request.enrollment).participant_id
    call.subjects = list(dict.fromkeys(params[role] for role in ("participant", "walker") if role in params))


def _find_probe(session: Session, study: StudyRow, enrollment_id: str) -> EnrollmentRow:
    probe = session.get(EnrollmentRow, enrollment_id)
    if probe is None or probe.study_id != study.id:
        raise faults.not_found("enrolment")
    return probe


def _check_consent(
    session: Session, study: StudyRow, params: dict[str, Any], reference: str | None
) -> EnrollmentRow | None:
    """For the probe and for the person claimed. Returns the probe if it is an enrolment."""
    if "participant" in params:
        consent.require_live(study, session.get(ParticipantRow, params["participant"]))
    if reference:
        consent.require_live_reference(session, study, reference)
        return None
    probe = _find_probe(session, study, params["enrollment"])
    consent.require_live(study, session.get(ParticipantRow, probe.participant_id))
    return probe


def run(work: Work) -> None:
    service, job = work.service, work.job
    study, probe, census = _look(work)
    walk = _stored_walk(service, probe) if probe else clips.read_upload(work, study.model)
    if job.lane == "video":  # Much may have changed during the extraction.
        study, _, census = _look(work)
    key = job.consent_hash and f"{probe_prefix(study.id, job.consent_hash)}{job.id}.json"
    preview = preview_of(walk.sequence).model_dump_json().encode() if key else None
    descriptors: dict[str, Descriptors] = {}
    strays: set[str] = set()  # Points whose records have gone, and which are about to be erased.
    while True:
        try:
            _catch_up(service, study, census)  # It takes the gallery's lock, so it comes before any file.
            with queue.storing_meanwhile(service, key, preview) as await_preview:
                if study.model not in descriptors:
                    descriptors[study.model] = _describe(work, study, probe, walk)
                hits = _nearest(work, study, census, descriptors[study.model], strays)
                await_preview()
                return _finish(work, study, census, walk, hits, key)
        except GalleryLost:
            if indexing.current(service, study.id).gallery == study.gallery:
                service.sweep_soon.set()
                raise
        except ranking.Outdated as outdated:
            strays |= outdated.strays
        study, _, census = _look(work)


def _stored_walk(service: Service, probe: EnrollmentRow) -> clips.Walk:
    try:
        return clips.Walk(clips.stored_sequence(service, probe.sequence_key), probe.quality)
    except FileNotFoundError:
        raise GaitwayError("conflict", "The enrolment was erased or replaced meanwhile. Ask again.") from None


def _describe(work: Work, study: StudyRow, probe: EnrollmentRow | None, walk: clips.Walk) -> Descriptors:
    if probe and probe.state == "indexed":
        with work.stage("encode"):
            stored = indexing.read_gallery(work.service, study).descriptors([probe.id])
        if stored:
            return stored[probe.id]
    return clips.encode(work, study.model, walk.sequence)


def _look(work: Work) -> tuple[StudyRow, EnrollmentRow | None, Census]:
    work.progress(0)
    with work.service.records.read() as session:
        _, study = work.access(session)
        probe = _check_consent(session, study, work.params, work.job.consent_hash)
        return study, probe, census_of(work.service, session, study)


def _catch_up(service: Service, study: StudyRow, census: Census) -> None:
    if census.pending > indexing.BATCH:
        raise GalleryLost
    if census.pending:
        indexing.index_pending(service, study.id)


def _nearest(work: Work, study: StudyRow, census: Census, descriptor: Descriptors, strays: set[str]) -> list[Hit]:
    service, params = work.service, work.params
    if not (study.indexed or census.pending):
        return []
    scope = Scope(params["tags"], params.get("participant"), census.lapsed, strays | {params["enrollment"]} - {None})
    with work.stage("search"):
        return indexing.read_gallery(service, study).search(descriptor, params["top_k"], scope)


def _finish(
    work: Work, study: StudyRow, census: Census, walk: clips.Walk, hits: list[Hit], preview: str | None
) -> None:
    with work.finishing() as step:
        _check_consent(step.session, step.study, work.params, work.job.consent_hash)
        ranking.require_current(step.session, hits)
        step.include(hit.participant for hit in hits)
        if not hits:  # Otherwise an enrolment holds the same tags.
            mentions.note_anybody(step.session, study.id, work.params["tags"])
        step.result = ranking.result_of(work, study, census, walk, hits)
        if not (step.job.params or {}).get("no_preview"):
            step.job.file_key = preview
