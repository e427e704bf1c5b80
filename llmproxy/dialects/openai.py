"""OpenAI's chat completions."""

import random
import time
from typing import Any

import msgspec

from accounts.callers import Caller
from core import sse
from core.wire import parse
from llmproxy import catalog
from llmproxy.dialects.base import ChatConsumer, Writer, id_with_signature, is_cut
from llmproxy.dialects.openai_requests import CompletionRequest, ReasoningDetail, translate
from llmproxy.dialects.standard import StandardConsumer
from llmproxy.replies import Reply
from llmproxy.types import Finish, Reasoning, Start, Text, ToolCall, Usage, Written

_REASONS = {"max_tokens": "length", "tool_use": "tool_calls", "content_filter": "content_filter"}
_encode = msgspec.json.encode


class CompletionChoice(msgspec.Struct, gc=False):
    message: dict[str, Any]
    finish_reason: str
    index: int = 0
    logprobs: None = None


class Completion(msgspec.Struct, gc=False):
    id: str
    created: int
    model: str
    choices: list[CompletionChoice]
    usage: dict[str, Any]
    object: str = "chat.completion"


class CompletionsConsumer(StandardConsumer, ChatConsumer):
    """A chat completion in OpenAI's dialect, from any provider. With `stream`, server-sent events."""

    route = "openai"
    request_shape, reply_shape = CompletionRequest, Completion

    async def handle(self, caller: Caller, body: bytes) -> None:
        asked = parse(body, CompletionRequest)
        model, request = (await catalog.current()).find(asked.model), translate(asked, body)
        if asked.stream:
            with_usage = bool(asked.stream_options and asked.stream_options.include_usage)
            await self.relay(caller, model, request, _Writer(with_usage))
        else:
            await self.reply(_completion(await self.whole(caller, model, request)))


def _completion(reply: Reply) -> Completion:
    message: dict[str, Any] = {"role": "assistant", "content": None, "refusal": None}
    parts = reply.parts()
    for part in parts:
        if isinstance(part, Text):
            message["content"] = (message["content"] or "") + part.text
        elif isinstance(part, ToolCall):
            cut = part is parts[-1] and is_cut(part, reply.finish)
            message.setdefault("tool_calls", []).append(_call(part, part.arguments.strip() or ("" if cut else "{}")))
        else:
            if part.text:
                message["reasoning_content"] = message.get("reasoning_content", "") + part.text
            if part.signature or part.redacted:
                details = message.setdefault("reasoning_details", [])
                details.append(_detail(part, len(details)))
    if message["content"] is None and "tool_calls" not in message:
        message["content"] = ""
    choice = CompletionChoice(message, _REASONS.get(reply.finish.reason, "stop"))
    return Completion(_new_id(), int(time.time()), reply.model, [choice], _usage(reply.finish.usage))


class _Writer(Writer):
    def __init__(self, with_usage: bool) -> None:
        super().__init__()
        self._with_usage = with_usage
        self._calls = self._details = 0

    def start(self, start: Start) -> bytes:
        head = {"id": _new_id(), "object": "chat.completion.chunk", "created": int(time.time()), "model": start.model}
        self._head = b"data: " + _encode(head)[:-1]
        return self._chunk({"role": "assistant", "content": ""})

    def open(self, part: Written) -> bytes:
        if not isinstance(part, ToolCall):
            return b""
        self._calls += 1
        return self._chunk({"tool_calls": [{"index": self._calls - 1, **_call(part, "")}]})

    def more(self, part: Written) -> bytes:
        if isinstance(part, ToolCall):
            call = {"index": self._calls - 1, "function": {"arguments": part.arguments}}
            return self._chunk({"tool_calls": [call]}) if part.arguments else b""
        return self._chunk({"content" if type(part) is Text else "reasoning_content": part.text}) if part.text else b""

    def close(self, part: Written, cut: bool) -> bytes:
        if not isinstance(part, Reasoning) or not (part.signature or part.redacted):
            return b""
        self._details += 1
        return self._chunk({"reasoning_details": [_detail(part, self._details - 1)]})

    def finish(self, finish: Finish) -> bytes:
        usage = (
            b'%b,"choices":[],"usage":%b}\n\n' % (self._head, _encode(_usage(finish.usage)))
            if self._with_usage
            else b""
        )
        return self._chunk({}, _REASONS.get(finish.reason, "stop")) + usage + sse.data(msgspec.Raw(b"[DONE]"))

    def _chunk(self, delta: dict[str, Any], reason: str | None = None) -> bytes:
        return b'%b,"choices":[{"index":0,"delta":%b,"finish_reason":%b}]}\n\n' % (
            self._head,
            _encode(delta),
            _encode(reason),
        )


def _new_id() -> str:
    return f"chatcmpl-{random.getrandbits(96):024x}"


def _call(call: ToolCall, arguments: str) -> dict[str, Any]:
    return {"id": id_with_signature(call), "type": "function", "function": {"name": call.name, "arguments": arguments}}


def _detail(part: Reasoning, index: int) -> ReasoningDetail:
    if part.redacted:
        return ReasoningDetail("reasoning.encrypted", index, data=part.redacted)
    return ReasoningDetail("reasoning.text", index, part.text, part.signature)


def _usage(usage: Usage) -> dict[str, Any]:
    cached = {"cached_tokens": usage.cache_read_tokens, "cache_write_tokens": usage.cache_write_tokens}
    return {
        "prompt_tokens": usage.input_tokens,
        "completion_tokens": usage.output_tokens,
        "total_tokens": usage.input_tokens + usage.output_tokens,
        "prompt_tokens_details": cached,
        "completion_tokens_details": {"reasoning_tokens": usage.reasoning_tokens},
    }
