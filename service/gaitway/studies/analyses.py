"""Asking for an evaluation, a calibration or an export. `gaitway.analysis` does the work."""

from sqlalchemy import select

from gaitway.access import consent
from gaitway.access.guard import Call, use_case
from gaitway.analysis.schemas import CalibrationRequest, EvaluationRequest, ExportRequest, Selection, StudyDistances
from gaitway.api.schemas import Job
from gaitway.jobs import queue
from gaitway.jobs.viewing import view
from gaitway.storage.records import chunks
from gaitway.storage.tables import ParticipantRow


@use_case("evaluation.create", "researcher")
def evaluate(call: Call, request: EvaluationRequest, idempotency_key: str | None = None) -> Job:
    return _submit(call, "evaluation", request, idempotency_key, request.gallery, request.probes)


@use_case("calibration.create", "steward")
def calibrate(call: Call, request: CalibrationRequest, idempotency_key: str | None = None) -> Job:
    return _submit(call, "calibration", request, idempotency_key)


@use_case("export.create", "steward")
def export(call: Call, request: ExportRequest, idempotency_key: str | None = None) -> Job:
    return _submit(call, "export", request, idempotency_key)


def _submit(call: Call, kind: str, request: Selection, idempotency_key: str | None, *more: Selection | None) -> Job:
    service, params = call.service, request.model_dump(mode="json")
    retry = queue.Retry.of(call, idempotency_key, params)
    names = {name for selection in (request, *more) if selection for name in selection.participants}
    service.require_space()
    with call.write() as session:
        study = call.study
        if params.get("kind") != "participant":  # The right of access outlasts the study.
            consent.require_open(study)
        if not (job := retry.earlier(session)):
            queue.require_room(service, session, study.id, "study")
            known = select(ParticipantRow).filter_by(study_id=study.id)
            batches = chunks([name for name in names if name.isprintable()])
            people = [each for it in batches for each in session.scalars(known.where(ParticipantRow.pseudonym.in_(it)))]
            for name in names - {person.pseudonym for person in people}:
                consent.find_participant(service, session, study, name if name.isprintable() else "")
            for person in people:
                person.mentioned = True
            ids = [person.id for person in people]
            job = queue.add(
                service, session, study, call.key, kind, "study", params, subjects=" ".join(ids), **vars(retry)
            )
            call.audit(session, ids, job=job.id, kind=params.get("kind"), purpose=params.get("purpose"))
    return view(call, job)


@use_case("distances.show", "researcher")
def show_distances(call: Call) -> StudyDistances:
    from gaitway.analysis.distances import study_distances

    consent.require_open(call.study)
    distances = study_distances(call.service, call.study)
    call.audit_read()
    return distances
