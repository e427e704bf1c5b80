"""Messages and stream events in no vendor's shape. Parts are stored with conversations, so their names are fixed."""

import hashlib
import secrets
from typing import Any, Literal

import msgspec

_MADE_UP = "call_tl"
_decode_object = msgspec.json.Decoder(dict[str, Any]).decode


class Cacheable(msgspec.Struct, kw_only=True, omit_defaults=True):
    cache: str = ""  # "5m" or "1h": how long to cache the prompt up to and including this


class Text(Cacheable, tag="text", gc=False):
    text: str


class Media(Cacheable, tag="media"):
    """An image or a document, as base64 `data` or as a `url` that the provider fetches."""

    kind: Literal["image", "document"]
    media_type: str = ""
    data: str = ""
    url: str = ""
    name: str = ""
    detail: str = ""


class Reasoning(msgspec.Struct, tag="reasoning", omit_defaults=True):
    """`signature` and `redacted` must go back unchanged. A signature that is not Claude's starts with `vendor:`."""

    text: str = ""
    signature: str = ""
    redacted: str = ""


class ToolCall(Cacheable, tag="tool_call"):
    id: str
    name: str
    arguments: str = ""  # JSON as the model wrote it, which may be invalid
    signature: str = ""  # Gemini's, which must go back on the same call

    @staticmethod
    def new_id(seed: str = "") -> str:
        """Random, or the same for the same seed, which keeps a prompt cacheable."""
        return _MADE_UP + (hashlib.sha256(seed.encode()).hexdigest()[:24] if seed else secrets.token_hex(12))

    @property
    def has_vendor_id(self) -> bool:
        return not self.id.startswith(_MADE_UP)

    def parsed(self) -> dict[str, Any] | None:
        try:
            return _decode_object(self.arguments.strip() or "{}")
        except (msgspec.DecodeError, RecursionError):
            return None

    def json(self) -> str:
        """The arguments as a JSON object, with every digit as it was written."""
        return self.arguments if self.parsed() else "{}"


class _Weighted(Cacheable, kw_only=True):
    attached: int = 0  # the size, as `estimates.size` gives it, of files that a client keeps inside a result


class ToolResult(_Weighted, tag="tool_result"):
    call_id: str
    text: str
    is_error: bool = False

    def plain(self) -> str:
        """For a vendor that has no flag for a failure."""
        return f"Error: {self.text}" if self.is_error else self.text


type Written = Text | Reasoning | ToolCall
type Part = Text | Media | Reasoning | ToolCall | ToolResult


class Message(msgspec.Struct, omit_defaults=True, gc=False):
    role: Literal["user", "assistant", "system"]
    parts: list[Part]
    speaker: str = ""


class ToolSpec(Cacheable):
    name: str
    description: str
    input_schema: dict[str, Any]
    options: dict[str, Any] = {}


class Thinking(msgspec.Struct):
    mode: str  # Claude's types, "any" for whichever the model takes, or "if able" for that or none
    budget: int = 0
    display: str = ""


class JsonOutput(msgspec.Struct, omit_defaults=True):
    schema: dict[str, Any] | None  # None for any object
    name: str
    description: str = ""
    strict: bool = False


class Request(Cacheable):
    """A provider passes each of `options` on, or refuses it by name. `cache` marks the end of the last message."""

    model: str
    system: list[Text]
    messages: list[Message]
    tools: list[ToolSpec] = []
    max_tokens: int = 0  # 0 leaves it to the model
    tool_choice: Literal["auto", "none", "required"] = "auto"
    required_tool: str = ""
    options: dict[str, Any] = {}
    thinking: Thinking | None = None
    effort: str = ""
    output: JsonOutput | None = None
    end_user: str = ""
    betas: str = ""  # Anthropic's switches for some of its options
    may_shorten: bool = False  # `max_tokens` may be lowered to suit a budget or a fallback
    may_restart: bool = False  # the caller can withdraw output, so a failure after some is tried again too
    loose_temperature: bool = False  # it is left out for a model that would refuse it
    context: int = 0  # the model's, in tokens


class EmbeddingRequest(msgspec.Struct):
    model: str
    inputs: list[str] | list[list[int]]
    dimensions: int = 0
    end_user: str = ""


class Usage(msgspec.Struct, gc=False):
    input_tokens: int = 0  # cached ones included
    output_tokens: int = 0  # reasoning included
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    hour_write_tokens: int = 0  # those of the cache writes that last an hour, and cost more
    reasoning_tokens: int = 0

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(*map(int.__add__, msgspec.structs.astuple(self), msgspec.structs.astuple(other)))


type StopReason = Literal["end_turn", "max_tokens", "stop_sequence", "tool_use", "content_filter"]


class Start(msgspec.Struct):
    """The first event. With `may_restart` it can come again, which voids what came before."""

    model: str
    usage: Usage  # what is known so far


class Delta(msgspec.Struct, gc=False):
    """More of the reply's part number `index`. Its strings add to those that came before. Parts never interleave."""

    index: int
    part: Written


class Finish(msgspec.Struct, omit_defaults=True):
    """Always the last event. A stream that cannot finish raises instead."""

    reason: StopReason
    usage: Usage
    stop_sequence: str | None = None


type Event = Start | Delta | Finish
type ProviderEvent = Usage | Delta | Finish  # a bare Usage is the count so far, in case the call is cut short
