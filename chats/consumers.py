"""A turn as the server-sent events of /api/v1."""

import asyncio
from collections.abc import AsyncGenerator, Callable, Iterator
from typing import Any
from uuid import UUID

import msgspec
from msgspec import UNSET, UnsetType

from accounts.callers import Caller
from accounts.consumers import Consumer
from chats import turns
from chats.agent import AgentEvent, Ended
from chats.parts import StepResult
from chats.shapes import Shape, TokenUsage, ToolStep, tool_step
from core import sse
from core.errors import Forbidden, Invalid, TrunklineError
from core.rest import explain
from core.tasks import spawn
from core.wire import parse
from llmproxy.types import Delta, Finish, Reasoning, Request, Text, ToolCall

_LONGEST_REPEATED = 20_000


class Question(Shape):
    query: str
    model: str | None = None
    database: str | None = None
    parent_id: UUID | UnsetType | None = UNSET
    attachments: list[Any] | None = None
    debug: bool = False


class StreamConsumer(Consumer):
    """Ask a question, and get the answer as server-sent events. The turn runs on if the client hangs up."""

    rates = ("api", "stream")
    request_shape, reply_shape = Question, None

    async def handle(self, caller: Caller, body: bytes) -> None:
        question = parse(body, Question)
        if question.attachments:
            raise Invalid("This server does not take attachments.")
        if question.debug and not caller.is_staff:
            raise Forbidden("Only staff may ask for debug events.")
        chat_id = self.scope["url_route"]["kwargs"]["chat_id"]
        frames: asyncio.Queue[bytes | None] = asyncio.Queue()
        listening = True

        def send(frame: bytes | None) -> None:
            if listening:
                frames.put_nowait(frame)

        async def begin() -> None:
            model, database = question.model or "", question.database or ""
            turn = await turns.begin(caller, chat_id, question.query, model, database, question.parent_id)
            spawn(_Narrator(turn, question.debug).narrate(send))

        try:
            await asyncio.shield(spawn(begin()))  # a question that gets stored also gets answered
            await self.stream(_waiting(frames), b"".join)
        finally:
            listening = False

    def error_frame(self, error: TrunklineError) -> bytes:
        return _error(str(error))


async def _waiting(frames: asyncio.Queue[bytes | None]) -> AsyncGenerator[list[bytes]]:
    """All the frames that are waiting, until None."""
    more = True
    while more:
        batch = [await frames.get(), *(frames.get_nowait() for _ in range(frames.qsize()))]
        more = batch[-1] is not None
        yield [*filter(None, batch)]


class _Narrator:
    def __init__(self, turn: turns.Turn, debug: bool) -> None:
        self._turn, self._debug = turn, debug
        self._steps: list[ToolStep] = []
        self._thinking = False

    async def narrate(self, send: Callable[[bytes | None], None]) -> None:
        exchange = self._turn.exchange
        ids = {"userMessageId": exchange.question.id, "assistantMessageId": exchange.answer.id}
        send(sse.frame("message_start", {**ids, "model": self._turn.model.id}))
        try:
            async for event in self._turn.run():
                for name, data in self._translate(event):
                    send(sse.frame(name, data))
        except Exception as error:
            send(_error(str(explain(error))))
        except asyncio.CancelledError:
            send(_error("The server is shutting down. The answer so far is saved."))
            raise
        finally:
            send(None)

    def _translate(self, event: AgentEvent) -> Iterator[tuple[str, object]]:
        if self._thinking and not (isinstance(event, Delta) and isinstance(event.part, Reasoning)):
            self._thinking = False
            yield "reasoning", {"done": True}
        match event:
            case Delta(part=Text(text)) if text:
                yield "chunk", {"chunk": text}
            case Delta(part=Reasoning(text)) if text:
                self._thinking = True
                yield "reasoning", {"chunk": text}
            case ToolCall():
                self._call = event
                self._steps.append(tool_step(event, None))
                yield "progress", {"steps": self._steps}
            case StepResult():
                self._steps[-1] = tool_step(self._call, event)
                yield "progress", {"steps": self._steps}
                if len(msgspec.json.encode(event.data)) > _LONGEST_REPEATED:  # or every later event would carry it
                    self._steps[-1].result = None
            case Request() if self._debug:
                yield (
                    "debug_prompt",
                    msgspec.to_builtins(event) | {"system": "\n\n".join(one.text for one in event.system)},
                )
            case Finish() if self._debug:
                yield "debug_finish", event
            case Ended(reason):
                exchange = self._turn.exchange
                if self._steps:
                    yield "progress", {"done": True}
                yield "usage", TokenUsage.of(exchange.answer)
                ids = {"messageId": exchange.answer.id, "userMessageId": exchange.question.id}
                yield "done", {"done": True, **ids, "reason": reason}


def _error(message: str) -> bytes:
    return sse.frame("error", {"error": message, "message": message})
