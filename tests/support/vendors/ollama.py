"""Ollama's native API. It takes no key, and ignores unknown fields but not wrong types."""

import json
from typing import Literal, Required, TypedDict

from ollama import Options

from . import rules
from .rules import pick, require
from .script import DIMENSIONS, ENDINGS, INPUT_TOKENS, OUTPUT_TOKENS, vector
from .shapes import Shapes

STREAM = "application/x-ndjson"
SHAPES = Shapes(ignore_unknown=True)


# The SDK's own request types accept any mapping as a message, and lack `truncate`.
class Function(TypedDict, total=False):
    name: Required[str]
    description: str | None
    parameters: dict[str, object] | None
    arguments: dict[str, object] | None


class Tool(TypedDict):
    """A declaration or a call."""

    function: Required[Function]


class Message(TypedDict, total=False):
    role: Required[Literal["system", "user", "assistant", "tool"]]
    content: str | None
    thinking: str | None
    images: list[str] | None
    tool_calls: list[Tool] | None
    tool_name: str | None
    tool_call_id: str | None


class Chat(TypedDict, total=False):
    model: Required[str]
    messages: Required[list[Message]]
    tools: list[Tool] | None
    options: Options | None
    stream: Literal[True] | None
    think: bool | str | None
    format: str | dict[str, object] | None
    truncate: bool | None
    shift: bool | None


class Embed(TypedDict, total=False):
    model: Required[str]
    input: Required[str | list[str]]
    dimensions: int | None
    truncate: bool | None
    options: Options | None


def authenticate(call):
    pass


def error(refusal):
    return {"error": refusal.message}, {}


def chat(call):
    body = SHAPES.check(call.body, Chat)
    messages, window = body["messages"], body.get("options", {}).get("num_ctx")
    require(messages, "messages: without any, Ollama only loads the model")
    require(window, "options.num_ctx is missing: Ollama would silently drop what does not fit its default")
    for images in pick(messages, "images"):
        for image in images:
            rules.decode(image)
    structured = [*body.get("tools", []), *pick(messages, "tool_calls")]
    tokens = sum(map(len, [*pick(messages, "content"), *pick(messages, "thinking"), *map(json.dumps, structured)])) // 4
    require(body.get("truncate", True) or tokens <= window, "the input length exceeds the context length")


def embed(call):
    body = SHAPES.check(call.body, Embed)
    texts = [body["input"]] if isinstance(body["input"], str) else body["input"]
    embeddings = [vector(text, body.get("dimensions") or DIMENSIONS) for text in texts]
    return {"model": body["model"], "embeddings": embeddings, "prompt_eval_count": INPUT_TOKENS}


def models(call):
    name = "scripted-llama:latest"
    return {"models": [{"name": name, "model": name, "modified_at": "2026-01-01T00:00:00Z", "size": 1, "details": {}}]}


ROUTES = {"POST /api/chat": chat, "POST /api/embed": embed, "GET /api/tags": models}


def frame(payload):
    return f"{payload if isinstance(payload, str) else json.dumps(payload)}\n".encode()


def speak(reply, call):
    def line(**message):
        message = {"role": "assistant", "content": ""} | message
        return {"model": call.body["model"], "created_at": "2026-01-01T00:00:00Z", "message": message, "done": False}

    for text in reply.thoughts():
        yield line(thinking=text)
    yield from reply.pieces(lambda text: line(content=text))
    calls = list(reply.parsed_calls())
    for index, (name, arguments) in enumerate(calls):
        function = {"index": index, "name": name, "arguments": arguments or {}}
        yield line(tool_calls=[{"id": f"call_{call.number}_{index}", "function": function}])
    if reply.stop == "normal" and len(calls) < len(reply.calls):
        yield {"error": "error parsing tool call"}
    elif reply.stop in ENDINGS:
        reason = "length" if reply.stop == "max_tokens" else "stop"  # also after tool calls
        counts = {"prompt_eval_count": INPUT_TOKENS, "eval_count": OUTPUT_TOKENS}
        yield line() | {"done": True, "done_reason": reason} | counts
    elif reply.stop == "error":
        yield {"error": "Overloaded"}
    elif reply.stop == "throttle":
        yield {"error": "Too many requests"}
