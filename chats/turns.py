"""One question and its answer: loads the conversation, runs the agent, and saves what happened."""

import asyncio
import time
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from uuid import UUID

from msgspec import UNSET, UnsetType

from accounts import tokens
from accounts.callers import Caller
from chats import agent, briefing, store
from chats.agent import AgentEvent, Ended
from chats.parts import StepResult, StoredPart, replay, text_of
from core.errors import Invalid, Unavailable
from core.rest import explain
from core.tasks import in_orm, spawn
from core.wire import storable
from databases.results import Result
from llmproxy import catalog, gateway
from llmproxy.replies import Reply
from llmproxy.specs import Model
from llmproxy.types import Delta, Event, Finish, Message, Request, Start, Text, ToolCall, Usage
from mcpgateway.registry import call_tool
from mcpgateway.tool import Call

LONGEST_QUESTION = 2_000
_SAVE_RETRIES = 10


async def begin(
    caller: Caller,
    chat_id: UUID,
    question: str,
    model_key: str = "",
    database: str = "",
    parent_id: UUID | UnsetType | None = UNSET,
) -> "Turn":
    """Everything that can be refused is refused here, before the question is stored."""
    if not question.strip() or len(question) > LONGEST_QUESTION:
        raise Invalid(f"The query must hold from 1 to {LONGEST_QUESTION} characters.")
    model = (await catalog.current()).for_chat(caller, model_key)
    if not model.fallback:
        model.provider.require_ready()
    exchange = await in_orm(store.open_exchange, caller, chat_id, question, model.id, database, parent_id)
    return Turn(caller, model, exchange, question)


class Turn:
    def __init__(self, caller: Caller, model: Model, exchange: store.Exchange, question: str) -> None:
        self.model, self.exchange = model, exchange
        self.parts: list[StoredPart] = []
        self.usage = Usage()
        self._caller, self._question = caller, question
        self._reply = Reply()
        self._paragraph_due = False

    async def run(self) -> AsyncGenerator[AgentEvent]:
        """However it ends, the answer so far is saved first. A failure is raised as a `TrunklineError`."""
        answer, started = self.exchange.answer, time.monotonic()
        answer.reason = "stopped"
        try:
            system, tools = await briefing.brief(self._caller, self.exchange.database, self.model)
            messages = [*replay(self.exchange.earlier), Message("user", [Text(self._question)])]
            request = Request(self.model.id, [Text(system, cache="5m")], messages, tools, self.model.max_output)
            # Two cache points: the schema, which many chats share, and this chat so far, which the next step repeats.
            request.cache, request.may_shorten = "5m", True
            async with aclosing(agent.run(self.model, request, self._stream, self._execute)) as events:
                async for event in events:
                    if isinstance(event, Ended):
                        answer.reason = event.reason
                    else:
                        yield self._record(event)
        except Exception as error:
            known = explain(error)
            answer.reason, answer.error = "error", storable(str(known))
            raise known from None
        finally:
            self._keep_reply()
            answer.parts, answer.latency_ms = self.parts, round((time.monotonic() - started) * 1000)
            answer.input_tokens, answer.output_tokens = self.usage.input_tokens, self.usage.output_tokens
            await asyncio.shield(spawn(self._save(), cancellable=False))
        yield Ended(answer.reason)

    async def _save(self) -> None:
        for _ in range(_SAVE_RETRIES):  # an answer is worth waiting out a restart of the database for
            with suppress(Unavailable):
                return await in_orm(store.save_answer, self.exchange.answer)
            await asyncio.sleep(1)
        return await in_orm(store.save_answer, self.exchange.answer)

    def _record(self, event: AgentEvent) -> AgentEvent:
        match event:
            case Delta(index, Text(text)) if text and self._paragraph_due:
                self._paragraph_due = False
                return self._record(Delta(index, Text(f"\n\n{text}")))
            case Delta():
                self._reply.add(event)
            case Start():
                self.exchange.answer.model = event.model
            case Finish():
                self.usage += event.usage
                self._keep_reply()
            case StepResult():
                self.parts.append(event)
        return event

    def _keep_reply(self) -> None:
        self.parts += self._reply.parts()
        self._reply = Reply()
        self._paragraph_due = bool(text_of(self.parts))  # the next step's text must not run on from this one's

    async def _stream(self, request: Request) -> AsyncGenerator[list[Event]]:
        caller = await tokens.recheck(self._caller)
        async with aclosing(gateway.stream(caller, "chat", self.model, request)) as batches:
            async for batch in batches:
                yield batch

    async def _execute(self, call: ToolCall) -> StepResult:
        if (arguments := call.parsed()) is None:
            return StepResult(call.id, "The arguments are not a valid JSON object. Write the call again.", True)
        caller = await tokens.recheck(self._caller)
        outcome = await call_tool(Call(caller, "chat", self.exchange.database), call.name, arguments)
        # The model wrote the query, and need not pay to read it again.
        text = outcome.output.table() if isinstance(outcome.output, Result) else outcome.text()
        if len(text) > (room := min(self.model.context // 4, 40_000)):
            line_end = text.rfind("\n", room // 2, room)  # half a value could pass for a whole one
            kept = text[:line_end] if line_end > 0 else f"{text[:room]}…"
            text = f"{kept}\n[Cut here: you have not seen the rest. Ask for less.]"
        return StepResult(call.id, text, bool(outcome.failure), outcome.output, outcome.duration_ms)
