"""Messages and stream events in no vendor's shape. Parts are stored with conversations, so their names are fixed."""

from typing import Any, Literal

import msgspec


class Text(msgspec.Struct, tag="text"):
    text: str


class Reasoning(msgspec.Struct, tag="reasoning", omit_defaults=True):
    """`signature` and `redacted` are the vendor's own, and must go back unchanged."""

    text: str = ""
    signature: str = ""
    redacted: str = ""


class ToolCall(msgspec.Struct, tag="tool_call"):
    id: str
    name: str
    arguments: str = ""  # JSON as the model wrote it, which may be invalid

    def parsed(self) -> dict[str, Any] | None:
        try:
            return msgspec.json.decode(self.arguments.strip() or "{}", type=dict[str, Any])
        except (msgspec.DecodeError, RecursionError):
            return None


class ToolResult(msgspec.Struct, tag="tool_result"):
    call_id: str
    text: str
    is_error: bool = False


type Part = Text | Reasoning | ToolCall | ToolResult


class Message(msgspec.Struct):
    role: Literal["user", "assistant"]
    parts: list[Part]


class ToolSpec(msgspec.Struct):
    name: str
    description: str
    input_schema: dict[str, Any]


class Request(msgspec.Struct):
    model: str
    system: str
    messages: list[Message]
    tools: list[ToolSpec]
    max_tokens: int
    tool_choice: Literal["auto", "required"] = "auto"


class Usage(msgspec.Struct):
    input_tokens: int = 0  # cached ones included
    output_tokens: int = 0

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(self.input_tokens + other.input_tokens, self.output_tokens + other.output_tokens)


type StopReason = Literal["end_turn", "max_tokens", "tool_use", "content_filter"]


class Delta(msgspec.Struct):
    """More of the reply's part number `index`. Its strings add to those that came before."""

    index: int
    part: Text | Reasoning | ToolCall


class Finish(msgspec.Struct):
    """Always the last event. A stream that cannot finish raises instead."""

    reason: StopReason
    usage: Usage


type Event = Delta | Finish
