"""A request in Anthropic's dialect."""

from collections.abc import Sequence
from typing import Any, Literal

import msgspec

from core.errors import Invalid
from llmproxy import media
from llmproxy.dialects.base import (
    CacheControl,
    Marked,
    Strict,
    Tokens,
    arguments_of,
    bare_id,
    options,
    signature_in,
    tool_result,
)
from llmproxy.types import JsonOutput, Message, Part, Reasoning, Request, Text, Thinking, ToolCall, ToolSpec

_DEFAULTS = {"service_tier": "auto", "speed": "standard"}


class TextBlock(Marked, tag="text"):
    text: str
    citations: tuple[()] | None = None
    parsed_output: Any = None  # the SDK's own copy of the text


class Source(Strict):
    type: Literal["base64", "url", "text"]
    media_type: str = ""
    data: str = ""
    url: str = ""


class ImageBlock(Marked, tag="image"):
    source: Source


class NoCitations(Strict):
    enabled: Literal[False] = False


class DocumentBlock(Marked, tag="document"):
    source: Source
    title: str | None = None
    context: str | None = None
    citations: NoCitations | None = None


class ThinkingBlock(Strict, tag="thinking"):
    thinking: str
    signature: str | None = None


class RedactedThinkingBlock(Strict, tag="redacted_thinking"):
    data: str


class DirectCaller(Strict):
    type: Literal["direct"]


class ToolUseBlock(Marked, tag="tool_use"):
    id: str
    name: str
    input: msgspec.Raw
    caller: DirectCaller | None = None
    toolset_name: None = None


class ToolResultBlock(Marked, tag="tool_result"):
    tool_use_id: str
    content: str | list[TextBlock | ImageBlock | DocumentBlock] | None = None
    is_error: bool | None = None


type Block = (
    TextBlock | ImageBlock | DocumentBlock | ThinkingBlock | RedactedThinkingBlock | ToolUseBlock | ToolResultBlock
)


class Turn(Strict, gc=False):
    role: Literal["user", "assistant", "system"]
    content: str | list[Block]


class CustomTool(Marked):
    """Anthropic's own tools run on its servers, at prices that no budget here could count."""

    name: str
    type: Literal["custom"] | None = None
    description: str | None = None
    input_schema: dict[str, Any] = msgspec.field(default_factory=lambda: {"type": "object"})
    strict: bool | None = None
    input_examples: list[dict[str, Any]] | None = None
    eager_input_streaming: bool | None = None
    defer_loading: Literal[False] | None = None


class ToolChoice(Strict):
    type: Literal["auto", "any", "tool", "none"]
    name: str = ""
    disable_parallel_tool_use: bool | None = None


class ThinkingConfig(Strict):
    type: Literal["enabled", "disabled", "adaptive", "between_tools"]
    budget_tokens: Tokens | None = None
    display: str | None = None


class OutputFormat(Strict):
    type: Literal["json_schema"]
    schema: dict[str, Any]


class OutputConfig(Strict):
    effort: Literal["low", "medium", "high", "xhigh", "max"] | None = None
    format: OutputFormat | None = None


class Metadata(Strict):
    user_id: str | None = None


class CountRequest(msgspec.Struct, kw_only=True):
    """Any other field goes to the provider, which passes it on or refuses it by name."""

    model: str
    messages: list[Turn]
    system: str | list[TextBlock] | None = None
    tools: list[CustomTool] | None = None
    tool_choice: ToolChoice | None = None
    stop_sequences: list[str] | None = None
    thinking: ThinkingConfig | None = None
    output_config: OutputConfig | None = None
    metadata: Metadata | None = None
    cache_control: CacheControl | None = None


class MessagesRequest(CountRequest, kw_only=True):
    max_tokens: Tokens
    stream: bool | None = None


_READ = frozenset(MessagesRequest.__struct_fields__)


def translate(asked: CountRequest, body: bytes, betas: bytes) -> Request:
    system = [TextBlock(asked.system)] if isinstance(asked.system, str) else asked.system or []
    request = Request(
        "",
        [Text(block.text, cache=block.cache) for block in system],
        [Message(turn.role, _parts(turn.content)) for turn in asked.messages],
        [*map(_tool, asked.tools or ())],
        options=options(body, _READ, _DEFAULTS),
        betas=betas.decode("ascii", "ignore"),
    )
    if asked.stop_sequences:
        request.options["stop"] = asked.stop_sequences
    if choice := asked.tool_choice:
        if (choice.type == "tool") != bool(choice.name):
            raise Invalid("A `tool_choice` has a name if, and only if, its type is tool.")
        request.tool_choice = "required" if choice.type == "any" or choice.type == "tool" else choice.type
        request.required_tool = choice.name
        if choice.disable_parallel_tool_use and request.tools:
            request.options["parallel_tool_calls"] = False
    if thinking := asked.thinking:
        request.thinking = Thinking(thinking.type, thinking.budget_tokens or 0, thinking.display or "")
    if output := asked.output_config:
        request.effort = output.effort or ""
        request.output = JsonOutput(output.format.schema, "reply") if output.format else None
    request.end_user = (asked.metadata and asked.metadata.user_id) or ""
    request.cache = asked.cache_control.ttl if asked.cache_control else ""
    return request


def _tool(tool: CustomTool) -> ToolSpec:
    given = {
        name: value for name in ("strict", "input_examples", "eager_input_streaming") if (value := getattr(tool, name))
    }
    return ToolSpec(tool.name, tool.description or "", tool.input_schema, given, cache=tool.cache)


def _parts(content: str | Sequence[Block]) -> list[Part]:
    if isinstance(content, str):
        return [Text(content)]
    parts: list[Part] = []
    for block in content:
        if isinstance(block, TextBlock):
            parts.append(Text(block.text, cache=block.cache))
        elif isinstance(block, ToolUseBlock):
            call = bare_id(block.id), block.name, arguments_of(block.input), signature_in(block.id)
            parts.append(ToolCall(*call, cache=block.cache))
        elif isinstance(block, ToolResultBlock):
            parts += tool_result(bare_id(block.tool_use_id), _parts(block.content or ""), block.is_error, block.cache)
        elif isinstance(block, ThinkingBlock):
            parts.append(Reasoning(block.thinking, block.signature or ""))
        elif isinstance(block, RedactedThinkingBlock):
            parts.append(Reasoning(redacted=block.data))
        elif isinstance(block, ImageBlock):
            parts.append(media.image(block.source.data, block.source.url, cache=block.cache))
        else:
            parts += Text(block.context or ""), _document(block)
    return parts


def _document(block: DocumentBlock) -> Part:
    source, name = block.source, block.title or ""
    if source.type == "text":
        return media.text_document(source.data, name, cache=block.cache)
    return media.document(source.data, source.url, source.media_type, name, cache=block.cache)
