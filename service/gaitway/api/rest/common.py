"""Parameters and answers that many routes share."""

from typing import Annotated, Any

from fastapi import Header, Query, Request, Response

from gaitway.api.rest.guarding import answer, call_of
from gaitway.api.schemas import MAX_PAGE, MAX_WAIT_SECONDS, Job, Name, Receipt
from gaitway.jobs.viewing import follow
from gaitway.storage.layout import UNFINISHED

After = Annotated[Name | None, Query(description="The `next` of the page before.")]
Limit = Annotated[int, Query(ge=1, le=MAX_PAGE)]
Wait = Annotated[float, Query(ge=0, le=MAX_WAIT_SECONDS, description="Seconds to wait for the job's end.")]
IdempotencyKey = Annotated[str | None, Header(min_length=1, max_length=255, description="Makes a retry safe.")]

ACCEPTED: dict[str, Any] = {"responses": {202: {"model": Job, "description": "The job, which goes on."}}}


async def job_answer(request: Request, job: Job, wait: float) -> Response:
    job = await follow(call_of(request), job, wait)
    location = {"Location": f"/v1/studies/{call_of(request).study.name}/jobs/{job.id}"}
    return answer(job, 202 if job.status in UNFINISHED or not wait else 200, location)


async def erasure_answer(request: Request, job: Job) -> Response:
    call = call_of(request)
    job = await follow(call, job, call.service.settings.erasure_wait_seconds)
    return answer(Receipt.model_validate(job.result)) if job.result else await job_answer(request, job, 0)
