"""Starting, rejoining and stopping a turn."""

import asyncio
from uuid import UUID

import msgspec
from msgspec import UNSET, UnsetType

from accounts.callers import Caller
from accounts.consumers import Consumer
from chats import attachments, running, turns
from chats.attachments import Upload
from chats.narration import Narrator
from chats.shapes import failure
from core import sse
from core.errors import Forbidden, Invalid, TrunklineError
from core.shapes import Shape
from core.tasks import spawn
from core.wire import parse


class Question(Shape):
    query: str
    model: str | None = None
    database: str | None = None
    parent_id: UUID | UnsetType | None = UNSET
    attachments: list[Upload] | None = None
    attachment_ids: list[UUID] = []  # of this chat, to attach again
    debug: bool = False


class Stopped(msgspec.Struct):
    status: str
    stopped: bool


class _TurnConsumer(Consumer):
    @property
    def chat_id(self) -> UUID:
        return self.scope["url_route"]["kwargs"]["chat_id"]  # type: ignore[no-any-return]

    def error_frame(self, error: TrunklineError) -> bytes:
        return sse.frame("error", failure(str(error)))


class RejoinConsumer(_TurnConsumer):
    """The rest of the answer whose event Last-Event-ID names or, without that header, all of the latest answer."""

    method, rates = "GET", ("api",)
    reply_shape, empty_status = None, 204

    async def handle(self, caller: Caller, body: bytes) -> None:
        after = self.headers.get(b"last-event-id", b"").strip() or b"0"
        if not after.isdigit() or len(after) > 15:
            raise Invalid("Last-Event-ID must be the number of an event.")
        if frames := await running.rejoin(caller, self.chat_id, int(after)):
            await self.write(sse.HEARTBEAT)
            await self.stream(frames, b"".join)
        else:
            await self.reply(None, 204)


class StreamConsumer(_TurnConsumer):
    """Ask a question, and get the answer as server-sent events. The turn runs on if the client hangs up."""

    rates, sibling = ("api", "stream"), RejoinConsumer
    body_limit = attachments.MOST * attachments.LARGEST * 14 // 10  # base64, and line breaks in it
    request_shape, reply_shape = Question, None

    async def handle(self, caller: Caller, body: bytes) -> None:
        question = parse(body, Question)
        if question.debug and not caller.is_staff:
            raise Forbidden("Only staff may ask for debug events.")

        async def begin() -> running.Run:
            asked = question.query, question.model or "", question.database or "", question.parent_id
            turn = await turns.begin(caller, self.chat_id, *asked, question.attachments or (), question.attachment_ids)
            question.attachments = None  # which can be large, and are stored by now
            run = running.Run(turn)
            spawn(run.perform(Narrator(turn, run, question.debug).narrate()), cancellable=False)
            return run

        run = await asyncio.shield(spawn(begin()))  # a question that gets stored also gets answered
        await self.stream(run.follow(0), b"".join)


class StopConsumer(_TurnConsumer):
    """Stop the model and any query, and keep the answer so far. `stopped` is false if nothing was running."""

    rates, reply_shape = ("api",), Stopped

    async def handle(self, caller: Caller, body: bytes) -> None:
        await self.reply(Stopped("ok", await running.stop(caller, self.chat_id)))
