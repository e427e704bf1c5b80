"""Daphne's server, made to send a large body at the client's pace. By itself it holds all of it in memory."""

import asyncio
from typing import Any

from daphne.server import Server
from django.core.handlers.asgi import ASGIHandler


class _Valve(asyncio.Event):
    """What Twisted calls a push producer: shut while the socket's buffer is full."""

    pauseProducing = asyncio.Event.clear
    resumeProducing = stopProducing = asyncio.Event.set


class PacedServer(Server):
    async def handle_reply(self, protocol: Any, message: dict[str, Any]) -> None:
        send: Any = super().handle_reply
        large = message.get("more_body") and len(message.get("body", b"")) >= ASGIHandler.chunk_size
        if not large or not protocol.channel or protocol.producer:
            await send(protocol, message)
            return
        valve = _Valve()
        valve.set()
        protocol.registerProducer(valve, True)
        try:
            await send(protocol, message)
            await valve.wait()
        finally:
            if protocol.channel:  # gone after a hang-up
                protocol.unregisterProducer()
