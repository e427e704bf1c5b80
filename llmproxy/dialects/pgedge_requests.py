"""A chat request in pgEdge's dialect."""

from typing import Annotated, Any, Literal

import msgspec

from core.errors import Invalid
from llmproxy import media
from llmproxy.dialects.base import Marked, Strict, arguments_of, options
from llmproxy.types import JsonOutput, Message, Part, Reasoning, Request, Text, ToolCall, ToolResult, ToolSpec


class ToolUse(Strict, omit_defaults=True):
    id: str
    name: str
    input: msgspec.Raw = msgspec.field(default_factory=msgspec.Raw)
    signature: str = ""


class Thought(Strict, omit_defaults=True):
    text: str = ""
    signature: str = ""
    redacted: str = ""


class Attached(Strict):
    data: str = ""
    url: str = ""
    media_type: str = ""
    filename: str = ""


class ContentBlock(Marked, omit_defaults=True, gc=False):
    type: Literal["text", "image", "document", "tool_use", "tool_result", "thinking"]
    text: str | None = None
    tool_use: ToolUse | None = None
    tool_use_id: str | None = None
    is_error: bool | None = None
    image: Attached | None = None
    document: Attached | None = None
    thinking: Thought | None = None


class LLMMessage(msgspec.Struct, gc=False):
    """Other keys are the notes that clients keep beside a message, such as its time."""

    role: Literal["user", "assistant", "system", "tool"]
    content: list[ContentBlock]


class LLMTool(Marked):
    name: str
    description: str = ""
    input_schema: dict[str, Any] = msgspec.field(default_factory=lambda: {"type": "object"})
    compact_description: str = ""


class ToolMode(Strict):
    mode: Literal["auto", "none", "required", "specific"]
    name: str = ""


class ReplyFormat(Strict):
    type: Literal["text", "json_object", "json_schema"]
    json_schema: dict[str, Any] | None = None


class LLMChatRequest(msgspec.Struct):
    """Any other field goes to the provider, which passes it on or refuses it by name."""

    messages: list[LLMMessage]
    provider: str | None = None
    model: str | None = None
    system_prompt: str | None = None
    max_tokens: Annotated[int, msgspec.Meta(ge=0, le=10**9)] | None = None
    stop_sequences: list[str] | None = None
    tools: list[LLMTool] | None = None
    tool_choice: ToolMode | None = None
    tool_descriptions: Literal["", "full", "compact", "auto"] | None = None
    response_format: ReplyFormat | None = None


_READ = frozenset(LLMChatRequest.__struct_fields__)


def translate(asked: LLMChatRequest, body: bytes, *, self_hosted: bool) -> Request:
    messages = [
        Message("user" if one.role == "tool" else one.role, [*map(_part, one.content)]) for one in asked.messages
    ]
    request = Request("", [Text(asked.system_prompt or "")], messages, options=options(body, _READ, {}))
    request.max_tokens = asked.max_tokens or 0
    compact = asked.tool_descriptions == "compact" or (asked.tool_descriptions == "auto" and self_hosted)
    request.tools = [
        ToolSpec(
            tool.name, (compact and tool.compact_description) or tool.description, tool.input_schema, cache=tool.cache
        )
        for tool in asked.tools or ()
    ]
    if asked.stop_sequences:
        request.options["stop"] = asked.stop_sequences
    if choice := asked.tool_choice:
        if (choice.mode == "specific") != bool(choice.name):
            raise Invalid("A `tool_choice` has a name if, and only if, its mode is specific.")
        request.tool_choice = "required" if choice.mode == "specific" else choice.mode
        request.required_tool = choice.name
    if (wanted := asked.response_format) and wanted.type != "text":
        if wanted.type == "json_schema" and wanted.json_schema is None:
            raise Invalid("A `response_format` of json_schema needs its `json_schema`.")
        request.output = JsonOutput(wanted.json_schema, "reply")
    return request


def _part(block: ContentBlock) -> Part:
    kind, cache = block.type, block.cache
    if kind == "text":
        return Text(block.text or "", cache=cache)
    if kind == "tool_result" and block.tool_use_id is not None:
        return ToolResult(block.tool_use_id, block.text or "", bool(block.is_error), cache=cache)
    if kind == "tool_use" and (call := block.tool_use):
        return ToolCall(call.id, call.name, arguments_of(call.input), call.signature, cache=cache)
    if kind == "thinking" and (thought := block.thinking):
        return Reasoning(thought.text, thought.signature, thought.redacted)
    if kind == "image" and (file := block.image):
        return media.image(file.data, file.url, cache=cache)
    if kind == "document" and (file := block.document):
        return media.document(file.data, file.url, file.media_type, file.filename, cache=cache)
    raise Invalid(f"A block of the type {kind} needs its `{'tool_use_id' if kind == 'tool_result' else kind}`.")
