"""The jobs that measure a study's own enrolments, and the one that takes them out of the service."""

from itertools import compress
from pathlib import Path

from gaitway.access.consent import live_among
from gaitway.analysis import exports
from gaitway.analysis.choosing import (
    choose,
    extractors_of,
    people_and_visits,
    refuse_more_than,
    trained_on,
    whole_people,
)
from gaitway.analysis.distances import current_point
from gaitway.analysis.planning import study_plan
from gaitway.analysis.schemas import (
    CalibrationRequest,
    CalibrationResult,
    EvaluationRequest,
    EvaluationResult,
    ExportRequest,
    ExportResult,
)
from gaitway.jobs.work import Step, Work
from gaitway.studies.data import Held, StudyData
from gaitway_models.bundle import checksum
from gaitway_models.errors import GaitwayError
from gaitway_models.evaluation import calibration as thresholds
from gaitway_models.evaluation import scoring
from gaitway_models.evaluation.partition import refuse_names

MAX_ENROLLMENTS = 20_000  # Their descriptors are held at once: 370 MB at the papers' size.
HTML = "text/html; charset=utf-8"


def evaluate(work: Work) -> None:
    from gaitway_models.evaluation.report import evaluation_report

    request, data = EvaluationRequest.model_validate(work.params), StudyData.of(work)
    chosen = choose(data, request)
    plan = study_plan(chosen, request)
    plan, chosen = plan.narrowed(), list(compress(chosen, plan.used))
    refuse_more_than(MAX_ENROLLMENTS, chosen, "An evaluation", "Select fewer, or export their descriptors.")
    refuse_names(
        () if request.different_people else trained_on(data, chosen),
        "The model was trained on these participants",
        "Select others; or, if they are other people with the same pseudonyms, say so with `different_people`.",
    )
    descriptors = data.descriptors(chosen)
    work.progress(0.3)
    evaluation = scoring.evaluate(plan, descriptors, data.bundle.manifest.distance, data.bundle.id)
    work.progress(0.7)
    result = EvaluationResult(
        **evaluation.summary.model_dump(), extractors=extractors_of(chosen), report=data.file_path
    )
    work.finish(result, _report(work, evaluation_report(evaluation)), HTML)


def calibrate(work: Work) -> None:
    request, data = CalibrationRequest.model_validate(work.params), StudyData.of(work)
    chosen, notes = _fit_to_calibrate(data, request)
    people, visits = people_and_visits(chosen)
    result = CalibrationResult(
        status="uncalibrated",
        missing=thresholds.what_is_missing(people, visits, request.false_match_rate),
        notes=notes,
        bundle=data.bundle.id,
        extractors=extractors_of(chosen),
        current=None,
        calibration=None,
        report=None,
    )
    if result.missing:
        result.missing += notes
        work.finish(result)
        return

    from gaitway_models.evaluation.report import calibration_report

    nearest = thresholds.Nearest.measure(data.descriptors(chosen), data.bundle.manifest.distance, people, visits)
    work.progress(0.4)
    calibration = thresholds.calibrate(nearest, request.false_match_rate, data.bundle.id)
    work.progress(0.7)
    result.status, result.calibration, result.report = "calibrated", calibration, data.file_path
    result.current = current_point(work.service, data.study, calibration)

    def store(step: Step) -> None:
        if step.study.gallery != data.study.gallery:
            raise GaitwayError("conflict", "The study's gallery was encoded anew meanwhile. Calibrate again.")
        step.study.calibration = calibration.model_dump(mode="json")
        step.study.revision += 1  # Searches count the gallery's people only once there is a threshold.
        step.detail["false_match_rate"] = request.false_match_rate

    work.finish(result, _report(work, calibration_report(calibration, nearest.profile(), result.current)), HTML, store)


def _fit_to_calibrate(data: StudyData, request: CalibrationRequest) -> tuple[list[Held], list[str]]:
    chosen, notes = choose(data, request), []
    # A model keeps the people of its training further apart than it will keep strangers.
    if seen := set() if request.different_people else trained_on(data, chosen):
        chosen = [held for held in chosen if held.participant.pseudonym not in seen]
        notes.append(f"People on whom the model was trained are left out: {len(seen):,}.")
    if len(chosen) > MAX_ENROLLMENTS:
        chosen = whole_people(chosen, MAX_ENROLLMENTS)
        notes.append(f"A sample of people with {MAX_ENROLLMENTS:,} enrolments was measured.")
    return chosen, notes


def _report(work: Work, page: str) -> Path:
    path = work.scratch / f"{work.job.kind}.html"
    path.write_text(page, encoding="utf-8")
    return path


def export(work: Work) -> None:
    request, data = ExportRequest.model_validate(work.params), StudyData.of(work)
    name, media_type = exports.FILES[request.kind]
    path = work.scratch / name
    if request.kind == "participant":
        chosen, left_out = exports.write_participant(path, data, request.participants[0], work.progress), 0
    else:
        chosen, left_out = exports.allowed(data, request)
        exports.WRITERS[request.kind](path, data, chosen, work.progress)
    people = {held.participant.id for held in chosen}
    result = ExportResult(
        kind=request.kind,
        file=data.file_path,
        filename=name,
        bytes=path.stat().st_size,
        sha256=checksum(path),
        participants=max(len(people), 1),
        enrollments=len(chosen),
        without_train_scope=left_out,
        bundle=data.bundle.id,
        extractors=extractors_of(chosen),
    )

    def record(step: Step) -> None:
        if request.kind != "participant":
            live = live_among(step.session, step.study, people).values()
            if sum("train" in person.scopes or not request.for_training for person in live) < len(people):
                raise GaitwayError("conflict", "Somebody's consent changed during the export. Ask again.")
        step.job.export = {"kind": request.kind, "purpose": "training" if request.for_training else "analysis"}
        step.detail |= step.job.export | {"sha256": result.sha256}

    work.finish(result, path, media_type, record)
