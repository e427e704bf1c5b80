"""Conversations and messages as /api/v1 presents them."""

from datetime import datetime
from typing import Annotated, Any, Literal
from uuid import UUID

import msgspec

from chats import models
from chats.parts import StepResult, StoredPart, parts_of, text_of
from llmproxy.types import Reasoning, ToolCall

Timestamp = Annotated[str, msgspec.Meta(extra_json_schema={"format": "date-time"})]


class Shape(msgspec.Struct, rename="camel"):
    """Only these field names are camelCase: column names and tool arguments pass through as they are."""


class Conversation(Shape):
    id: UUID
    title: str | None
    starred: bool
    database: str | None
    created_at: Timestamp
    updated_at: Timestamp

    @classmethod
    def of(cls, row: models.Conversation) -> "Conversation":
        created, updated = _timestamp(row.created_at), _timestamp(row.updated_at)
        return cls(row.id, row.title or None, row.starred, row.database or None, created, updated)


class ToolStep(Shape, tag="tool"):
    id: str
    name: str
    input: dict[str, Any]
    status: Literal["running", "success", "error"]
    result: Any = None
    duration_ms: float | None = None


class ReasoningStep(Shape, tag="reasoning"):
    text: str


class TokenUsage(Shape):
    input_tokens: int
    output_tokens: int
    total_tokens: int
    latency_ms: int

    @classmethod
    def of(cls, answer: models.Message) -> "TokenUsage":
        total = answer.input_tokens + answer.output_tokens
        return cls(answer.input_tokens, answer.output_tokens, total, answer.latency_ms)


class Message(Shape):
    id: UUID
    chat_id: UUID
    parent_id: UUID | None
    depth: int
    role: str
    text: str
    sources: list[Any]
    attachments: list[Any]
    thinking_steps: list[ToolStep | ReasoningStep]
    model: str | None
    reason: str | None
    error: str | None
    usage: TokenUsage | None
    created_at: Timestamp

    @classmethod
    def of(cls, row: models.Message) -> "Message":
        parts = parts_of(row)
        return cls(
            id=row.id,
            chat_id=row.conversation_id,
            parent_id=row.parent_id,
            depth=row.depth,
            role=row.role,
            text=text_of(parts),
            sources=[],
            attachments=[],
            thinking_steps=_steps(parts),
            model=row.model or None,
            reason=row.reason or None,
            error=row.error or None,
            usage=TokenUsage.of(row) if row.reason else None,
            created_at=_timestamp(row.created_at),
        )


def tool_step(call: ToolCall, result: StepResult | None) -> ToolStep:
    step = ToolStep(call.id, call.name, call.parsed() or {}, "running")
    if result:
        step.status, step.result = ("error", {"error": result.text}) if result.is_error else ("success", result.data)
        step.duration_ms = result.duration_ms
    return step


def _steps(parts: list[StoredPart]) -> list[ToolStep | ReasoningStep]:
    steps: list[ToolStep | ReasoningStep] = []
    for index, part in enumerate(parts):
        if isinstance(part, ToolCall):
            # The nearest result, since some servers number their calls afresh in every reply.
            results = (later for later in parts[index:] if isinstance(later, StepResult) and later.call_id == part.id)
            steps.append(tool_step(part, next(results, StepResult(part.id, "The call did not finish.", True))))
        elif isinstance(part, Reasoning) and part.text:
            steps.append(ReasoningStep(part.text))
    return steps


def _timestamp(moment: datetime) -> str:
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")
