"""After a change of extractor: extract the retained videos again, and say who must be filmed anew."""

from typing import Any

from sqlalchemy import select
from sqlalchemy.orm import Session

from gaitway import faults
from gaitway.access import consent
from gaitway.access.guard import Call, has_role, use_case
from gaitway.api.schemas import Job, ReextractionRequest, ReextractResult
from gaitway.jobs import queue
from gaitway.jobs.viewing import view
from gaitway.jobs.work import Step, Work
from gaitway.storage.layout import remove_unnamed, sequence_key, study_prefix
from gaitway.storage.tables import EnrollmentRow, JobRow, ParticipantRow, StudyRow
from gaitway.studies import clips
from gaitway.studies.encoding import fill_and_switch
from gaitway.studies.indexing import mismatch, start_encoding
from gaitway_models.errors import GaitwayError
from gaitway_models.extraction import VERSIONS
from gaitway_models.preprocessing import InputSpec

_CLIP_FAULTS = frozenset(
    {
        "unreadable_clip",
        "clip_too_large",
        "no_person",
        "several_people",
        "person_too_small",
        "too_few_frames",
        "not_walking",
    }
)


@use_case("reextraction.create", "steward")
def reextract(call: Call, request: ReextractionRequest, idempotency_key: str | None = None) -> Job:
    service, retry = call.service, queue.Retry.of(call, idempotency_key, request.model)
    with call.write() as session:
        study = call.study
        if job := retry.earlier(session):
            return view(call, job)
        consent.require_open(study)
        model = service.bundles.find(session, request.model).id if request.model else study.model
        if model != study.model and not has_role(call.key, "admin"):
            raise GaitwayError("forbidden", "Only an admin can change the study's model.")
        if service.settings.video_workers:
            clips.require_extractable(service, service.bundles.get(model).manifest.inputs)
        if study.encoding_job:
            raise GaitwayError(
                "conflict", f"Job {study.encoding_job} is encoding the gallery. Wait for it, or cancel it."
            )
        job = start_encoding(service, session, study, call.key, model, "reextraction")
        job.idempotency, job.fingerprint = retry.idempotency, retry.fingerprint
        call.audit(session, job=job.id, model=model)
    return view(call, job)


def _outdated(session: Session, study: StudyRow, version: str, inputs: InputSpec) -> list[EnrollmentRow]:
    """From another extractor, or not what the model reads. One that names no extractor is taken at its word."""
    rows = session.scalars(select(EnrollmentRow).join(ParticipantRow).where(consent.is_live(study)))
    return [row for row in rows if row.extractor not in (None, version) or mismatch(inputs, row)]


def run(work: Work) -> None:
    service, version = work.service, VERSIONS[work.service.settings.extractor]
    with service.records.read() as session:
        _, study = work.access(session)
        model = study.next_model or study.model
        inputs = service.bundles.get(model).manifest.inputs
        rows = [row for row in _outdated(session, study, version, inputs) if row.video_key]
    clips.require_extractable(service, inputs)
    replacements = {}
    for done, row in enumerate(rows):
        if columns := _extract_again(work, row.id, model, 0.9 * done / len(rows)):
            replacements[row.id] = columns
        work.make_way()

    def conclude(step: Step) -> None:
        film_again = sorted({row.participant_id for row in _outdated(step.session, step.study, version, inputs)})
        step.include([*film_again, *(row.participant_id for row in rows)])
        if replacements:
            step.study.calibration = None
        counts = {"enrollments": step.study.indexed, "extracted": len(replacements)}
        step.result = ReextractResult(bundle=model, extractor=version, film_again=film_again, **counts).model_dump()

    fill_and_switch(work, replacements, conclude)
    remove_unnamed(service, study.id, [study_prefix(study.id)])


def _extract_again(work: Work, enrollment_id: str, model: str, share: float) -> dict[str, Any] | None:
    """The new sequence waits beside the old one. An erasure of the person in `subjects` waits for this clip."""
    with work.step() as step:
        row = step.session.get(EnrollmentRow, enrollment_id)
        if (
            row is None
            or row.video_key is None
            or not consent.live_among(step.session, step.study, [row.participant_id])
        ):
            return None
        step.job.subjects = row.participant_id
    try:
        walk = clips.extract(work, row.video_key, model, row.options or {}, lambda _: work.progress(share))
        key = sequence_key(row.study_id, row.participant_id, row.id, work.job.id)
        work.service.require_space()
        clips.store_sequence(work.service, key, walk.sequence)
        columns = clips.columns_of(walk) | {"sequence_key": key}
    except FileNotFoundError:
        columns = None
    except GaitwayError as error:
        if error.code not in _CLIP_FAULTS:
            raise
        faults.log.info("A retained video was refused as %s", error.code)
        columns = None
    with work.step() as step:
        step.job.subjects = ""
    return columns


def present(study: StudyRow, job: JobRow, result: dict[str, Any], live: dict[str, ParticipantRow]) -> dict[str, Any]:
    return {**result, "film_again": sorted(live[each].pseudonym for each in result["film_again"] if each in live)}
