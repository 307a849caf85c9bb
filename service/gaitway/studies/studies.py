"""Studies themselves."""

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from gaitway import clock
from gaitway.access import chain, consent
from gaitway.access.guard import Call, use_case
from gaitway.api.schemas import Page, Study, StudyChange, StudyCreate
from gaitway.jobs import queue
from gaitway.storage.paging import Paging
from gaitway.storage.tables import EnrollmentRow, JobRow, ParticipantRow, StudyRow, new_id
from gaitway.studies.encoding import require_readable
from gaitway.studies.indexing import gallery_name, start_encoding
from gaitway_models.errors import GaitwayError


def _view(session: Session, study: StudyRow) -> Study:
    by_extractor = select(EnrollmentRow.extractor, func.count()).filter_by(study_id=study.id)
    counts = session.execute(by_extractor.group_by(EnrollmentRow.extractor)).all()
    calibration = study.calibration
    return Study(
        **{name: getattr(study, name) for name in ("name", "purpose", "approval", "ends_on", "model", "next_model")},
        ended=consent.has_ended(study),
        job=study.encoding_job,
        participants=session.execute(select(func.count()).where(ParticipantRow.study_id == study.id)).scalar_one(),
        enrollments=sum(count for _, count in counts),
        extractors={extractor: count for extractor, count in counts if extractor},
        calibration=calibration if calibration and calibration["bundle"] == study.model else None,
        created_at=clock.moment(study.created_at),
    )


@use_case("study.create", "admin")
def create_study(call: Call, request: StudyCreate) -> Study:
    service = call.service
    if not request.accept_terms:
        raise GaitwayError("invalid_request", "accept_terms must be true: research only, on people who consent.")
    consent.refuse_past("ends_on", request.ends_on)
    wanted = request.model or service.default_model
    with call.write() as session:
        if session.scalar(select(StudyRow.id).filter_by(name=request.name, deleted=False)):
            raise GaitwayError("already_exists", "Another study has this name. Choose a new one.")
        fields = request.model_dump(include={"name", "purpose", "approval", "ends_on"})
        study = StudyRow(id=new_id(), model=service.bundles.find(session, wanted).id, **fields)
        study.gallery = gallery_name(study.id)
        session.add(study)
        chain.append(session, call.action, study, call.key, model=study.model, ends_on=study.ends_on, terms="accepted")
        return _view(session, study)


@use_case("study.show", "researcher")
def show_study(call: Call) -> Study:
    with call.service.records.read() as session:
        return _view(session, call.study)


@use_case("study.list", "researcher")
def list_studies(call: Call, paging: Paging) -> Page[Study]:
    query = select(StudyRow).filter_by(deleted=False)
    if call.key.study_id:
        query = query.filter_by(id=call.key.study_id)
    with call.service.records.read() as session:
        studies, cursor = paging.fetch(session, query, StudyRow.id)
        return Page(items=[_view(session, study) for study in studies], next=cursor)


@use_case("study.change", "admin")
def change_study(call: Call, request: StudyChange) -> Study:
    service, changes = call.service, request.model_dump(exclude_none=True, exclude={"model"})
    with call.write() as session:
        study = call.study
        if request.ends_on and request.ends_on != study.ends_on:
            consent.refuse_past("ends_on", request.ends_on)
            if request.ends_on < study.ends_on:
                service.ledger.append(session, "shorten", study=study.id, ends_on=request.ends_on.isoformat())
            service.sweep_soon.set()
        for name, value in changes.items():
            setattr(study, name, value)
        study.revision += 1
        model = request.model and service.bundles.find(session, request.model).id
        if model and model != (study.next_model or study.model):
            _change_model(call, session, model)
        call.audit(session, changed=sorted(changes), ends_on=request.ends_on, model=model, job=study.encoding_job)
        return _view(session, study)


def _change_model(call: Call, session: Session, model: str) -> None:
    service, study = call.service, call.study
    if model == study.model:
        kept = GaitwayError("cancelled", "The study was set back to the model that it has.")
        queue.fail(service, session, session.get_one(JobRow, study.encoding_job), kept)
        return
    consent.require_open(study)
    require_readable(service, session, study, model)
    start_encoding(service, session, study, call.key, model)
