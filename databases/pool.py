"""One database's connections, shared fairly among users."""

import asyncio
import time
from collections import Counter, deque
from functools import partial

import psycopg

from core import alarms
from core.conninfo import reason
from core.errors import Unavailable
from core.tasks import spawn
from databases.connection import Connection
from databases.targets import Target

_IDLE_SECONDS = 60


class Pool:
    def __init__(self, target: Target) -> None:
        self._target = target
        # One user's slow queries leave a fifth of the pool to everyone else.
        self._share = max(1, target.pool_size * 4 // 5)
        self._free = target.pool_size
        self._held: Counter[int] = Counter()
        self._queue: deque[tuple[int, asyncio.Future[None]]] = deque()
        self._idle: list[Connection] = []
        self._is_direct = False
        self._sweep: asyncio.TimerHandle | None = None

    async def acquire(self, user_id: int, application: bytes) -> Connection:
        if self._free and self._held[user_id] < self._share:
            self._occupy(user_id)
        else:
            await self._wait(user_id)
        while self._idle:
            if not (connection := self._idle.pop()).closed:
                return connection
        try:
            return await self._connect(application)
        except BaseException:
            self._vacate(user_id)
            raise

    def release(self, user_id: int, connection: Connection) -> None:
        if connection.busy and not connection.closed:
            # Its place stays taken until the server has stopped working for it.
            spawn(connection.abandon(), cancellable=False).add_done_callback(lambda _: self._vacate(user_id))
            return
        if not connection.closed and connection.in_transaction:  # its caller left between two round trips
            connection.close()
        if not connection.closed:
            connection.idle_since = time.monotonic()
            self._idle.append(connection)
            self._sweep = self._sweep or asyncio.get_running_loop().call_later(_IDLE_SECONDS, self._close_idle)
        self._vacate(user_id)

    def close(self) -> None:
        if self._sweep:
            self._sweep.cancel()
        while self._idle:
            self._idle.pop().close()

    async def _connect(self, application: bytes) -> Connection:
        """The opener's name and the timeout are set at start-up, which outlasts DISCARD ALL and spares each call."""
        timed = self._is_direct
        try:
            opened = await psycopg.AsyncConnection.connect(
                self._target.conninfo(application.decode(), timed), autocommit=True
            )
            if not timed:  # a pooler would refuse or ignore the option, and shows itself by making up a process id
                answer = await (await opened.execute("SELECT pg_catalog.pg_backend_pid()")).fetchone()
                self._is_direct = answer == (opened.info.backend_pid,)
        except psycopg.Error as error:
            self._is_direct = False
            raise Unavailable(f"Cannot reach the database '{self._target.name}': {reason(error)}.") from None
        return Connection(opened, has_timeout=timed)

    async def _wait(self, user_id: int) -> None:
        turn: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._queue.append((user_id, turn))
        alarms.start(self._target.timeout, give_up := partial(self._give_up, turn))
        try:
            await turn
        except BaseException:
            if (user_id, turn) in self._queue:
                self._queue.remove((user_id, turn))
            elif not turn.cancelled():  # given a place and cancelled in the same instant
                self._vacate(user_id)
            raise
        finally:
            alarms.clear(give_up)

    def _give_up(self, turn: asyncio.Future[None]) -> None:
        if not turn.done():
            name, timeout = self._target.name, self._target.timeout
            turn.set_exception(Unavailable(f"No connection to '{name}' came free in {timeout} s. Try again later."))

    def _occupy(self, user_id: int) -> None:
        self._free -= 1
        self._held[user_id] += 1

    def _vacate(self, user_id: int) -> None:
        self._free += 1
        self._held[user_id] -= 1
        for waiting in self._queue:
            waiter_id, turn = waiting
            if self._held[waiter_id] < self._share and not turn.done():
                self._queue.remove(waiting)
                self._occupy(waiter_id)
                turn.set_result(None)
                return

    def _close_idle(self) -> None:
        # The most recently used is taken first, so the stale ones gather at the front.
        while self._idle and self._idle[0].idle_since < time.monotonic() - _IDLE_SECONDS:
            self._idle.pop(0).close()
        self._sweep = asyncio.get_running_loop().call_later(_IDLE_SECONDS, self._close_idle) if self._idle else None
