"""Each call as its use case, which checks access and writes the audit entry."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

import grpc

from gaitway import faults
from gaitway.access.guard import Call, UseCase, bearer_key
from gaitway.api import schemas
from gaitway.api.grpc.messages import job_id, job_message, read_header, refusal
from gaitway.jobs import viewing
from gaitway.service import Service
from gaitway.storage.layout import UNFINISHED
from gaitway.studies import enrolling, searching
from gaitway.studies.uploads import IN_MEMORY_BYTES, Upload
from gaitway.v1 import gait_pb2 as pb
from gaitway.v1.gait_pb2_grpc import GaitServiceServicer
from gaitway_models.errors import GaitwayError

T = TypeVar("T")
Context = grpc.aio.ServicerContext[Any, Any]

NAME = pb.DESCRIPTOR.services_by_name["GaitService"].full_name
IDLE_SECONDS = 120  # Between two messages of an upload.
WATCH_SECONDS = 0.5  # Between two looks at a job's progress. Its end is reported at once.
ANSWER_SECONDS = 1  # Kept back from a deadline, so that the caller still learns the job's id.


@dataclass
class Exchange:
    """One call in progress."""

    context: Context
    metadata: dict[str, Any]
    call: Call | None = None
    status: int = 200  # As REST would answer, so that one set of metrics covers both.


class Servicer(GaitServiceServicer):
    def __init__(self, service: Service) -> None:
        self._service = service
        self.stopping = False

    async def Enroll(self, _: Any, context: Context) -> pb.EnrollResponse:
        return pb.EnrollResponse(job=await self._submit("Enroll", context, enrolling.enroll, schemas.EnrollRequest))

    async def Search(self, _: Any, context: Context) -> pb.SearchResponse:
        return pb.SearchResponse(job=await self._submit("Search", context, searching.search, schemas.SearchRequest))

    async def Verify(self, _: Any, context: Context) -> pb.VerifyResponse:
        return pb.VerifyResponse(job=await self._submit("Verify", context, searching.verify, schemas.VerifyRequest))

    async def GetJob(self, request: pb.GetJobRequest, context: Context) -> pb.GetJobResponse:
        async with self._exchange("GetJob", context) as exchange:
            call = await self._admit(exchange, viewing.show_job, request.study)
            return pb.GetJobResponse(job=job_message(await _run(viewing.show_job, call, job_id(request))))

    async def CancelJob(self, request: pb.CancelJobRequest, context: Context) -> pb.CancelJobResponse:
        async with self._exchange("CancelJob", context) as exchange:
            call = await self._admit(exchange, viewing.cancel_job, request.study)
            return pb.CancelJobResponse(job=job_message(await _run(viewing.cancel_job, call, job_id(request))))

    async def WatchJob(self, request: pb.WatchJobRequest, context: Context) -> AsyncIterator[pb.WatchJobResponse]:
        async with self._exchange("WatchJob", context) as exchange:
            call = await self._admit(exchange, viewing.show_job, request.study)
            job = await _run(viewing.show_job, call, job_id(request))
            yield pb.WatchJobResponse(job=job_message(job))
            while job.status in UNFINISHED and not self.stopping:
                before, job = job, await viewing.follow(call, job, WATCH_SECONDS)
                if job != before:
                    yield pb.WatchJobResponse(job=job_message(job))
        if job.status in UNFINISHED:
            await context.abort(
                grpc.StatusCode.UNAVAILABLE, "The service is stopping. The job goes on: watch it again."
            )

    async def _submit(
        self, method: str, context: Context, use_case: UseCase[..., schemas.Job], model: type[schemas.Request]
    ) -> pb.Job:
        async with self._exchange(method, context) as exchange:
            first = await _next_message(context)
            header = first.header if first and first.HasField("header") else None
            call = await self._admit(exchange, use_case, header.study if header else None)
            if header is None:
                raise faults.invalid([("header", "the first message needs it")])
            delivery, request = read_header(header, model, exchange.metadata.get("idempotency-key"))
            with Upload(call, delivery.clip_size) as upload:
                async for chunk in _chunks(first, context):
                    if upload.size + len(chunk) <= IN_MEMORY_BYTES:
                        upload.write(chunk)
                    else:
                        await _run(upload.write, chunk)
                if delivery.clip_size not in (None, upload.size):
                    raise faults.invalid(
                        [("clip_size", f"it is {delivery.clip_size:,}, but {upload.size:,} bytes came")]
                    )
                call.wait = _within_deadline(delivery.wait, context)
                job = await _run(use_case, call, request, upload if upload.size else None, delivery.idempotency_key)
            job = await viewing.follow(call, job, _within_deadline(delivery.wait, context))
            exchange.status = 202 if job.status in UNFINISHED else 200
            return job_message(job)

    async def _admit(self, exchange: Exchange, use_case: UseCase[..., Any], study: str | None) -> Call:
        key = bearer_key(exchange.metadata.get("authorization", ""))
        address = exchange.context.peer().partition(":")[2].rpartition(":")[0]  # From ipv4:ADDRESS:PORT.
        exchange.call = await _run(use_case.admit, self._service, key, study, address)
        return exchange.call

    @asynccontextmanager
    async def _exchange(self, method: str, context: Context) -> AsyncIterator[Exchange]:
        exchange, began = Exchange(context, dict(context.invocation_metadata() or ())), time.perf_counter()
        try:
            yield exchange
        except (asyncio.CancelledError, GeneratorExit):
            exchange.status = 499  # The caller left.
            raise
        except Exception as error:
            fault = await _run(exchange.call.refuse if exchange.call else faults.translate, error)
            exchange.status = faults.http_status(fault.code)
            await context.abort(*refusal(fault))
        finally:
            route, seconds = f"/{NAME}/{method}", time.perf_counter() - began
            self._service.metrics.request("gRPC", route, exchange.status, seconds)
            log = faults.log.debug if method in ("GetJob", "WatchJob") and exchange.status < 400 else faults.log.info
            log("gRPC %s %d %.0f ms", route, exchange.status, 1000 * seconds)


def _within_deadline(seconds: float, context: Context) -> float:
    left = context.time_remaining()
    return seconds if left is None else max(min(seconds, left - ANSWER_SECONDS), 0)


async def _run(function: Callable[..., T], *arguments: Any) -> T:
    """In a thread. A cancelled call waits for it, so that no upload is removed while it is being stored."""
    running = asyncio.get_running_loop().run_in_executor(None, function, *arguments)
    try:
        return await asyncio.shield(running)
    except asyncio.CancelledError:
        await asyncio.gather(running, return_exceptions=True)
        raise


async def _next_message(context: Context) -> Any:
    """None at the end of the stream."""
    try:
        async with asyncio.timeout(IDLE_SECONDS):
            message = await context.read()
    except TimeoutError:
        raise GaitwayError("invalid_request", f"No message came for {IDLE_SECONDS} s. Send the call again.") from None
    if message is not grpc.aio.EOF:
        return message
    # A broken stream ends just like a whole one, and half a video may well decode. Only a live call can answer.
    try:
        await context.send_initial_metadata(())
    except grpc.aio.InternalError:
        raise asyncio.CancelledError from None
    return None


async def _chunks(message: Any, context: Context) -> AsyncIterator[bytes]:
    while message is not None:
        if chunk := message.chunk:
            yield chunk
        message = await _next_message(context)
        if message is not None and message.HasField("header"):
            raise faults.invalid([("header", "only the first message may have it")])
