"""Anthropic's Messages API, through its SDK. The stream is read as bytes, since typed events cost six times more."""

import asyncio
import threading
from collections.abc import AsyncGenerator, AsyncIterator
from typing import TYPE_CHECKING, Any

import msgspec

from core import sse
from llmproxy.providers.base import CONNECT_SECONDS, SILENCE_SECONDS, Provider
from llmproxy.types import Delta, Event, Finish, Part, Reasoning, Request, StopReason, Text, ToolCall, ToolResult, Usage

if TYPE_CHECKING:
    from anthropic import AsyncAnthropic

_STOP_REASONS: dict[str, StopReason] = {
    "tool_use": "tool_use",
    "max_tokens": "max_tokens",
    "model_context_window_exceeded": "max_tokens",
    "refusal": "content_filter",
}
_CACHE = {"cache_control": {"type": "ephemeral"}}


class _Piece(msgspec.Struct):
    """A content block, a delta or an error: their fields do not collide."""

    type: str = ""
    text: str = ""
    thinking: str = ""
    signature: str = ""
    data: str = ""
    id: str = ""
    name: str = ""
    partial_json: str = ""
    stop_reason: str | None = None
    message: str = ""


class _Start(msgspec.Struct):
    usage: dict[str, Any] = {}


class _Event(msgspec.Struct):
    type: str
    index: int = 0
    content_block: _Piece | None = None
    delta: _Piece | None = None
    error: _Piece | None = None
    message: _Start | None = None
    usage: dict[str, Any] | None = None


_decode = msgspec.json.Decoder(_Event).decode


class Anthropic(Provider):
    name = "anthropic"

    def __init__(self, key: str, base_url: str) -> None:
        self._key, self._base_url = key, base_url
        self._client: AsyncAnthropic | None = None
        self._loading = threading.Lock()

    def warm_up(self, *, wait: bool = False) -> None:
        threading.Thread(target=self._load, daemon=True).start()

    def _load(self) -> "AsyncAnthropic":
        """The SDK takes seconds to import, so this runs off the start-up path and off the event loop."""
        with self._loading:
            import anthropic

            if self._client is None:
                client = anthropic.AsyncAnthropic(
                    api_key=self._key,
                    base_url=self._base_url,
                    timeout=anthropic.Timeout(SILENCE_SECONDS, connect=CONNECT_SECONDS),
                    http_client=anthropic.DefaultAioHttpClient(),
                )
                self._create = client.messages.with_streaming_response.create  # imports more, lazily
                self._client = client
            return self._client

    async def close(self) -> None:
        if self._client:
            await self._client.close()

    async def stream(self, request: Request) -> AsyncGenerator[list[Event]]:
        if self._client is None:
            await asyncio.to_thread(self._load)
        import aiohttp
        import anthropic
        import httpx2

        try:
            async with self._create(**_body(request), stream=True) as response:
                async for events in self._translate(sse.read(response.iter_bytes())):
                    yield events
        except anthropic.APIStatusError as error:
            raise self._failure(_complaint(error.body), error.status_code) from None
        except (anthropic.APIError, httpx2.HTTPError, aiohttp.ClientError, TimeoutError, msgspec.DecodeError) as error:
            raise self._failure(str(error) or type(error).__name__) from None

    async def _translate(self, reads: AsyncIterator[list[bytes]]) -> AsyncGenerator[list[Event]]:
        counts: dict[str, int] = {}
        reason: StopReason = "end_turn"
        finished = False
        async for payloads in reads:
            events: list[Event] = []
            for event in map(_decode, payloads):
                if event.error:
                    yield events
                    raise self._failure(event.error.message or event.error.type)
                piece = event.content_block or event.delta
                if piece and (part := _part(piece)):
                    events.append(Delta(event.index, part))
                elif piece and piece.stop_reason:
                    reason = _STOP_REASONS.get(piece.stop_reason, "end_turn")
                if usage := event.message.usage if event.message else event.usage:
                    counts |= {name: count for name, count in usage.items() if isinstance(count, int)}  # cumulative
                if event.type == "message_stop":
                    finished = True
                    events.append(Finish(reason, _usage(counts)))
            yield events
        if not finished:
            raise self._cut_short()


def _part(piece: _Piece) -> Text | Reasoning | ToolCall | None:
    match piece.type:
        case "text" | "text_delta":
            return Text(piece.text)
        case "thinking" | "redacted_thinking" | "thinking_delta" | "signature_delta":
            return Reasoning(piece.thinking, piece.signature, piece.data)
        case "tool_use" | "input_json_delta":
            return ToolCall(piece.id, piece.name, piece.partial_json)
    return None


def _usage(counts: dict[str, int]) -> Usage:
    read = ("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens")
    return Usage(sum(counts.get(name, 0) for name in read), counts.get("output_tokens", 0))


def _complaint(body: object) -> str:
    match body:
        case {"error": {"message": str(message)}}:
            return message
    return str(body)


def _body(request: Request) -> dict[str, Any]:
    messages: list[dict[str, Any]] = [
        {"role": message.role, "content": [_block(part) for part in message.parts]} for message in request.messages
    ]
    # Two cache points: the schema, which many chats share, and this chat so far, which the next step repeats.
    messages[-1]["content"][-1] |= _CACHE
    body = {
        "model": request.model,
        "max_tokens": request.max_tokens,
        "system": [{"type": "text", "text": request.system, **_CACHE}],
        "messages": messages,
    }
    if request.tools:
        body["tools"] = msgspec.to_builtins(request.tools)
        body["tool_choice"] = {"type": "any" if request.tool_choice == "required" else "auto"}
    return body


def _block(part: Part) -> dict[str, Any]:
    match part:
        case Text():
            return {"type": "text", "text": part.text}
        case Reasoning() if part.redacted:
            return {"type": "redacted_thinking", "data": part.redacted}
        case Reasoning():
            return {"type": "thinking", "thinking": part.text, "signature": part.signature}
        case ToolCall():
            return {"type": "tool_use", "id": part.id, "name": part.name, "input": part.parsed() or {}}
        case ToolResult():
            block = {"type": "tool_result", "tool_use_id": part.call_id, "content": part.text}
            return {**block, "is_error": part.is_error}
