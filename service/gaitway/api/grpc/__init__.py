"""The gRPC server. It shares the REST server's event loop."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from gaitway.api.grpc.servicer import NAME, Servicer
from gaitway.service import Service
from gaitway.settings import MEGABYTE
from gaitway.v1.gait_pb2_grpc import add_GaitServiceServicer_to_server
from gaitway_models.errors import GaitwayError

HEALTH_SECONDS = 5
STOP_SECONDS = 5
OPTIONS = (
    ("grpc.so_reuseport", 0),  # Or a second service on this port would silently get half of the calls.
    ("grpc.max_receive_message_length", 4 * MEGABYTE + 2**16),  # A 4 MiB chunk, with room for a header.
    ("grpc.keepalive_time_ms", 60_000),  # Finds a caller that vanished while it waited.
)


@asynccontextmanager
async def serving(service: Service, host: str, port: int) -> AsyncIterator[int]:
    """Yields the port, which for 0 is a free one."""
    server, checks = grpc.aio.server(options=OPTIONS), health.aio.HealthServicer()
    add_GaitServiceServicer_to_server(servicer := Servicer(service), server)
    health_pb2_grpc.add_HealthServicer_to_server(checks, server)
    reflection.enable_server_reflection([NAME, health.SERVICE_NAME, reflection.SERVICE_NAME], server)
    try:
        port = server.add_insecure_port(f"[{host}]:{port}" if ":" in host else f"{host}:{port}")
    except RuntimeError as error:
        detail = f"gRPC cannot listen on {host}:{port}. Stop what uses it, or change GAITWAY_GRPC_PORT."
        raise GaitwayError("bad_setting", detail) from error
    await _report_health(service, checks)
    await server.start()
    reporting = asyncio.create_task(_keep_reporting(service, checks))
    try:
        yield port
    finally:
        servicer.stopping = True
        reporting.cancel()
        await checks.enter_graceful_shutdown()
        await server.stop(STOP_SECONDS)


async def _keep_reporting(service: Service, checks: health.aio.HealthServicer) -> None:
    while True:
        await asyncio.sleep(HEALTH_SECONDS)
        await _report_health(service, checks)


async def _report_health(service: Service, checks: health.aio.HealthServicer) -> None:
    parts, states = await asyncio.to_thread(service.check_parts), health_pb2.HealthCheckResponse
    ready = service.is_ready(parts)
    for name in (health.OVERALL_HEALTH, NAME):
        await checks.set(name, states.SERVING if ready else states.NOT_SERVING)
