"""What a stored message is made of."""

from collections.abc import Iterable
from typing import Any
from uuid import UUID

import msgspec

from chats.models import Message
from llmproxy.types import Reasoning, Text, ToolCall, ToolResult


class StepResult(ToolResult, tag="step_result"):
    """`text` is what the model was given, and `data` what the user is shown."""

    data: Any = None
    duration_ms: float = 0


class Attached(msgspec.Struct, tag="attached"):
    id: UUID


type StoredPart = Text | Reasoning | ToolCall | StepResult | Attached


def parts_of(message: Message) -> list[StoredPart]:
    return msgspec.convert(message.parts, list[StoredPart])


def text_of(parts: Iterable[StoredPart]) -> str:
    return "".join(part.text for part in parts if isinstance(part, Text))


def attached_to(parts: Iterable[StoredPart]) -> list[UUID]:
    return [part.id for part in parts if isinstance(part, Attached)]
