"""Anthropic's messages."""

import random
from typing import Any

import msgspec

from accounts.callers import Caller
from core import sse
from core.wire import parse
from llmproxy import catalog, gateway
from llmproxy.dialects.anthropic_requests import CountRequest, MessagesRequest, translate
from llmproxy.dialects.base import ChatConsumer, Writer, id_with_signature, require_object, runnable_parts
from llmproxy.dialects.standard import AnthropicError, StandardConsumer
from llmproxy.types import Finish, Reasoning, Start, Text, ToolCall, Usage, Written


class AssistantMessage(msgspec.Struct, tag="message"):
    model: str
    content: list[dict[str, Any]]
    usage: dict[str, int]
    stop_reason: str | None = None
    stop_sequence: str | None = None
    role: str = "assistant"
    id: str = msgspec.field(default_factory=lambda: f"msg_{random.getrandbits(96):024x}")


class TokenCount(msgspec.Struct):
    input_tokens: int
    estimated: bool


class MessagesConsumer(StandardConsumer, ChatConsumer):
    """A message in Anthropic's dialect, from any provider. With `stream`, server-sent events."""

    route = "anthropic"
    request_shape, reply_shape, error_shape = MessagesRequest, AssistantMessage, AnthropicError

    async def handle(self, caller: Caller, body: bytes) -> None:
        asked = parse(body, MessagesRequest)
        model = (await catalog.current()).find(asked.model)
        request = translate(asked, body, self.headers.get(b"anthropic-beta", b""))
        request.max_tokens = asked.max_tokens
        if asked.stream:
            return await self.relay(caller, model, request, _Writer())
        reply = await self.whole(caller, model, request)
        content = [*map(_block, runnable_parts(reply))]
        return await self.reply(
            AssistantMessage(reply.model, content, _usage(reply.finish.usage), **_ending(reply.finish))
        )


class CountConsumer(StandardConsumer):
    """The tokens of a prompt: the provider's count where it has one, and else an estimate."""

    request_shape, reply_shape, error_shape = CountRequest, TokenCount, AnthropicError

    async def handle(self, caller: Caller, body: bytes) -> None:
        asked = parse(body, CountRequest)
        model = (await catalog.current()).find(asked.model)
        request = translate(asked, body, self.headers.get(b"anthropic-beta", b""))
        await self.reply(TokenCount(*await gateway.count(caller, model, request)))


class _Writer(Writer):
    def start(self, start: Start) -> bytes:
        return _frame("message_start", message=AssistantMessage(start.model, [], _usage(start.usage)))

    def open(self, part: Written) -> bytes:
        if isinstance(part, ToolCall):
            empty: Written = ToolCall(part.id, part.name, signature=part.signature)
        else:
            empty = Reasoning(redacted=part.redacted) if isinstance(part, Reasoning) else Text("")
        return _frame("content_block_start", index=self.index, content_block=_block(empty))

    def more(self, part: Written) -> bytes:
        if isinstance(part, Text):
            return self._delta("text_delta", "text", part.text)
        if isinstance(part, ToolCall):
            return self._delta("input_json_delta", "partial_json", part.arguments)
        return self._delta("thinking_delta", "thinking", part.text)

    def close(self, part: Written, cut: bool) -> bytes:
        if isinstance(part, ToolCall) and not cut:
            require_object(part)  # the SDK would make what it could of the arguments, and the call would be run
        signature = self._delta("signature_delta", "signature", part.signature) if isinstance(part, Reasoning) else b""
        return signature + _frame("content_block_stop", index=self.index)

    def finish(self, finish: Finish) -> bytes:
        return _frame("message_delta", delta=_ending(finish), usage=_usage(finish.usage)) + _frame("message_stop")

    def _delta(self, kind: str, field: str, text: str) -> bytes:
        return _frame("content_block_delta", index=self.index, delta={"type": kind, field: text}) if text else b""


def _frame(kind: str, **fields: object) -> bytes:
    return sse.frame(kind, {"type": kind, **fields})


def _block(part: Written) -> dict[str, Any]:
    if isinstance(part, Text):
        return {"type": "text", "text": part.text}
    if isinstance(part, ToolCall):
        return {"type": "tool_use", "id": id_with_signature(part), "name": part.name, "input": msgspec.Raw(part.json())}
    if part.redacted:
        return {"type": "redacted_thinking", "data": part.redacted}
    return {"type": "thinking", "thinking": part.text, "signature": part.signature}


def _ending(finish: Finish) -> dict[str, Any]:
    reason = "refusal" if finish.reason == "content_filter" else finish.reason
    return {"stop_reason": reason, "stop_sequence": finish.stop_sequence}


def _usage(usage: Usage) -> dict[str, int]:
    return {
        "input_tokens": usage.input_tokens - usage.cache_read_tokens - usage.cache_write_tokens,
        "output_tokens": usage.output_tokens,
        "cache_creation_input_tokens": usage.cache_write_tokens,
        "cache_read_input_tokens": usage.cache_read_tokens,
    }
