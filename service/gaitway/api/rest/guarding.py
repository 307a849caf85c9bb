"""Routes that admit a call before they read its body, and answer every fault as a problem document."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from dataclasses import dataclass, field
from http import HTTPStatus
from typing import Any, TypeVar

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute
from pydantic import BaseModel
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.types import Message

from gaitway import faults
from gaitway.access.guard import Call, UseCase, bearer_key
from gaitway.api.schemas import Problem
from gaitway.settings import MEGABYTE
from gaitway_models.errors import GaitwayError

Endpoint = TypeVar("Endpoint", bound=Callable[..., Awaitable[Any]])
MAX_JSON_BYTES = 4 * MEGABYTE
PROBLEM_TYPE = "application/problem+json"
STUDY = "/v1/studies/{study}"


def answer(model: BaseModel, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    return Response(model.model_dump_json(), status, headers, "application/json")


def problem(error: GaitwayError, headers: dict[str, str] | None = None) -> Response:
    status, headers = faults.http_status(error.code), dict(headers or {})
    if status == 401:
        headers["WWW-Authenticate"] = "Bearer"
    if status in (429, 503):
        headers["Retry-After"] = str(error.context.get("retry_after", 2))
    fields = {"code": error.code, "detail": error.detail, "context": error.context}
    document = Problem(title=HTTPStatus(status).phrase, status=status, **fields)
    return Response(document.model_dump_json(), status, headers, PROBLEM_TYPE)


def call_of(request: Request) -> Call:
    call: Call = request.scope["gaitway.call"]
    return call


async def run(request: Request, *args: Any, **kwargs: Any) -> Any:
    """Run the route's use case, off the event loop."""
    return await asyncio.to_thread(request.scope["gaitway.use_case"], call_of(request), *args, **kwargs)


def _guarded(use_case: UseCase[..., Any]) -> type[APIRoute]:
    class GuardedRoute(APIRoute):
        def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
            handle = super().get_route_handler()

            async def admit_and_handle(request: Request) -> Response:
                key = bearer_key(request.headers.get("authorization", ""))
                study, address = request.path_params.get("study"), request.client.host if request.client else ""
                try:
                    call = await asyncio.to_thread(use_case.admit, request.app.state.service, key, study, address)
                except GaitwayError as refusal:
                    return problem(refusal)
                request.scope.update({"gaitway.call": call, "gaitway.use_case": use_case})
                try:
                    return await handle(_limited(request) if self.body_field else request)
                except Exception as error:
                    return problem(await asyncio.to_thread(call.refuse, _as_ours(error)))

            return admit_and_handle

    return GuardedRoute


def _limited(request: Request) -> Request:
    too_large = HTTPException(413, f"A JSON body may have {MAX_JSON_BYTES // MEGABYTE} MB at most.")
    if int(request.headers.get("content-length", 0)) > MAX_JSON_BYTES:
        raise too_large
    size = 0

    async def receive() -> Message:
        nonlocal size
        message = await request.receive()
        size += len(message.get("body", b""))
        if size > MAX_JSON_BYTES:
            raise too_large
        return message

    return Request(request.scope, receive)


def _as_ours(error: Exception) -> Exception:
    if isinstance(error, RequestValidationError):
        if isinstance(error.body, bytes):
            return GaitwayError("invalid_request", "Send the body as JSON, with 'Content-Type: application/json'.")
        return faults.invalid([(".".join(map(str, it["loc"][1:])) or "body", it["msg"]) for it in error.errors()])
    if isinstance(error, HTTPException):
        return GaitwayError("request_too_large" if error.status_code == 413 else "invalid_request", error.detail)
    if isinstance(error, ClientDisconnect):
        return GaitwayError("invalid_request", "The request was broken off.")
    return error


@dataclass
class Routes:
    """Collects endpoints, each with its use case."""

    tag: str
    _added: list[tuple[str, str, UseCase[..., Any], Callable[..., Any], dict[str, Any]]] = field(default_factory=list)

    def __call__(
        self, line: str, use_case: UseCase[..., Any], returns: Any = None, **options: Any
    ) -> Callable[[Endpoint], Endpoint]:
        """`line` is a method and a path, in which a leading S stands for the study's."""
        method, path = line.split()

        def add(endpoint: Endpoint) -> Endpoint:
            whole = STUDY + path[1:] if path.startswith("S") else path
            self._added.append((method, whole, use_case, endpoint, {"response_model": returns, **options}))
            return endpoint

        return add

    def add_to(self, app: FastAPI) -> None:
        for method, path, use_case, endpoint, options in self._added:
            extra = {"security": [{"key": []}], "x-role": use_case.role, **options.get("openapi_extra", {})}
            if path.startswith(STUDY):
                extra["parameters"] = [{"name": "study", "in": "path", "required": True, "schema": {"type": "string"}}]
            refusal = {"description": "Refused.", "content": {PROBLEM_TYPE: {"schema": _reference(Problem)}}}
            options = options | {
                "openapi_extra": extra,
                "responses": {"default": refusal, **options.get("responses", {})},
            }
            app.router.add_api_route(
                path,
                endpoint,
                methods=[method],
                tags=[self.tag],
                operation_id=use_case.action.replace(".", "_"),
                route_class_override=_guarded(use_case),
                **options,
            )


def _reference(model: type[BaseModel]) -> dict[str, str]:
    return {"$ref": f"#/components/schemas/{model.__name__}"}
