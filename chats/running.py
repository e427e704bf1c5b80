"""A turn outlives its connection. It holds a lease, and logs numbered events that any process can replay."""

import asyncio
import json
import time
from collections.abc import AsyncGenerator, Coroutine
from contextlib import suppress
from typing import Any
from uuid import UUID

from django.db import connection, transaction
from django.db.models import QuerySet
from django.utils import timezone

from accounts.callers import Caller
from chats import leases, store, tree
from chats.models import LoggedEvents, Message
from chats.parts import StoredPart
from chats.shapes import failure
from chats.turns import Turn
from core import sse
from core.errors import NotFound, Unavailable
from core.tasks import in_orm, spawn
from core.wire import StorableEncoder

_INTERRUPTED = "This answer was interrupted: its server stopped. Ask again."
_LOST = "The last events of this answer were lost. The answer itself is saved: load the chat's messages."
_IDS_PER_TURN = 1_000_000  # so an event's id tells its turn too
_LOG_EVERY, _RENEW_EVERY = 0.25, 1.0
_STOP_SECONDS = 5
_RENEW = """UPDATE chats_message
    SET lease_until = %s, parts = CASE WHEN reason = '' THEN coalesce(%s::jsonb, parts) ELSE parts END
    WHERE id = %s RETURNING stop_requested OR reason = 'interrupted'"""

_here: dict[UUID, "Run"] = {}  # by answer


class Run:
    def __init__(self, turn: Turn) -> None:
        self._turn, self._id = turn, turn.exchange.answer.id
        self._frames: list[bytes] = []
        self._logged = 0
        self._changed = asyncio.Event()
        self._task: asyncio.Task[None] | None = None
        self.stopping = False
        _here[self._id] = self
        if turn.model.lean_tools and turn.exchange.earlier and (before := _here.get(turn.exchange.earlier[-1].id)):
            before.stop()  # it can only be finding suggestions, and this model does one thing at a time

    def emit(self, name: str, data: object) -> None:
        self._frames.append(_frame(self._turn.exchange.answer, len(self._frames) + 1, name, data))
        self._changed.set()

    def stop(self) -> None:
        if self._task and not self.stopping:
            self.stopping = True
            self._task.cancel()

    async def perform(self, work: Coroutine[Any, Any, None]) -> None:
        """Runs the work that produces the answer, holding the lease meanwhile."""
        self._task = task = spawn(work)
        task.add_done_callback(lambda _: self._changed.set())
        renewed = time.monotonic()
        try:
            while not (await asyncio.wait([task], timeout=_LOG_EVERY))[0]:
                if (due := time.monotonic() - renewed > _RENEW_EVERY) or len(self._frames) > self._logged:
                    renewed = time.monotonic() if due else renewed
                    await self._store(self._turn.parts() if due else None, last=False)
            await self._store(None, last=True)
        finally:
            del _here[self._id]
        if not task.cancelled():
            task.result()

    def has_more(self, after: int) -> bool:
        return len(self._frames) > after or not (self._task and self._task.done())

    async def follow(self, after: int) -> AsyncGenerator[list[bytes]]:
        while self.has_more(after):
            if frames := self._frames[after:]:
                after += len(frames)
                yield frames
            else:
                self._changed.clear()
                await self._changed.wait()

    async def _store(self, parts: list[StoredPart] | None, *, last: bool) -> None:
        count = len(self._frames)
        with suppress(Unavailable):  # the answer goes on, and the next write makes up for this one
            if await in_orm(self._write, b"".join(self._frames[self._logged :]), count, parts, last):
                self.stop()
            self._logged = count

    @transaction.atomic
    def _write(self, frames: bytes, count: int, parts: list[StoredPart] | None, last: bool) -> bool:
        """Returns whether the turn is to stop."""
        with connection.cursor() as cursor:
            written = None if parts is None else json.dumps(parts, cls=StorableEncoder)
            cursor.execute(_RENEW, [None if last else timezone.now() + leases.LENGTH, written, self._id])
            if not (row := cursor.fetchone()):
                return True
        if frames:
            LoggedEvents.objects.create(answer_id=self._id, last=count, frames=frames)
        return bool(row[0])


async def rejoin(caller: Caller, chat_id: UUID, last_id: int) -> AsyncGenerator[list[bytes]] | None:
    """What follows that event in its turn or, for 0, all of the latest turn. None if there is, and will be, nothing."""
    turn, after = divmod(last_id, _IDS_PER_TURN)
    answer = await in_orm(_answer, caller, chat_id, turn if last_id else None)
    if answer is None or answer.turn is None:
        return None
    if run := _here.get(answer.id):
        return run.follow(after) if run.has_more(after) else None
    frames, leased = await in_orm(_read, answer.id, after)
    return _followed(answer.id, after, frames, leased) if frames or leased else None


async def stop(caller: Caller, chat_id: UUID) -> bool:
    """Returns once the partial answer is saved, and says whether there was anything to stop."""
    answer = await in_orm(_answer, caller, chat_id, None)
    if answer is None or not answer.is_leased:
        return False
    was_running, deadline = answer.is_running, time.monotonic() + _STOP_SECONDS
    if run := _here.get(answer.id):
        run.stop()
    else:
        await in_orm(Message.objects.filter(pk=answer.pk).update, stop_requested=True)
    while answer and answer.is_running and time.monotonic() < deadline:
        await asyncio.sleep(0.05)
        answer = await in_orm(_answer, caller, chat_id, answer.turn)
    return was_running


def _answer(caller: Caller, chat_id: UUID, turn: int | None) -> Message | None:
    conversation = store.load(caller, chat_id)
    return tree.leaf(conversation) if turn is None else _states().filter(conversation=conversation, turn=turn).first()


def _states() -> QuerySet[Message]:
    return Message.objects.only(*tree.STATE)


def _frame(answer: Message, number: int, name: str, data: object) -> bytes:
    return b"id: %d\n%b" % ((answer.turn or 0) * _IDS_PER_TURN + number, sse.frame(name, data))


def _read(answer_id: UUID, after: int) -> tuple[list[bytes], bool]:
    """The logged events after that one, and whether more will come."""
    if not (answer := _states().filter(pk=answer_id).first()):  # read first: once the lease is over, the log is whole
        raise NotFound("The conversation has been deleted.")
    leased = answer.is_leased
    found: dict[int, bytes] = {}  # a write that was tried again may overlap the one before
    for logged in LoggedEvents.objects.filter(answer=answer_id, last__gte=after).order_by("last"):
        frames = bytes(logged.frames).split(b"\n\n")[:-1]
        found |= {number: frame + b"\n\n" for number, frame in enumerate(frames, logged.last - len(frames) + 1)}
    if answer.lease_until and not leased:  # it lapsed, so the log has no ending
        message = _INTERRUPTED if answer.ending == "interrupted" else _LOST
        closing = _IDS_PER_TURN - 1  # a client may have had events that never reached the log
        found[closing] = _frame(answer, closing, "error", failure(message))
    return [frame for number, frame in found.items() if number > after], leased


async def _followed(answer_id: UUID, after: int, frames: list[bytes], leased: bool) -> AsyncGenerator[list[bytes]]:
    """A turn of another process, or one that has ended."""
    yield frames
    while leased:
        await asyncio.sleep(_LOG_EVERY)
        after += len(frames)
        frames, leased = await in_orm(_read, answer_id, after)
        yield frames
