"""The API's process: REST under uvicorn, and gRPC on the same event loop."""

import asyncio
import socket
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack

import uvicorn

from gaitway.api.rest.app import create_app
from gaitway.service import Service
from gaitway_models.errors import GaitwayError

THREADS = 32  # For use cases, which block. Waiting for a job takes none.


def listen(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET, backlog=1024
        )
    except OSError as error:
        detail = f"Cannot listen on {host}:{port} ({error.strerror}). Stop what uses it, or choose another --port."
        raise GaitwayError("bad_setting", detail) from None


class Server(uvicorn.Server):
    """`serve([listener])` runs it. `on_ready` is called once it answers."""

    def __init__(self, service: Service, listener: socket.socket, on_ready: Callable[["Server"], None]) -> None:
        self._service, self._on_ready = service, on_ready
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        host, port = listener.getsockname()[:2]
        self.url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
        self.grpc_port: int | None = None
        self._grpc = AsyncExitStack()
        config = uvicorn.Config(
            create_app(service),
            log_config=None,
            access_log=False,  # It would show pseudonyms.
            server_header=False,
            lifespan="off",
            ws="none",
            timeout_keep_alive=75,  # Longer than clients and proxies keep an idle connection.
            timeout_graceful_shutdown=5,
        )
        super().__init__(config)

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        settings = self._service.settings
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(THREADS, "request"))
        if settings.grpc_port is not None:
            from gaitway.api.grpc import serving

            self.grpc_port = await self._grpc.enter_async_context(
                serving(self._service, settings.host, settings.grpc_port)
            )
        await super().startup(sockets)
        self._on_ready(self)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._service.watch.close()
        await asyncio.gather(super().shutdown(sockets), self._grpc.aclose())
