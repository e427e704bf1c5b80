"""Sliding windows that all processes share through Redis. While it is down, the answer is None, at once."""

import asyncio
import logging
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from django.conf import settings
from django_redis import get_redis_connection
from redis import RedisError
from redis.asyncio import Redis

from accounts.windows import SLOTS, Rate
from core import tasks

logger = logging.getLogger(__name__)

type Waits = list[int] | None  # in milliseconds, for each rate

# Sent whole each time, so that a restarted Redis needs nothing loaded.
_SCRIPT = Path(__file__).with_name("windows.lua").read_bytes()
_FAILURES = (RedisError, OSError)
_PROBE_EVERY = 1


def _command(who: int | str, rates: Sequence[Rate], calls: int) -> tuple[Any, ...]:
    keys = [f"trunkline:rate:{who}:{rate.scope}:{rate.seconds}" for rate in rates]
    return "EVAL", _SCRIPT, len(keys), *keys, SLOTS, calls, *[number for rate in rates for number in rate[1:]]


class SharedWindows:
    def __init__(self) -> None:
        self._blocking: Any = get_redis_connection()
        self._client = Redis.from_url(settings.REDIS_URL, **settings.REDIS_OPTIONS)
        self._down = threading.Lock()  # held through an outage
        self._queue: list[tuple[tuple[Any, ...], asyncio.Future[Waits]]] = []
        self._sender: asyncio.Task[None] | None = None

    def add(self, who: int | str, rates: Sequence[Rate], calls: int) -> Waits:
        waits: Waits = None
        try:
            if not self._down.locked():
                waits = self._blocking.execute_command(*_command(who, rates, calls))
        except _FAILURES as error:
            self._give_up(error)
        return waits

    async def aadd(self, who: int | str, rates: Sequence[Rate], calls: int) -> Waits:
        if self._down.locked():
            return None
        answer: asyncio.Future[Waits] = asyncio.get_running_loop().create_future()
        self._queue.append((_command(who, rates, calls), answer))
        if not self._sender or self._sender.done():
            self._sender = tasks.spawn(self._send(), cancellable=False)
        return await answer

    async def _send(self) -> None:
        """Calls that arrive together share a round trip, so any number of them needs one connection."""
        while self._queue:
            batch, self._queue = self._queue, []
            replies: list[Waits] = [None] * len(batch)
            try:
                if not self._down.locked():
                    pipeline = self._client.pipeline(transaction=False)
                    for command, _ in batch:
                        pipeline.execute_command(*command)
                    replies = await pipeline.execute()
            except _FAILURES as error:
                self._give_up(error)
            finally:
                for (_, answer), reply in zip(batch, replies, strict=True):
                    if not answer.done():
                        answer.set_result(reply)

    def _give_up(self, error: Exception) -> None:
        if self._down.acquire(blocking=False):
            # Not the error's text, in which a server can echo the password.
            logger.warning(
                "Redis failed (%s). Until it is back, each process counts rate limits by itself.", type(error).__name__
            )
            threading.Thread(target=self._await_return, name="redis-probe", daemon=True).start()

    def _await_return(self) -> None:
        while True:
            time.sleep(_PROBE_EVERY)
            with suppress(*_FAILURES):
                # A real write, since a Redis that is full or read-only still answers PING.
                self._blocking.execute_command(*_command("probe", [Rate("probe", 10**9, 1)], 1))
                self._down.release()
                return
