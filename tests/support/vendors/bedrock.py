"""Amazon Bedrock's ConverseStream, CountTokens and embedding models."""

import base64
import json
import math
import re
import struct
import zlib
from itertools import pairwise
from typing import Literal, Required, TypedDict

import botocore.session
from anthropic.types import ThinkingConfigParam
from botocore.validate import ParamValidator

from . import rules, sigv4
from .rules import pick, require
from .script import CACHE_READ, CACHE_WRITE, DIMENSIONS, ENDINGS, INPUT_TOKENS, KEY, OUTPUT_TOKENS, UNCACHED, vector
from .shapes import Shapes

STREAM = "application/vnd.amazon.eventstream"
SERVICE = botocore.session.get_session().get_service_model("bedrock-runtime")
SHAPES = Shapes()
REASONS = {"max_tokens": "max_tokens", "stop_sequence": "stop_sequence", "filter": "content_filtered"}
ERRORS = {
    400: "ValidationException",
    403: "AccessDeniedException",
    404: "ResourceNotFoundException",
    408: "ModelTimeoutException",
    424: "ModelErrorException",
    429: "ThrottlingException",
    503: "ServiceUnavailableException",
}
OWNERS = {"toolUse": "assistant", "reasoningContent": "assistant"}
OWNERS |= dict.fromkeys(["toolResult", "image", "document"], "user")


class Titan(TypedDict, total=False):
    inputText: Required[str]
    dimensions: Literal[256, 512, 1024]
    normalize: bool
    embeddingTypes: list[Literal["float"]]


class Cohere(TypedDict, total=False):
    texts: Required[list[str]]
    input_type: Required[Literal["search_document", "search_query", "classification", "clustering"]]
    truncate: Literal["NONE", "START", "END", "LEFT", "RIGHT"]
    embedding_types: list[Literal["float"]]
    output_dimension: Literal[256, 512, 1024, 1536]


def authenticate(call):
    given = call.headers.get("Authorization", "")
    if given.startswith("Bearer"):
        require(given == f"Bearer {KEY}", "Authentication failed: Please make sure your API Key is valid.", 403)
    else:
        sigv4.verify(call, "bedrock")


def error(refusal):
    other = "InternalServerException" if refusal.status >= 500 else "ValidationException"
    kind = refusal.code or ERRORS.get(refusal.status, other)
    return {"message": refusal.message}, {
        "x-amzn-ErrorType": f"{kind}:com.amazon.bedrock"
    }  # a namespace follows the name


def chat(call):
    _validate(call, "ConverseStream")
    _check(call, call.body)
    prefill = "claude" in call.model and call.body["messages"][-1]["role"] == "assistant"
    require(not prefill, "no prefill: the conversation must end with a user message")


def count(call):
    _validate(call, "CountTokens")
    if "converse" in call.body["input"]:
        _check(call, call.body["input"]["converse"])
    return {"inputTokens": INPUT_TOKENS}


def embed(call):
    if "amazon.titan-embed-text-v2" in call.model:
        body = SHAPES.check(call.body, Titan)
        require(0 < len(body["inputText"]) <= 50_000, "inputText: 1 to 50000 characters")
        values = vector(body["inputText"], body.get("dimensions", DIMENSIONS))
        return {"embedding": values, "embeddingsByType": {"float": values}, "inputTextTokenCount": INPUT_TOKENS}
    require("cohere.embed" in call.model, "The provided model identifier is invalid.")
    body = SHAPES.check(call.body, Cohere)
    require(0 < len(body["texts"]) <= 96, "texts: 1 to 96 items")
    if "-v3" in call.model:
        require("output_dimension" not in body, "output_dimension: unknown field")
        require(all(len(text) <= 2048 for text in body["texts"]), "texts: at most 2048 characters each")
    vectors = [vector(text, body.get("output_dimension", DIMENSIONS)) for text in body["texts"]]
    kind, embeddings = ("by_type", {"float": vectors}) if "embedding_types" in body else ("floats", vectors)
    return {"id": "1", "response_type": f"embeddings_{kind}", "embeddings": embeddings, "texts": body["texts"]}


ROUTES = {
    "POST /model/([^/]+)/converse-stream": chat,
    "POST /model/([^/]+)/count-tokens": count,
    "POST /model/([^/]+)/invoke": embed,
}


def _validate(call, operation):
    shape, params = SERVICE.operation_model(operation).input_shape, call.body | {"modelId": call.model}
    report = ParamValidator().validate(params, shape)
    require(not report.has_errors(), report.generate_report())
    _constrain(params, shape, operation)


def _constrain(value, shape, path):
    """What ParamValidator leaves to the service."""
    limits = shape.metadata
    if shape.type_name == "blob":
        value = rules.decode(value)
    if "max" in limits:
        size = value if isinstance(value, int | float) else len(value)
        require(size <= limits["max"], f"{path}: exceeds the maximum of {limits['max']}")
    if "enum" in limits:
        require(value in limits["enum"], f"{path}: {value!r} is not one of {limits['enum']}")
    if "pattern" in limits:
        require(re.fullmatch(limits["pattern"], value), f"{path}: {value!r} fails the pattern {limits['pattern']:.80}")
    if shape.type_name == "structure" and not shape.is_document_type:
        for name, member in value.items():
            _constrain(member, shape.members[name], f"{path}.{name}")
    elif shape.type_name == "list":
        for index, member in enumerate(value):
            _constrain(member, shape.member, f"{path}.{index}")
    elif shape.type_name == "map":
        for name, member in value.items():
            _constrain(name, shape.key, path)
            _constrain(member, shape.value, f"{path}.{name}")


def _check(call, body):
    messages, system, config = body.get("messages"), body.get("system", []), body.get("toolConfig", {})
    require(messages and messages[0]["role"] == "user", "A conversation must start with a user message.")
    require(all(one["role"] != other["role"] for one, other in pairwise(messages)), "The roles must alternate.")
    blocks, turns = [*system], []
    for message in messages:
        content = message["content"]
        _check_message(call, message["role"], content)
        answers = [block.get("toolResult", {}).get("toolUseId") for block in content if "cachePoint" not in block]
        turns.append((pick(pick(content, "toolUse"), "toolUseId"), answers))
        blocks += [*content, *(inner for result in pick(content, "toolResult") for inner in result["content"])]
    for block in blocks:
        _check_block(call, block)
    rules.check_exchanges(turns)
    require(config or not pick(blocks, "toolUse"), "toolConfig must be defined when using toolUse and toolResult.")
    require(len(pick(blocks, "image")) <= 20, "at most 20 images")
    require(len(pick(blocks, "document")) <= 5, "at most 5 documents")
    rules.unique(pick(pick(blocks, "document"), "name"), "document names")

    tools, choice = config.get("tools", []), config.get("toolChoice", {"auto": {}})
    specs = pick(tools, "toolSpec")
    rules.unique(names := pick(specs, "name"), "tool names")
    for schema in pick(pick(specs, "inputSchema"), "json"):
        require(isinstance(schema, dict) and schema.get("type") == "object", "inputSchema.json.type must be object")
    require("tool" not in choice or choice["tool"]["name"] in names, "toolChoice names a tool that is not in tools")
    rules.check_breakpoints(pick(tools + blocks, "cachePoint"), "cachePoint")
    for section in filter(None, [tools, system, *pick(messages, "content")]):
        require("cachePoint" not in section[0], "there is nothing to cache before a cachePoint")

    extra, inference = body.get("additionalModelRequestFields") or {}, body.get("inferenceConfig", {})
    if "thinking" in extra:
        thinking = SHAPES.check(extra["thinking"], ThinkingConfigParam, ("thinking",))
        limit = inference.get("maxTokens", math.inf)
        rules.check_thinking(thinking, limit, inference.get("temperature"), "auto" not in choice)


def _check_message(call, role, content):
    kinds = {kind for block in content for kind in block}
    require(content, "The content field of a message is empty.")
    for kind in kinds:
        require(OWNERS.get(kind, role) == role, f"{kind} blocks cannot be in {role} messages")
    require("document" not in kinds or "text" in kinds, "a document needs a text block in the same message")
    if re.search(r"\b(meta|mistral)\.", call.model):
        mixed = {"text", "toolResult"} <= kinds
        require(not mixed, "Conversation blocks and tool result blocks cannot be provided in the same turn.")
    for block, following in pairwise(content):
        textual = "document" in block and block["document"].get("format") != "pdf"
        require(not (textual and "cachePoint" in following), "a cachePoint cannot follow a text-format document")


def _check_block(call, block):
    match block:
        case {"text": text}:
            require(text.strip(), "blank text: the text field of a content block is blank")
        case {"toolUse": {"input": value}} | {"json": value}:
            require(isinstance(value, dict), "toolUse.input and a result's json must be JSON objects")
        case {"toolResult": {"status": "error", "content": content}}:
            require(content, "toolResult: content cannot be empty when status is error")
        case {"reasoningContent": {"reasoningText": reasoning}} if "claude" in call.model or "signature" in reasoning:
            rules.check_signature(call, reasoning.get("signature", ""))
        case {"image": {"format": kind, "source": {"bytes": data}}}:
            require(len(data) <= 5 << 20, "image exceeds 3.75 MB")
            rules.check_media(data, kind)
        case {"document": {"name": name, "source": source} as document}:
            require(re.fullmatch(r"[a-zA-Z0-9()\[\] -]+", name) and "  " not in name, f"invalid document name {name!r}")
            if "bytes" in source:
                kind = document.get("format", "txt")
                lifted = kind == "pdf" and "claude" in call.model
                lifted |= kind in ("pdf", "docx") and "nova" in call.model
                require(lifted or len(source["bytes"]) <= 6 << 20, "document exceeds 4.5 MB")
                rules.check_media(source["bytes"], kind)


def frame(payload):
    """A payload is {event or exception name: its body}, as boto3 yields it."""
    ((name, body),) = payload.items()
    kind = "exception" if name.endswith("Exception") else "event"
    fields = {f":{kind}-type": name, ":content-type": "application/json", ":message-type": kind}
    headers = b"".join(
        struct.pack(f">B{len(key)}sBH{len(value)}s", len(key), key.encode(), 7, len(value), value.encode())  # 7: string
        for key, value in fields.items()
    )
    data = json.dumps(body | {"p": "abcdefgh"} if kind == "event" else body).encode()  # events are padded
    prelude = struct.pack(">II", 16 + len(headers) + len(data), len(headers))
    return _checksummed(_checksummed(prelude) + headers + data)


def _checksummed(data):
    return data + struct.pack(">I", zlib.crc32(data))


def speak(reply, call):
    yield {"messageStart": {"role": "assistant"}}
    for index, (start, deltas) in enumerate(_content(reply, call.number)):
        place = {"contentBlockIndex": index}
        if start:  # only a tool call announces itself
            yield {"contentBlockStart": place | {"start": start}}
        for delta in deltas:
            yield {"contentBlockDelta": place | {"delta": delta}} if isinstance(delta, dict) else delta
        yield {"contentBlockStop": place}
    if reply.stop in ENDINGS:
        yield {"messageStop": {"stopReason": REASONS.get(reply.stop, "tool_use" if reply.calls else "end_turn")}}
        usage = {"inputTokens": UNCACHED, "cacheReadInputTokens": CACHE_READ, "cacheWriteInputTokens": CACHE_WRITE}
        usage |= {"outputTokens": OUTPUT_TOKENS, "totalTokens": INPUT_TOKENS + OUTPUT_TOKENS}
        yield {"metadata": {"usage": usage, "metrics": {"latencyMs": 1}}}
    elif reply.stop == "error":
        yield {"serviceUnavailableException": {"message": "Overloaded"}}
    elif reply.stop == "throttle":
        yield {"throttlingException": {"message": "Too many requests"}}


def _content(reply, number):
    for text, signature in reply.thinking:
        if text is None:
            deltas = [{"redactedContent": base64.b64encode(signature.encode()).decode()}]
        else:
            deltas = [{"text": text}, *([{"signature": signature}] if signature else [])]
        yield None, [{"reasoningContent": delta} for delta in deltas]
    if reply.text:
        yield None, reply.pieces(lambda text: {"text": text})
    for index, (name, fragments) in enumerate(reply.fragments()):
        start = {"toolUse": {"toolUseId": f"tooluse_{number}_{index}", "name": name}}
        yield start, [{"toolUse": {"input": one}} for one in fragments]
