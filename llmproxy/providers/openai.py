"""OpenAI's chat completions, and the many servers that speak them."""

import secrets
from collections.abc import AsyncGenerator, AsyncIterator, Iterator
from typing import Any
from urllib.request import getproxies

import aiohttp
import msgspec

from core import sse
from llmproxy.providers.base import CONNECT_SECONDS, SILENCE_SECONDS, Provider
from llmproxy.types import (
    Delta,
    Event,
    Finish,
    Message,
    Reasoning,
    Request,
    StopReason,
    Text,
    ToolCall,
    ToolResult,
    Usage,
)

_REASONING, _TEXT, _FIRST_CALL = 0, 1, 2  # the reply's part numbers


class _Function(msgspec.Struct):
    name: str | None = None
    arguments: str | None = None


class _Call(msgspec.Struct):
    index: int | None = None
    id: str | None = None
    function: _Function | None = None


class _Delta(msgspec.Struct):
    content: str | None = None
    refusal: str | None = None
    reasoning: str | None = None
    reasoning_content: str | None = None
    tool_calls: list[_Call] | None = None


class _Choice(msgspec.Struct):
    delta: _Delta | None = None
    finish_reason: str | None = None


class _Usage(msgspec.Struct):
    prompt_tokens: int = 0
    completion_tokens: int = 0


class _Chunk(msgspec.Struct):
    choices: list[_Choice] | None = None
    usage: _Usage | None = None
    error: dict[str, Any] | str | None = None

    def complaint(self) -> str:
        return str(self.error.get("message", self.error) if isinstance(self.error, dict) else self.error or "")


_decode = msgspec.json.Decoder(_Chunk).decode


class OpenAI(Provider):
    name = "openai"

    def __init__(self, key: str, base_url: str) -> None:
        self._key, self._url = key, f"{base_url}/chat/completions"
        self._session: aiohttp.ClientSession | None = None

    async def close(self) -> None:
        if self._session:
            await self._session.close()

    async def stream(self, request: Request) -> AsyncGenerator[list[Event]]:
        self._session = self._session or aiohttp.ClientSession(
            headers={"Content-Type": "application/json"}
            | ({"Authorization": f"Bearer {self._key}"} if self._key else {}),
            timeout=aiohttp.ClientTimeout(sock_connect=CONNECT_SECONDS, sock_read=SILENCE_SECONDS),
            connector=aiohttp.TCPConnector(limit=0),
            cookie_jar=aiohttp.DummyCookieJar(),
            trust_env=bool(getproxies()),  # it costs a thread hop per call, so only where there is a proxy to find
        )
        try:
            async with self._session.post(self._url, data=msgspec.json.encode(_body(request))) as response:
                if response.status != 200:
                    raise self._failure(_complaint(await response.content.read(10_000)), response.status)
                async for events in self._translate(sse.read(response.content.iter_any())):
                    yield events
        except (aiohttp.ClientError, TimeoutError, msgspec.DecodeError) as error:
            raise self._failure(str(error) or type(error).__name__) from None

    async def _translate(self, reads: AsyncIterator[list[bytes]]) -> AsyncGenerator[list[Event]]:
        calls = _Calls()
        usage, finish_reason = Usage(), None
        async for payloads in reads:
            events: list[Event] = []
            for chunk in (_decode(payload) for payload in payloads if payload != b"[DONE]"):
                if chunk.error:
                    yield events
                    raise self._failure(chunk.complaint())
                if chunk.usage:
                    usage = Usage(chunk.usage.prompt_tokens, chunk.usage.completion_tokens)
                for choice in chunk.choices or ():
                    finish_reason = choice.finish_reason or finish_reason
                    events += _deltas(choice.delta or _Delta(), calls)
            yield events
        if finish_reason is None or finish_reason == "error":
            raise self._cut_short()
        # Some servers finish with `stop` after tool calls.
        reasons: dict[str, StopReason] = {"length": "max_tokens", "content_filter": "content_filter"}
        yield [Finish(reasons.get(finish_reason, "tool_use" if calls.ids else "end_turn"), usage)]


class _Calls:
    """Tells parallel calls apart, on servers that give them all index 0, no id or the same id too."""

    def __init__(self) -> None:
        self.ids: list[str] = []
        self._open: dict[int | None, tuple[int, str | None]] = {}

    def delta(self, call: _Call) -> Delta:
        function = call.function or _Function()
        arguments = function.arguments or ""
        if known := self._open.get(call.index):
            number, known_id = known
            another = call.id != known_id if call.id else bool(function.name) and not known_id
            if not another:
                return Delta(number, ToolCall("", "", arguments))
        number = _FIRST_CALL + len(self.ids)
        self.ids.append(call.id if call.id and call.id not in self.ids else f"call_{secrets.token_hex(12)}")
        self._open[call.index] = (number, call.id)
        return Delta(number, ToolCall(self.ids[-1], function.name or "", arguments))


def _deltas(delta: _Delta, calls: _Calls) -> Iterator[Delta]:
    if thought := delta.reasoning_content or delta.reasoning:
        yield Delta(_REASONING, Reasoning(thought))
    if text := delta.content or delta.refusal:
        yield Delta(_TEXT, Text(text))
    yield from map(calls.delta, delta.tool_calls or ())


def _complaint(body: bytes) -> str:
    try:
        return _decode(body).complaint() or body.decode()
    except (msgspec.DecodeError, UnicodeError):
        return body.decode(errors="replace")


def _body(request: Request) -> dict[str, Any]:
    body: dict[str, Any] = {
        "model": request.model,
        "messages": [
            {"role": "system", "content": request.system},
            *(wire for message in request.messages for wire in _messages(message)),
        ],
        "max_completion_tokens": request.max_tokens,
        "stream": True,
        "stream_options": {"include_usage": True},
    }
    if request.tools:
        functions = (
            {"name": t.name, "description": t.description, "parameters": t.input_schema} for t in request.tools
        )
        body["tools"] = [{"type": "function", "function": function} for function in functions]
        body["tool_choice"] = request.tool_choice
    return body


def _messages(message: Message) -> Iterator[dict[str, Any]]:
    for part in message.parts:
        if isinstance(part, ToolResult):
            yield {"role": "tool", "tool_call_id": part.call_id, "content": part.text}
    text = "\n\n".join(part.text for part in message.parts if isinstance(part, Text))
    if calls := [_call(part) for part in message.parts if isinstance(part, ToolCall)]:
        yield {"role": message.role, "content": text or None, "tool_calls": calls}
    elif text:
        yield {"role": message.role, "content": text}


def _call(call: ToolCall) -> dict[str, Any]:
    arguments = call.arguments if call.parsed() else "{}"
    return {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": arguments}}
