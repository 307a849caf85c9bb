"""Routes for enrolments, searches and verifications."""

from fastapi import Request, Response
from pydantic import BaseModel

from gaitway.access import erasure
from gaitway.api.rest.common import ACCEPTED, After, IdempotencyKey, Limit, Wait, erasure_answer, job_answer
from gaitway.api.rest.forms import form_schema, read_form
from gaitway.api.rest.guarding import Routes, answer, call_of, run
from gaitway.api.schemas import (
    Enrollment,
    EnrollRequest,
    Job,
    Line,
    Name,
    Page,
    Preview,
    Pseudonym,
    Receipt,
    SearchRequest,
    VerifyRequest,
)
from gaitway.storage.paging import Paging
from gaitway.studies import enrolling, enrollments, searching

route = Routes("walks")


async def _submit(request: Request, model: type[BaseModel], wait: float, idempotency_key: str | None) -> Response:
    call_of(request).wait = wait
    async with read_form(request, model, "clip") as (fields, upload):
        job = await run(request, fields, upload, idempotency_key)
    return await job_answer(request, job, wait)


@route("POST S/enrollments", enrolling.enroll, Job, openapi_extra=form_schema(EnrollRequest, "clip", True), **ACCEPTED)
async def enroll(request: Request, wait: Wait = 0, idempotency_key: IdempotencyKey = None) -> Response:
    """Add a video or a sequence file to the gallery. The job's result is an `EnrollResult`."""
    return await _submit(request, EnrollRequest, wait, idempotency_key)


@route("POST S/searches", searching.search, Job, openapi_extra=form_schema(SearchRequest, "clip", False), **ACCEPTED)
async def search(request: Request, wait: Wait = 0, idempotency_key: IdempotencyKey = None) -> Response:
    """Rank the participants by their distance from a walk. The job's result is a `SearchResult`."""
    return await _submit(request, SearchRequest, wait, idempotency_key)


@route(
    "POST S/verifications", searching.verify, Job, openapi_extra=form_schema(VerifyRequest, "clip", False), **ACCEPTED
)
async def verify(request: Request, wait: Wait = 0, idempotency_key: IdempotencyKey = None) -> Response:
    """Compare a walk with one participant. The job's result is a `VerifyResult`."""
    return await _submit(request, VerifyRequest, wait, idempotency_key)


@route("GET S/enrollments", enrollments.list_enrollments, Page[Enrollment])
async def list_enrollments(
    request: Request,
    participant: Pseudonym | None = None,
    visit: Line | None = None,
    tag: Line | None = None,
    after: After = None,
    limit: Limit = 100,
) -> Response:
    return answer(await run(request, Paging(after, limit), participant, visit, tag))


@route("GET S/enrollments/{id}", enrollments.show_enrollment, Enrollment)
async def show_enrollment(request: Request, id: Name) -> Response:
    return answer(await run(request, id))


@route("GET S/enrollments/{id}/preview", enrollments.show_preview, Preview)
async def show_preview(request: Request, id: Name) -> Response:
    return answer(await run(request, id))


@route("DELETE S/enrollments/{id}", erasure.erase_enrollment, Receipt, **ACCEPTED)
async def erase_enrollment(request: Request, id: Name) -> Response:
    return await erasure_answer(request, await run(request, id))
