"""Enrolling a clip: the request, and its job."""

import json
from typing import Any

from sqlalchemy import select
from sqlalchemy.orm import Session

from gaitway.access import mentions
from gaitway.access.consent import find_participant, require_live, require_open
from gaitway.access.guard import Call, use_case
from gaitway.api.schemas import EnrollRequest, EnrollResult, Job
from gaitway.gallery.base import GalleryLost, Point
from gaitway.jobs import queue
from gaitway.jobs.viewing import view
from gaitway.jobs.work import Step, Work
from gaitway.storage.layout import sequence_key, video_key
from gaitway.storage.tables import EnrollmentRow, JobRow, ParticipantRow, StudyRow, new_id
from gaitway.studies import clips
from gaitway.studies.census import extractors_in
from gaitway.studies.indexing import write_gallery
from gaitway.studies.uploads import Upload
from gaitway_models.errors import GaitwayError
from gaitway_models.extraction import VERSIONS


@use_case("enrollment.create", "researcher")
def enroll(call: Call, request: EnrollRequest, upload: Upload | None, idempotency_key: str | None = None) -> Job:
    service = call.service
    if upload is None:
        raise GaitwayError("invalid_request", "clip: send a video or a sequence file.")
    retry = queue.Retry.of(call, idempotency_key, request.model_dump(), upload.digest)

    def admit(session: Session) -> tuple[ParticipantRow, JobRow | None]:
        require_open(call.study)
        person = find_participant(service, session, call.study, request.participant)
        call.subjects = [person.id]
        require_live(call.study, person)
        if not (earlier := retry.earlier(session)):
            queue.require_room(service, session, call.study.id, upload.lane)
        return person, earlier

    with service.records.read() as session:
        person, job = admit(session)
    if job:
        return view(call, job)
    options = clips.check_clip(call, request, upload)
    source = service.keyed_hash("clip", upload.digest, json.dumps(options))
    params = {"visit": request.visit, "tags": request.tags, "options": options, "source": source}
    key = video_key(call.study.id, person.id, job_id := new_id())
    with queue.storing(service, key, upload.file), call.write() as session:
        person, job = admit(session)
        if job:
            service.blobs.delete([key])
        else:
            mentions.note_own(person, mentions.free_text(params))
            columns = {"id": job_id, "subjects": person.id, "upload_key": key, **vars(retry)}
            job = queue.add(service, session, call.study, call.key, "enrollment", upload.lane, params, **columns)
            call.audit(session, [person.id], job=job.id)
    return view(call, job)


def run(work: Work) -> None:
    """The point is stored first and the record last, so that a job that has succeeded can be searched."""
    service, job = work.service, work.job
    study, twin = _look(work, source=work.params["source"], participant_id=job.subjects)
    if twin:
        return _finish_as_duplicate(work, twin)
    walk = clips.read_upload(work, study.model)
    columns = clips.columns_of(walk)
    model, descriptor = study.model, clips.encode(work, study.model, walk.sequence)
    key = sequence_key(study.id, job.subjects, job.id, job.id)
    with work.stage("store"), work.gallery_lock(), service.locks.writing_files():
        study, twin = _look(work, digest=columns["digest"])
        if twin:
            return _finish_as_duplicate(work, twin)
        if study.model != model:
            descriptor = clips.encode(work, study.model, walk.sequence)
        if study.next_model:
            inputs = service.bundles.get(study.next_model).manifest.inputs
            inputs.check(frozenset(walk.sequence.arrays), walk.sequence.extractor, columns["silhouette_size"])
        service.require_space()
        clips.store_sequence(service, key, walk.sequence)
        state = "indexed"
        try:
            write_gallery(service, study).add([Point(job.id, job.subjects, descriptor, work.params["tags"])])
        except GalleryLost:
            state = "pending"
            service.sweep_soon.set()
        with work.finishing() as step:
            if step.study.gallery != study.gallery:  # The lock has failed, as it does when PostgreSQL restarts.
                state = "pending"
            _record(work, step, {**columns, "state": state, "sequence_key": key})
    return None


def _look(work: Work, **same: str) -> tuple[StudyRow, EnrollmentRow | None]:
    """Check access and consent again, and find an enrolment of the same walk."""
    work.progress(0)
    with work.service.records.read() as session:
        _, study = work.access(session)
        require_live(study, session.get(ParticipantRow, work.job.subjects))
        if "participant_id" not in same:
            same["study_id"] = study.id
        return study, session.scalars(select(EnrollmentRow).filter_by(**same)).first()


def _record(work: Work, step: Step, columns: dict[str, Any]) -> None:
    study, job = step.study, step.job
    person = require_live(study, step.session.get(ParticipantRow, job.subjects))
    row = EnrollmentRow(id=job.id, study_id=study.id, participant_id=person.id, **work.params, **columns)
    if job.lane == "video" and "retain_video" in person.scopes:
        row.video_key, job.upload_key = job.upload_key, None
    warnings = clips.mixing_warnings(row.extractor, extractors_in(step.session, study))
    step.session.add(row)
    study.indexed += row.state == "indexed"
    study.revision += 1
    _set_result(step, row, False, warnings)


def _finish_as_duplicate(work: Work, twin: EnrollmentRow) -> None:
    if twin.participant_id != work.job.subjects:
        detail = f"This walk is enrolled for another participant, as {twin.id}. Check whose clip it is."
        raise GaitwayError("duplicate_clip", detail, {"enrollment": twin.id})
    warnings = []
    if (twin.visit, twin.tags) != (work.params["visit"], work.params["tags"]):
        warnings.append(
            "The walk keeps its first visit and tags. To change them, delete the enrolment and send it again."
        )
    if work.job.lane == "video" and twin.extractor != VERSIONS[work.service.settings.extractor]:
        warnings.append(
            f"The walk keeps what {twin.extractor} extracted. To renew that, delete the enrolment and send it again."
        )
    with work.finishing() as step:
        require_live(step.study, step.session.get(ParticipantRow, twin.participant_id))
        if step.session.get(EnrollmentRow, twin.id) is None:
            raise GaitwayError("conflict", "An enrolment of this walk was being erased. Send it again.")
        if warnings:
            mentions.note_anybody(step.session, step.study.id, mentions.free_text(work.params))
        _set_result(step, twin, True, warnings)


def _set_result(step: Step, row: EnrollmentRow, duplicate: bool, warnings: list[str]) -> None:
    step.detail = {"enrollment": row.id, "duplicate": duplicate}
    step.result = EnrollResult(
        bundle=step.study.model,
        extractor=row.extractor,
        quality=row.quality,
        warnings=[*row.quality.get("warnings", ()), *warnings],
        enrollment=row.id,
        participant=row.participant_id,
        duplicate=duplicate,
    ).model_dump(mode="json")


def present(study: StudyRow, job: JobRow, result: dict[str, Any], live: dict[str, ParticipantRow]) -> dict[str, Any]:
    return {**result, "participant": live[result["participant"]].pseudonym}
