"""Anthropic's Messages API."""

import json
import math
import re
from itertools import groupby

from anthropic.types import MessageCountTokensParams
from anthropic.types.beta import BetaContextManagementConfigParam
from anthropic.types.message_create_params import MessageCreateParamsStreaming

from . import rules
from .rules import pick, require
from .script import CACHE_READ, CACHE_WRITE, ENDINGS, INPUT_TOKENS, KEY, OUTPUT_TOKENS, UNCACHED
from .shapes import Shapes

STREAM = "text/event-stream"
REASONS = {"max_tokens": "max_tokens", "stop_sequence": "stop_sequence", "filter": "refusal"}
ERRORS = {
    401: "authentication_error",
    402: "billing_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    529: "overloaded_error",
}
BETA = {"context_management": BetaContextManagementConfigParam}
SHAPES = Shapes(
    {
        MessageCreateParamsStreaming: BETA | {"temperature": float, "top_p": float, "top_k": int},
        MessageCountTokensParams: BETA,
    }
)


def authenticate(call):
    valid = call.headers["x-api-key"] == KEY or call.headers["Authorization"] == f"Bearer {KEY}"
    require(valid, "invalid x-api-key", 401)
    require(call.headers["anthropic-version"], "anthropic-version: header is required")


def error(refusal):
    return _error(refusal.status, refusal.message), {}


def _error(status, message):
    kind = ERRORS.get(status, "api_error" if status >= 500 else "invalid_request_error")
    return {"type": "error", "error": {"type": kind, "message": message}}


def chat(call):
    body = _check(call, MessageCreateParamsStreaming)
    require(body["max_tokens"] > 0, "max_tokens: must be at least 1")
    require(body["messages"][-1]["role"] != "assistant", "no prefill: the conversation must end with a user message")
    require(all(one.strip() for one in body.get("stop_sequences", [])), "stop_sequences: must not be blank")
    for name in ("temperature", "top_p"):
        require(0 <= body.get(name, 1) <= 1, f"{name}: range: 0..1")


def count(call):
    _check(call, MessageCountTokensParams)
    return {"input_tokens": INPUT_TOKENS}


def models(call):
    name = "claude-scripted"
    model = {"type": "model", "id": name, "display_name": "Claude Scripted", "created_at": "2026-01-01T00:00:00Z"}
    model |= {"lifecycle": "active", "max_input_tokens": 200_000, "max_tokens": 64_000}
    return {"data": [model], "has_more": False, "first_id": name, "last_id": name}


ROUTES = {"POST /v1/messages": chat, "POST /v1/messages/count_tokens": count, "GET /v1/models": models}


def _check(call, kind):
    require(len(call.data) <= 32 << 20, "request exceeds the maximum size", 413)
    body = SHAPES.check(call.body, kind)
    require("context_management" not in body or call.headers["anthropic-beta"], "context_management: unknown field")
    messages, tools, choice = body["messages"], body.get("tools", []), body.get("tool_choice", {"type": "none"})
    require(messages, "messages: at least one message is required")
    require(messages[0]["role"] == "user", "messages: the first message must use the user role")
    require(all(message["content"] for message in messages), "messages: content must not be empty")

    blocks, turns = [], []
    for role, run in groupby(messages, lambda message: message["role"]):  # neighbours of one role are merged
        turn = [block for message in run for block in _blocks(message["content"])]
        turns.append(([one["id"] for one in turn if one["type"] == "tool_use"], [b.get("tool_use_id") for b in turn]))
        for block in turn:
            inner = _blocks(block.get("content")) if block["type"] == "tool_result" else []
            blocks += [(role, one) for one in (*inner, block)]
    blocks[:0] = [("system", block) for block in _blocks(body.get("system"))]
    for role, block in blocks:
        _check_block(call, role, block)
    rules.check_exchanges(turns)
    marks = pick([*tools, *(block for _, block in blocks), body], "cache_control")
    rules.check_breakpoints(marks, "cache_control")

    names = pick(tools, "name")
    rules.check_tool_names(names)
    rules.unique(names, "tool names")
    require(all(one.get("type") == "object" for one in pick(tools, "input_schema")), "input_schema.type: not 'object'")
    require(tools or choice["type"] == "none", "tool_choice needs tools")
    require(choice["type"] != "tool" or choice["name"] in names, "tool_choice names a tool that is not in tools")
    limit, forced = body.get("max_tokens", math.inf), choice["type"] in ("any", "tool")
    rules.check_thinking(body.get("thinking", {}), limit, body.get("temperature"), forced)
    return body


def _blocks(content):
    return [{"type": "text", "text": content}] if content and isinstance(content, str) else content or []


def _check_block(call, role, block):
    kind = block["type"]
    owner = {"tool_use": "assistant", "thinking": "assistant", "tool_result": "user", "image": "user"}.get(kind, role)
    require(role == owner, f"{kind} blocks can only be in {owner} messages")
    match block:
        case {"type": "text"}:
            require(block["text"].strip(), "blank text: text content blocks must contain non-whitespace text")
        case {"type": "thinking"}:
            rules.check_signature(call, block["signature"])
        case {"type": "tool_use"}:
            require(re.fullmatch(r"[a-zA-Z0-9_-]+", block["id"]), f"invalid tool_use id {block['id']!r}")
            rules.check_tool_names([block["name"]])
        case {"type": "tool_result", "is_error": True}:
            require(block.get("content"), "tool_result: content cannot be empty if is_error is true")
        case {"source": {"type": "base64", "data": data, "media_type": media_type}}:
            require(kind != "image" or len(data) <= 5 << 20, "image exceeds 5 MB maximum")
            rules.check_media(data, media_type)


def frame(payload):
    return f"event: {payload['type']}\ndata: {json.dumps(payload)}\n\n".encode()


def speak(reply, call):
    usage = {"input_tokens": UNCACHED, "output_tokens": 1}
    usage |= {"cache_creation_input_tokens": CACHE_WRITE, "cache_read_input_tokens": CACHE_READ}
    message = {"id": "msg_1", "type": "message", "role": "assistant", "model": call.body["model"], "content": []}
    yield {"type": "message_start", "message": message | {"stop_reason": None, "usage": usage}}
    yield {"type": "ping"}
    for index, (block, deltas) in enumerate(_content(reply, call.number)):
        yield {"type": "content_block_start", "index": index, "content_block": block}
        for delta in deltas:
            yield {"type": "content_block_delta", "index": index, "delta": delta} if isinstance(delta, dict) else delta
        yield {"type": "content_block_stop", "index": index}
    if reply.stop in ENDINGS:
        reason = REASONS.get(reply.stop, "tool_use" if reply.calls else "end_turn")
        sequence = next(iter(call.body.get("stop_sequences", [])), None) if reason == "stop_sequence" else None
        delta = {"stop_reason": reason, "stop_sequence": sequence}
        yield {"type": "message_delta", "delta": delta, "usage": {"output_tokens": OUTPUT_TOKENS, "input_tokens": None}}
        yield {"type": "message_stop"}
    elif reply.stop == "error":
        yield _error(529, "Overloaded")
    elif reply.stop == "throttle":
        yield _error(429, "Too many requests")


def _content(reply, number):
    for text, signature in reply.thinking:
        if text is None:
            yield {"type": "redacted_thinking", "data": signature}, []
        else:
            deltas = [{"type": "thinking_delta", "thinking": text}, {"type": "signature_delta", "signature": signature}]
            yield {"type": "thinking", "thinking": "", "signature": ""}, deltas
    if reply.text:
        yield {"type": "text", "text": ""}, reply.pieces(lambda text: {"type": "text_delta", "text": text})
    for index, (name, fragments) in enumerate(reply.fragments()):
        block = {"type": "tool_use", "id": f"toolu_{number}_{index}", "name": name, "input": {}}
        yield block, [{"type": "input_json_delta", "partial_json": one} for one in fragments]
