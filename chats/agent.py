"""The agent loop. It knows neither HTTP nor storage."""

from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing

import msgspec
from msgspec.structs import replace

from chats.parts import StepResult
from core.errors import UpstreamFailed
from llmproxy.gateway import Model
from llmproxy.replies import Reply
from llmproxy.types import Delta, Event, Finish, Message, Part, Request, Text, ToolCall


class Ended(msgspec.Struct):
    reason: str


# A request is a prompt about to be sent, and a bare tool call is one about to run.
type AgentEvent = Request | Delta | Finish | ToolCall | StepResult | Ended


async def run(
    model: Model,
    request: Request,
    stream: Callable[[Request], AsyncGenerator[list[Event]]],
    execute: Callable[[ToolCall], Awaitable[StepResult]],
) -> AsyncGenerator[AgentEvent]:
    must_call = model.must_query and bool(request.tools)
    for _ in range(model.max_steps):
        request = replace(request, tool_choice="required" if must_call else "auto")
        yield request
        reply = Reply()
        async with aclosing(stream(request)) as batches:
            async for batch in batches:
                for event in batch:
                    reply.add(event)
                    yield event
        parts: list[Part] = [*reply.parts()]
        calls = [part for part in parts if isinstance(part, ToolCall)]
        if reply.finish.reason == "content_filter":
            raise UpstreamFailed("The model's provider withheld the answer under its content rules.")
        # A reply that was cut may end in half a call, which is never run.
        if not calls or reply.finish.reason == "max_tokens":
            yield Ended("max_tokens" if reply.finish.reason == "max_tokens" else "end_turn")
            return
        results: list[Part] = []
        for call in calls:
            yield call
            result = await execute(call)
            yield result
            results.append(result)
            must_call = must_call and result.is_error
        request = replace(request, messages=[*request.messages, Message("assistant", parts), Message("user", results)])
    yield Delta(
        0, Text(f"I stopped after {model.max_steps} steps without reaching an answer. Try a narrower question.")
    )
    yield Ended("max_steps")
