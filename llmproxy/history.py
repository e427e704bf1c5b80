"""Makes any history one that every provider accepts."""

import re

from msgspec.structs import replace

from llmproxy.types import Message, Part, Text, ToolCall, ToolResult


def tidy(messages: list[Message]) -> list[Message]:
    """No blank text, roles that alternate, and every tool call answered at the start of the next message."""
    merged: list[Message] = []
    for message in messages:
        parts = [_spelled(part) for part in message.parts if not isinstance(part, Text) or part.text.strip()]
        if merged and merged[-1].role == message.role:
            merged[-1].parts += parts
        elif parts:
            merged.append(Message(message.role, parts))
    calls: list[ToolCall] = []
    for message in merged:
        if message.role == "user":
            message.parts = _answering(calls, message.parts)
        calls = [part for part in message.parts if isinstance(part, ToolCall)]
    return merged


def _spelled(part: Part) -> Part:
    """A name that a model made up, or an id from another provider, may hold characters that are refused."""
    if isinstance(part, ToolCall):
        return replace(part, id=_plain(part.id), name=_plain(part.name))
    return replace(part, call_id=_plain(part.call_id)) if isinstance(part, ToolResult) else part


def _plain(name: str) -> str:
    return re.sub(r"[^a-zA-Z0-9_-]", "_", name[-64:]) or "_"


def _answering(calls: list[ToolCall], parts: list[Part]) -> list[Part]:
    given = {part.call_id: part for part in parts if isinstance(part, ToolResult)}
    results = [given.get(call.id) or ToolResult(call.id, "The call was interrupted.", True) for call in calls]
    return [
        *(result if result.text.strip() else replace(result, text="(no output)") for result in results),
        *(part for part in parts if not isinstance(part, ToolResult)),
    ]
