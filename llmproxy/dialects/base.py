"""What the chat dialects share: a reply relayed whole or as a stream, and tool calls that are safe to run."""

import base64
from collections.abc import Container
from typing import Annotated, Any, ClassVar, Literal

import msgspec

from accounts.callers import Caller
from accounts.consumers import Consumer
from core.errors import Invalid, UpstreamFailed
from core.wire import parse
from llmproxy import gateway
from llmproxy.replies import Reply, collect, joined
from llmproxy.specs import Model
from llmproxy.types import Delta, Event, Finish, Part, Request, Start, Text, ToolCall, ToolResult, Written

type Tokens = Annotated[int, msgspec.Meta(ge=1, le=10**9)]
_SIGNED = "__sig__"


class Strict(msgspec.Struct, forbid_unknown_fields=True):
    """A field that could not be passed on is refused by name. Those typed None are the nulls that SDKs echo."""


class CacheControl(Strict):
    type: Literal["ephemeral"] = "ephemeral"
    ttl: Literal["5m", "1h"] = "5m"


class Marked(Strict, kw_only=True):
    cache_control: CacheControl | None = None

    @property
    def cache(self) -> str:
        return self.cache_control.ttl if self.cache_control else ""


def options(body: bytes, read: Container[str], defaults: dict[str, Any]) -> dict[str, Any]:
    """The fields that the dialect has not read, for the provider to pass on or refuse. Defaults ask for nothing."""
    found = {}
    for name, raw in parse(body, dict[str, msgspec.Raw]).items():
        if name not in read and (value := parse(raw, object)) is not None and value != defaults.get(name):
            if name == "stop":  # which providers expect to have been read and checked
                raise Invalid("The field `stop` is called `stop_sequences` here.")
            found[name] = value
    return found


def arguments_of(raw: msgspec.Raw) -> str:
    """A call's `input`, with every digit as it was written."""
    text = str(raw, "utf-8", "replace")
    if text not in ("", "null") and not text.startswith("{"):
        raise Invalid("The `input` of a tool_use must be an object.")
    return "" if text == "null" else text


def tool_result(call_id: str, content: list[Part], is_error: bool | None = False, cache: str = "") -> list[Part]:
    """A result's images and documents follow it, since few vendors take them inside it."""
    texts = [part for part in content if isinstance(part, Text)]
    cache = cache or max((text.cache for text in texts), default="")
    result = ToolResult(call_id, "\n\n".join(filter(None, (text.text for text in texts))), bool(is_error), cache=cache)
    return [result, *(part for part in content if not isinstance(part, Text))]


def id_with_signature(call: ToolCall) -> str:
    """A call's id is the one thing that every client sends back."""
    packed = base64.urlsafe_b64encode(call.signature.encode()).decode().rstrip("=")
    return f"{call.id}{_SIGNED}{packed}" if packed else call.id


def bare_id(call_id: str) -> str:
    return call_id.partition(_SIGNED)[0]


def signature_in(call_id: str) -> str:
    try:
        return base64.urlsafe_b64decode(f"{call_id.partition(_SIGNED)[2]}==").decode()
    except ValueError:
        raise Invalid("A tool call's id was changed. Send it back as it came.") from None


def is_cut(call: ToolCall, finish: Finish | None) -> bool:
    """For a reply's last part. Such a call is never completed for the model, lest it be run."""
    cut_off = finish is not None and finish.reason in ("max_tokens", "content_filter")
    return cut_off and (not call.arguments.strip() or call.parsed() is None)


def require_object(call: ToolCall) -> None:
    if call.parsed() is None:
        raise UpstreamFailed(f"The model called {call.name} with arguments that are not a JSON object. Try again.")


def runnable_parts(reply: Reply) -> list[Written]:
    """For a dialect whose arguments are objects, and so cannot be half of one."""
    parts = reply.parts()
    if parts and isinstance(parts[-1], ToolCall) and is_cut(parts[-1], reply.finish):
        parts.pop()
    for part in parts:
        if isinstance(part, ToolCall):
            require_object(part)
    return parts


class Writer:
    """Writes a reply's events as one dialect's frames."""

    def __init__(self) -> None:
        self.index = self._part = -1  # blocks count from 0, whatever the provider's part numbers
        self._pieces: list[Written] = []

    def write(self, events: list[Event]) -> bytes:
        frames = []
        for event in events:
            if isinstance(event, Delta):
                if event.index != self._part:
                    frames.append(self._close(None))
                    self.index, self._part = self.index + 1, event.index
                    frames.append(self.open(event.part))
                if type(event.part) is not Text or not self._pieces:  # text is not kept, since it can be endless
                    self._pieces.append(event.part)
                frames.append(self.more(event.part))
            elif isinstance(event, Start):
                frames.append(self.start(event))
            else:
                frames += self._close(event), self.finish(event)
        return b"".join(frames)

    def _close(self, finish: Finish | None) -> bytes:
        if not self._pieces:
            return b""
        part, self._pieces = joined(self._pieces), []
        cut = isinstance(part, ToolCall) and is_cut(part, finish)
        blank = isinstance(part, ToolCall) and not cut and not part.arguments.strip()
        return (self.more(ToolCall("", "", "{}")) if blank else b"") + self.close(part, cut)

    def start(self, start: Start) -> bytes:
        return b""

    def open(self, part: Written) -> bytes:
        return b""

    def more(self, part: Written) -> bytes:
        raise NotImplementedError

    def close(self, part: Written, cut: bool) -> bytes:
        """`part` is whole, unless it is text."""
        raise NotImplementedError

    def finish(self, finish: Finish) -> bytes:
        raise NotImplementedError


class ChatConsumer(Consumer):
    route: ClassVar[str]

    async def whole(self, caller: Caller, model: Model, request: Request) -> Reply:
        return await collect(gateway.stream(caller, self.route, model, request))

    async def relay(self, caller: Caller, model: Model, request: Request, writer: Writer) -> None:
        await self.stream(gateway.stream(caller, self.route, model, request), writer.write)
