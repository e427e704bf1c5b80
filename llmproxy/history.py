"""Makes any history one that every provider accepts."""

import re
from itertools import groupby

from msgspec.structs import replace

from llmproxy.types import Message, Part, Text, ToolCall, ToolResult


def tidy(messages: list[Message]) -> list[Message]:
    """No blank text, roles that alternate, and every tool call answered at the start of the next message."""
    tidied: list[Message] = []
    for role, run in groupby(filter(None, map(_without_blanks, messages)), lambda message: message.role):
        parts = [_spelled(part) for message in run for part in message.parts]
        if role == "user":
            calls = [part for part in tidied[-1].parts if isinstance(part, ToolCall)] if tidied else []
            parts = _answering(calls, parts)
        if tidied and tidied[-1].role == role:  # what stood between them was only results of no call
            tidied[-1].parts += parts
        elif parts:
            tidied.append(Message(role, parts))
    return tidied


def _without_blanks(message: Message) -> Message | None:
    parts = [part for part in message.parts if not isinstance(part, Text) or part.text.strip()]
    return Message(message.role, parts) if parts else None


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
