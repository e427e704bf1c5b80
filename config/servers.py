"""Runs the ASGI application under uvicorn or daphne until a signal stops it."""

import asyncio
import gc
import socket
from collections.abc import Callable
from typing import Any

from core import tasks
from core.errors import Unavailable
from llmproxy import gateway

DRAIN_SECONDS = 5


def listen(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, OverflowError, TypeError) as error:
        cause = str(getattr(error, "strerror", None) or error).partition(" (while")[0]
        raise Unavailable(
            f"Cannot listen on {host} port {port}: {cause}. Choose another with --host or --port."
        ) from None


def run_uvicorn(application: Any, listener: socket.socket) -> None:
    import uvicorn

    class Server(uvicorn.Server):
        async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
            # Turns are stopped just before their connections are, so that each stream can still say why it ends.
            stopping = asyncio.get_running_loop().call_later(DRAIN_SECONDS, tasks.cancel)
            await super().shutdown(sockets)
            stopping.cancel()
            await _wind_down()

    config = uvicorn.Config(
        application,
        http="config.http:Protocol",
        lifespan="off",
        ws="none",
        log_config=None,
        access_log=False,
        proxy_headers=False,  # config.asgi reads them, under either server
        server_header=False,
        timeout_graceful_shutdown=DRAIN_SECONDS + 1,
    )
    config.load()
    gc.freeze()  # so that no collection walks all that was imported
    gc.set_threshold(20_000)  # a page of rows is thousands of short-lived tuples
    Server(config).run([listener])


def run_daphne(application: Any, listener: socket.socket) -> None:
    from daphne.endpoints import build_endpoint_description_strings
    from daphne.server import Server, twisted_loop

    host, port = listener.getsockname()[:2]
    listener.close()  # Twisted opens its own
    Server(application, build_endpoint_description_strings(host, port), verbosity=0).run()
    twisted_loop.run_until_complete(_wind_down())


async def _wind_down() -> None:
    # Both servers have cancelled their requests by now, but those have yet to react, by cancelling their queries.
    if requests := [task for task in asyncio.all_tasks() if task.cancelling()]:
        await asyncio.wait(requests, timeout=1)
    await tasks.settle()
    await gateway.close()


SERVERS: dict[str, Callable[[Any, socket.socket], None]] = {"uvicorn": run_uvicorn, "daphne": run_daphne}
