"""The application: the routes, what needs no key, and the record of each request."""

import time
from http import HTTPMethod
from importlib.metadata import version
from typing import Any

from fastapi import FastAPI, Request, Response
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from pydantic.json_schema import models_json_schema
from starlette.exceptions import HTTPException
from starlette.routing import Match
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from gaitway import console, faults
from gaitway.analysis import schemas as analysis
from gaitway.api import schemas
from gaitway.api.rest import access, jobs, studies, walks
from gaitway.api.rest.guarding import answer, problem
from gaitway.service import Service
from gaitway_models.errors import GaitwayError

_QUIET = ("/healthz", "/readyz", "/metrics")
_RESULTS = (
    schemas.Problem, schemas.EnrollResult, schemas.SearchResult, schemas.VerifyResult, schemas.SwitchResult,
    schemas.ReextractResult, analysis.EvaluationResult, analysis.CalibrationResult, analysis.ExportResult,
)  # fmt: skip


class Application(FastAPI):
    def openapi(self) -> dict[str, Any]:
        if self.openapi_schema:
            return self.openapi_schema
        document = super().openapi()
        wanted = [(model, "serialization") for model in _RESULTS]
        _, more = models_json_schema(wanted, ref_template="#/components/schemas/{model}")  # type: ignore[arg-type]
        components = document["components"]
        components["schemas"] = more["$defs"] | components["schemas"]
        components["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
        return document


def create_app(service: Service) -> FastAPI:
    # FastAPI's own documentation pages load scripts from outside.
    app = Application(
        title="Gaitway",
        version=version("gaitway"),
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
    )
    app.state.service = service
    for module in (walks, jobs, studies, access):
        module.route.add_to(app)

    @app.get("/healthz", response_model=schemas.Health, tags=["health"])
    async def alive() -> Response:
        return answer(schemas.Health(status="ok"))

    @app.get("/readyz", response_model=schemas.Health, responses={503: {"model": schemas.Health}}, tags=["health"])
    def ready() -> Response:
        """Whether the parts answer. Without the queue, jobs only start later."""
        parts = service.check_parts()
        working = service.is_ready(parts)
        return answer(schemas.Health(status="ok" if working else "unavailable", parts=parts), 200 if working else 503)

    @app.get("/metrics", response_class=Response, tags=["health"])
    def metrics() -> Response:
        return Response(generate_latest(service.metrics.registry), media_type=CONTENT_TYPE_LATEST)

    console.mount(app)
    app.add_exception_handler(HTTPException, _no_route)
    app.add_middleware(_Observer, service=service)
    return app


async def _no_route(request: Request, error: Exception) -> Response:
    if getattr(error, "status_code", None) != 405:
        return problem(GaitwayError("not_found", "There is no such route. See /openapi.json."))
    routes = [route for route in request.app.routes if route.matches(request.scope)[0] != Match.NONE]
    allowed = ", ".join(sorted({method for route in routes for method in getattr(route, "methods", ["GET"])}))
    return problem(GaitwayError("method_not_allowed", f"This route takes {allowed}."), {"Allow": allowed})


class _Observer:
    """Counts and logs by route template, since a path or a query can hold a pseudonym."""

    def __init__(self, app: ASGIApp, service: Service) -> None:
        self._app, self._service = app, service

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        began, status = time.perf_counter(), 500

        async def observed_send(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                if scope["path"].startswith("/v1/"):
                    private = [(b"cache-control", b"no-store"), (b"x-content-type-options", b"nosniff")]
                    message["headers"] = [*message["headers"], *private]
            await send(message)

        try:
            await self._app(scope, receive, observed_send)
        finally:
            route, seconds = getattr(scope.get("route"), "path", "other"), time.perf_counter() - began
            method = scope["method"] if scope["method"] in HTTPMethod.__members__ else "other"
            self._service.metrics.request(method, route, status, seconds)
            log = faults.log.debug if route in _QUIET or (method == "GET" and status < 400) else faults.log.info
            log("%s %s %d %.0f ms", method, route, status, 1000 * seconds)
