"""Messages as clients keep them: a string, or blocks in pgEdge's or Anthropic's shape. Unchanged ones go back as is."""

from typing import Any

import msgspec

from chats.compaction.exchanges import Entry
from core.errors import Invalid
from llmproxy import estimates
from llmproxy.types import Media, Message, Part, Reasoning, Text, ToolCall, ToolResult

type Json = dict[str, Any]

_REASONING_KEYS = ("reasoning", "reasoning_content", "reasoning_details")


class Transcript:
    def __init__(self, raws: list[Json]) -> None:
        self._raws = raws
        self.messages = [*map(message_of, raws, range(len(raws)))]
        self._blocks = [block for raw in raws if isinstance(raw.get("content"), list) for block in raw["content"]]
        self._openai = any(raw.get("tool_calls") for raw in raws)
        self._flat = any(block.get("type") == "tool_use" and "tool_use" not in block for block in self._blocks)

    def written(self, entry: Entry) -> Json:
        if entry.origin is None:
            return self._added(entry.message)
        raw, before, parts = self._raws[entry.origin], self.messages[entry.origin], entry.message.parts
        if entry.message is before:
            return raw
        raw = {key: value for key, value in raw.items() if key not in _REASONING_KEYS}
        answers = any(isinstance(part, ToolResult) for part in parts)
        if raw["role"] == "tool" and not answers:
            raw = {key: value for key, value in raw.items() if key != "tool_call_id"} | {"role": "user"}
        if not isinstance(raw.get("content"), list):
            return raw | {"content": "".join(part.text for part in parts if isinstance(part, Text | ToolResult))}
        if "tool_call_id" in raw and isinstance(parts[0], ToolResult):
            return raw | {"content": [{"type": "text", "text": parts[0].text}]}
        pairs = (pair for pair in zip(raw["content"], before.parts, strict=False) if not isinstance(pair[1], Reasoning))
        return raw | {"content": [_changed(block, old, new) for (block, old), new in zip(pairs, parts, strict=False)]}

    def _added(self, message: Message) -> Json:
        (part,) = message.parts
        assert isinstance(part, Text | ToolResult)
        if isinstance(part, Text):
            return {
                "role": message.role,
                "content": [{"type": "text", "text": part.text}] if self._blocks else part.text,
            }
        if self._openai:
            return {"role": "tool", "tool_call_id": part.call_id, "content": part.text}
        block = {"type": "tool_result", "tool_use_id": part.call_id, "is_error": True}
        if self._flat:
            return {"role": "user", "content": [block | {"content": part.text}]}
        return {"role": "tool", "content": [block | {"text": part.text}]}


def _changed(block: Json, old: Part, new: Part) -> Json:
    if new is old or not isinstance(new, Text | ToolResult):
        return block
    if isinstance(new, ToolResult):
        return block | {"text" if "text" in block else "content": new.text}
    return (block if block.get("type") == "text" else {"type": "text"}) | {"text": new.text}


def message_of(raw: Json, number: int) -> Message:
    role, content = raw.get("role"), raw.get("content")
    parts: list[Part]
    if not isinstance(role, str):
        raise Invalid(f"messages[{number}] needs a `role`.")
    if isinstance(content, list) and all([isinstance(block, dict) for block in content]):
        parts = [*map(_part, content)]
    elif isinstance(content, str) or (content is None and raw.get("tool_calls")):
        parts = [Text(content or "")]
    else:
        raise Invalid(f"The `content` of messages[{number}] must be a string or a list of blocks.")
    if role == "tool" and (isinstance(content, str) or "tool_call_id" in raw):
        parts = [_result(raw.get("tool_call_id"), content, False)]
    if isinstance(calls := raw.get("tool_calls"), list) and role == "assistant":
        parts += map(_call, calls)
    if not raw.keys().isdisjoint(_REASONING_KEYS):
        parts.append(_reasoning("".join(_string(raw.get(key)) for key in _REASONING_KEYS)))
    return Message(
        "assistant" if role == "assistant" else "system" if role in ("system", "developer") else "user", parts
    )


def _part(block: Json) -> Part:
    match block.get("type"):
        case "text":
            return Text(_string(block.get("text")))
        case "tool_use":
            return _call(block.get("tool_use", block))
        case "tool_result":
            content = block["text"] if "text" in block else block.get("content")
            return _result(block.get("tool_use_id"), content, block.get("is_error") is True)
        case "thinking" | "redacted_thinking":
            return _reasoning(_string(block))
        case "image" | "image_url":
            return Media("image")
        case "document" | "file":
            written = _string(block)
            return (
                Text(written) if '"text/' in written or '"type":"text"' in written else Media("document", data=written)
            )
    return Text(_string(block))


def _reasoning(text: str) -> Reasoning:
    """All of it counts as signed, and goes once the history is edited."""
    return Reasoning(text, "signed")


def _call(call: object) -> ToolCall:
    match call:
        case {"id": str(call_id), "function": {"name": str(name), "arguments": arguments}}:
            return ToolCall(call_id, name, _string(arguments))
        case {"id": str(call_id), "name": str(name), **rest}:
            return ToolCall(call_id, name, _string(rest.get("input")))
    raise Invalid("A tool call needs an `id` and a `name`.")


def _result(call_id: object, content: object, is_error: bool) -> ToolResult:
    if not isinstance(content, list):
        return ToolResult(_string(call_id), _string(content), is_error)
    parts = [
        _part(one) if isinstance(one, dict) and one.get("type") != "tool_result" else Text(_string(one))
        for one in content
    ]
    text = "\n".join(part.text if isinstance(part, Text) else "[not text]" for part in parts)
    return ToolResult(
        _string(call_id),
        text,
        is_error,
        attached=sum(estimates.size(part) for part in parts if not isinstance(part, Text)),
    )


def _string(value: object) -> str:
    return value if isinstance(value, str) else "" if value is None else msgspec.json.encode(value).decode()
