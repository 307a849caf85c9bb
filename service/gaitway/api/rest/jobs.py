"""Routes for jobs, and for the work on a whole study."""

from fastapi import Request, Response
from fastapi.responses import StreamingResponse

from gaitway.analysis.schemas import CalibrationRequest, EvaluationRequest, ExportRequest, StudyDistances
from gaitway.api.rest.common import ACCEPTED, After, IdempotencyKey, Limit, Wait, job_answer
from gaitway.api.rest.guarding import Routes, answer, call_of, run
from gaitway.api.schemas import Job, JobStatus, Name, Page, Preview, ReextractionRequest
from gaitway.jobs import viewing
from gaitway.storage.paging import Paging
from gaitway.studies import analyses, reextraction

route = Routes("jobs")


@route("POST S/evaluations", analyses.evaluate, Job, **ACCEPTED)
async def evaluate(
    request: Request, body: EvaluationRequest | None = None, wait: Wait = 0, idempotency_key: IdempotencyKey = None
) -> Response:
    """The job's result is an `EvaluationResult`."""
    return await job_answer(request, await run(request, body or EvaluationRequest(), idempotency_key), wait)


@route("POST S/calibrations", analyses.calibrate, Job, **ACCEPTED)
async def calibrate(
    request: Request, body: CalibrationRequest | None = None, wait: Wait = 0, idempotency_key: IdempotencyKey = None
) -> Response:
    """The job's result is a `CalibrationResult`."""
    return await job_answer(request, await run(request, body or CalibrationRequest(), idempotency_key), wait)


@route("POST S/exports", analyses.export, Job, **ACCEPTED)
async def export(
    request: Request, body: ExportRequest | None = None, wait: Wait = 0, idempotency_key: IdempotencyKey = None
) -> Response:
    """The job's result is an `ExportResult`."""
    return await job_answer(request, await run(request, body or ExportRequest(), idempotency_key), wait)


@route("POST S/reextractions", reextraction.reextract, Job, **ACCEPTED)
async def reextract(
    request: Request, body: ReextractionRequest | None = None, wait: Wait = 0, idempotency_key: IdempotencyKey = None
) -> Response:
    """After a change of extractor. The job's result is a `ReextractResult`."""
    return await job_answer(request, await run(request, body or ReextractionRequest(), idempotency_key), wait)


@route("GET S/distances", analyses.show_distances, StudyDistances)
async def show_distances(request: Request) -> Response:
    """The study's same-person and different-person distances."""
    return answer(await run(request))


@route("GET S/jobs", viewing.list_jobs, Page[Job])
async def list_jobs(
    request: Request, kind: Name | None = None, status: JobStatus | None = None, after: After = None, limit: Limit = 100
) -> Response:
    """Newest first. A researcher sees their own."""
    return answer(await run(request, Paging(after, limit), kind, status))


@route("GET S/jobs/{id}", viewing.show_job, Job)
async def show_job(request: Request, id: Name, wait: Wait = 0) -> Response:
    return answer(await viewing.follow(call_of(request), await run(request, id), wait))


@route("DELETE S/jobs/{id}", viewing.cancel_job, Job)
async def cancel_job(request: Request, id: Name) -> Response:
    return answer(await run(request, id))


@route("GET S/jobs/{id}/preview", viewing.show_probe, Preview)
async def show_probe(request: Request, id: Name) -> Response:
    return answer(await run(request, id))


@route("GET S/jobs/{id}/file", viewing.download_file, response_class=StreamingResponse)
async def download_file(request: Request, id: Name) -> Response:
    """A report or an export."""
    file: viewing.Download = await run(request, id)
    headers = {
        "Content-Disposition": f'attachment; filename="{file.name}"',
        "Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'",
    }
    return StreamingResponse(file.pieces, headers=headers, media_type=file.media_type)
