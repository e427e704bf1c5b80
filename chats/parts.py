"""What a stored message is made of, and how a model reads it back."""

from collections.abc import Iterable
from typing import Any

import msgspec

from chats.models import Message
from llmproxy import types
from llmproxy.types import Reasoning, Text, ToolCall, ToolResult


class StepResult(ToolResult, tag="step_result"):
    """`text` is what the model was given, and `data` what the user is shown."""

    data: Any = None
    duration_ms: float = 0


type StoredPart = Text | Reasoning | ToolCall | StepResult


def parts_of(message: Message) -> list[StoredPart]:
    return msgspec.convert(message.parts, list[Text | Reasoning | ToolCall | StepResult])


def text_of(parts: Iterable[StoredPart]) -> str:
    return "".join(part.text for part in parts if isinstance(part, Text))


def replay(branch: Iterable[Message]) -> list[types.Message]:
    """Reasoning is left out: its signature holds only for the prompt that it was written under, date and all."""
    return [
        types.Message("user" if message.role == "user" or isinstance(part, StepResult) else "assistant", [part])
        for message in branch
        for part in parts_of(message)
        if not isinstance(part, Reasoning)
    ]
