"""A request in OpenAI's dialect."""

from typing import Any, Literal

import msgspec

from core.errors import Invalid
from llmproxy import media
from llmproxy.dialects.base import Marked, Strict, Tokens, bare_id, options, signature_in, tool_result
from llmproxy.types import JsonOutput, Message, Part, Reasoning, Request, Text, Thinking, ToolCall, ToolSpec

_DEFAULTS = {
    "n": 1,
    "logprobs": False,
    "store": False,
    "parallel_tool_calls": True,
    "frequency_penalty": 0,
    "presence_penalty": 0,
    "logit_bias": {},
    "metadata": {},
    "modalities": ["text"],
    "service_tier": "auto",
}


class TextPart(Marked, tag="text"):
    text: str


class RefusalPart(Marked, tag="refusal"):
    refusal: str


class ImageUrl(Strict):
    url: str
    detail: Literal["auto", "low", "high", "original"] | None = None


class ImagePart(Marked, tag="image_url"):
    image_url: ImageUrl | str


class File(Strict):
    file_data: str
    filename: str | None = None


class FilePart(Marked, tag="file"):
    file: File


class CalledFunction(Strict):
    name: str
    arguments: str | None = None
    parsed_arguments: Any = None  # the SDK's own copy


class GoogleExtra(Strict):
    thought_signature: str = ""


class FunctionCall(Strict):
    id: str
    function: CalledFunction
    type: Literal["function"] | None = None
    index: int | None = None
    extra_content: dict[Literal["google"], GoogleExtra] | None = None


class ReasoningDetail(msgspec.Struct, omit_defaults=True):
    """OpenRouter's way to carry signed reasoning in this dialect."""

    type: str
    index: int | None = None
    text: str | None = None
    signature: str | None = None
    data: str | None = None


class ChatMessage(Marked, gc=False):
    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: str | list[TextPart | RefusalPart | ImagePart | FilePart] | None = None
    name: str | None = None
    tool_calls: list[FunctionCall] | None = None
    tool_call_id: str | None = None
    refusal: str | None = None
    reasoning_content: str | None = None
    reasoning: str | None = None
    reasoning_details: list[ReasoningDetail] | None = None
    annotations: tuple[()] | None = None
    parsed: Any = None  # the SDK's own copy of the content
    audio: None = None
    function_call: None = None


class Function(Strict):
    name: str
    description: str | None = None
    parameters: dict[str, Any] | None = None
    strict: bool | None = None


class FunctionTool(Marked):
    type: Literal["function"]
    function: Function


class JsonSchema(Strict):
    name: str = "reply"
    schema: dict[str, Any] = {}
    description: str | None = None
    strict: bool | None = None


class ResponseFormat(Strict):
    type: Literal["text", "json_object", "json_schema"]
    json_schema: JsonSchema | None = None


class StreamOptions(Strict):
    include_usage: bool | None = None
    include_obfuscation: Literal[False] | None = None


class CompletionRequest(msgspec.Struct):
    """Any other field goes to the provider, which passes it on or refuses it by name."""

    model: str
    messages: list[ChatMessage]
    stream: bool | None = None
    stream_options: StreamOptions | None = None
    max_tokens: Tokens | None = None
    max_completion_tokens: Tokens | None = None
    stop: str | list[str] | None = None
    tools: list[FunctionTool] | None = None
    tool_choice: Literal["auto", "none", "required"] | FunctionTool | None = None
    response_format: ResponseFormat | None = None
    reasoning_effort: Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"] | None = None
    user: str | None = None


_READ = frozenset(CompletionRequest.__struct_fields__)


def translate(asked: CompletionRequest, body: bytes) -> Request:
    request = Request("", [], [*map(_message, asked.messages)], options=options(body, _READ, _DEFAULTS))
    request.max_tokens = asked.max_completion_tokens or asked.max_tokens or 0
    request.end_user = asked.user or ""
    if asked.stop:
        request.options["stop"] = [asked.stop] if isinstance(asked.stop, str) else asked.stop
    if asked.tools:
        request.tools = [*map(_tool, asked.tools)]
    if isinstance(asked.tool_choice, FunctionTool):
        request.tool_choice, request.required_tool = "required", asked.tool_choice.function.name
    elif asked.tool_choice:
        request.tool_choice = asked.tool_choice
    if asked.reasoning_effort == "none":
        request.thinking = Thinking("disabled")
    elif asked.reasoning_effort:
        request.thinking, request.effort = Thinking("any"), asked.reasoning_effort
    if asked.response_format:
        request.output = _output(asked.response_format)
    return request


def _output(wanted: ResponseFormat) -> JsonOutput | None:
    if wanted.type != "json_schema":
        return JsonOutput(None, "reply") if wanted.type == "json_object" else None
    if not (given := wanted.json_schema):
        raise Invalid("A `response_format` of json_schema needs its `json_schema`.")
    return JsonOutput(given.schema, given.name, given.description or "", bool(given.strict))


def _tool(tool: FunctionTool) -> ToolSpec:
    function = tool.function
    schema = function.parameters or {"type": "object", "properties": {}}
    strict = {"strict": True} if function.strict else {}
    return ToolSpec(function.name, function.description or "", schema, strict, cache=tool.cache)


def _message(message: ChatMessage) -> Message:
    role, content = message.role, message.content
    parts: list[Part] = [Text(content)] if isinstance(content, str) else [*map(_part, content or ())]
    if role == "assistant":
        if message.reasoning_details or message.reasoning_content or message.reasoning:
            parts = [*_reasoning(message), *parts]
        if message.refusal:
            parts.append(Text(message.refusal))
        if message.tool_calls:
            parts += map(_call, message.tool_calls)
    elif message.tool_calls:
        raise Invalid(f"A message with the role {role} cannot have `tool_calls`.")
    elif role == "tool":
        parts = _result(message, parts)
    if message.cache_control and parts and not isinstance(parts[-1], Reasoning):
        parts[-1].cache = message.cache
    if role == "tool":  # its name only repeats the call's
        return Message("user", parts)
    return Message("system" if role == "developer" else role, parts, message.name or "")


def _result(message: ChatMessage, parts: list[Part]) -> list[Part]:
    if message.tool_call_id is None:
        raise Invalid("A message with the role tool needs a `tool_call_id`.")
    return tool_result(bare_id(message.tool_call_id), parts)


def _reasoning(message: ChatMessage) -> list[Reasoning]:
    details = message.reasoning_details or ()
    signed = [
        Reasoning(one.text or "", one.signature or "", one.data or "") for one in details if one.signature or one.data
    ]
    text = message.reasoning_content or message.reasoning
    return [Reasoning(text), *signed] if text and not any(part.text for part in signed) else signed


def _call(call: FunctionCall) -> ToolCall:
    signature = call.extra_content["google"].thought_signature if call.extra_content else signature_in(call.id)
    return ToolCall(bare_id(call.id), call.function.name, call.function.arguments or "", signature)


def _part(part: TextPart | RefusalPart | ImagePart | FilePart) -> Part:
    match part:
        case TextPart(text) | RefusalPart(text):
            return Text(text, cache=part.cache)
        case ImagePart(str(url)):
            return media.image(url=url, cache=part.cache)
        case ImagePart(ImageUrl(url, detail)):
            return media.image(url=url, detail=detail or "", cache=part.cache)
        case FilePart(File(data, name)):
            source = {"url" if data.startswith(("data:", "http://", "https://")) else "data": data}
            return media.document(**source, name=name or "", cache=part.cache)
    raise AssertionError(part)
