"""The agent loop. It knows neither HTTP nor storage."""

from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing

import msgspec
from msgspec.structs import replace

from chats.compaction.selection import Policy, compact
from chats.parts import StepResult
from core.errors import Invalid, UpstreamFailed
from llmproxy import estimates, history
from llmproxy.replies import Reply
from llmproxy.specs import Model
from llmproxy.types import Delta, Event, Message, Part, Request, Text, ToolCall


class Ended(msgspec.Struct):
    reason: str


# A request is a prompt about to be sent, and a bare tool call is one about to run.
type AgentEvent = Request | Event | ToolCall | StepResult | Ended


async def run(
    model: Model,
    request: Request,
    stream: Callable[[Request], AsyncGenerator[list[Event]]],
    execute: Callable[[ToolCall], Awaitable[StepResult]],
) -> AsyncGenerator[AgentEvent]:
    must_call = model.must_query and bool(request.tools)
    for _ in range(model.max_steps):
        request = replace(request, messages=_fitted(model, request), tool_choice="required" if must_call else "auto")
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


def _fitted(model: Model, request: Request) -> list[Message]:
    counter = estimates.CAUTIOUS
    room = model.context - model.max_output - counter.request(replace(request, messages=[]))
    if sum(map(counter.message, request.messages)) <= room:
        return request.messages
    messages = history.tidy(request.messages)
    question = next(
        part
        for one in reversed(messages)
        if one.role == "user"
        for part in reversed(one.parts)
        if isinstance(part, Text)
    )
    # Well under the limit, so that the steps to come only add to a prompt that the provider has cached.
    for target in (room * 3 // 4, room):
        compacted = compact(messages, Policy(target, recent=1, counter=counter))
        if compacted.fits and any(question in message.parts for message in compacted.messages):
            return compacted.messages
    raise Invalid(
        f"The question and its results are more than {model.id} can read. Ask for less, or use another model."
    )
