"""OpenAI's Chat Completions and embeddings, also as Azure, vLLM, DeepSeek and OpenRouter serve them."""

import base64
import json
import re
import struct

from openai.types import EmbeddingCreateParams
from openai.types.chat import ChatCompletionAssistantMessageParam, ChatCompletionMessageFunctionToolCallParam
from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming

from . import rules
from .rules import pick, require
from .script import CACHE_READ, DIMENSIONS, ENDINGS, INPUT_TOKENS, KEY, OUTPUT_TOKENS, vector
from .shapes import Shapes

STREAM = "text/event-stream"
REASONS = {"max_tokens": "length", "stop_sequence": "stop", "filter": "content_filter"}
CODES = {401: "invalid_api_key", 429: "rate_limit_exceeded"}
SHAPES = Shapes(
    {
        CompletionCreateParamsStreaming: {
            "top_k": int,
            "min_p": float,
            "repetition_penalty": float,
            "chat_template_kwargs": dict[str, object],
        },
        ChatCompletionAssistantMessageParam: {
            "reasoning_content": str | None,
            "reasoning": str | None,
            "reasoning_details": list[object],
        },
        ChatCompletionMessageFunctionToolCallParam: {"extra_content": dict[str, object]},
    }
)


def authenticate(call):
    if call.model:  # an Azure deployment
        require(re.search(r"[?&]api-version=[^&]", call.path), "Resource not found: no api-version", 404)
        require(call.headers["api-key"] == KEY, "Access denied due to invalid subscription key.", 401, "401")
    else:
        given = call.headers.get("Authorization", "")
        key = given.removeprefix("Bearer ")
        require(given == f"Bearer {KEY}", f"Incorrect API key provided: {key[:8]}***{key[-4:]}.", 401)


def error(refusal):
    return _error(refusal.status, refusal.message, refusal.code), {}


def _error(status, message, code=None):
    kind = "server_error" if status >= 500 else "rate_limit_error" if status == 429 else "invalid_request_error"
    return {"error": {"message": message, "type": kind, "param": None, "code": code or CODES.get(status)}}


def chat(call):
    body = _check(call, CompletionCreateParamsStreaming)
    require("max_tokens" not in body, "max_tokens is not supported: use max_completion_tokens")
    require(body.get("max_completion_tokens", 1) > 0, "max_completion_tokens: must be at least 1")
    require(0 <= body.get("temperature", 1) <= 2, "temperature: range: 0..2")
    require(isinstance(stop := body.get("stop", ""), str) or len(stop) <= 4, "stop: at most 4 sequences")
    require(body.get("tools") != [], "tools: empty array")
    for name in ("tool_choice", "parallel_tool_calls"):
        require("tools" in body or name not in body, f"{name} needs tools")
    rules.check_tool_names(pick(pick(body.get("tools", []), "function"), "name"))
    require(body["messages"], "messages: empty array")
    asked = []
    for message in body["messages"]:
        if message["role"] == "tool":
            require(message["tool_call_id"] in asked, f"a result without a call: {message['tool_call_id']}")
            asked.remove(message["tool_call_id"])
            continue
        require(not asked, f"a call without a result: {asked}")
        _check_message(message)
        asked = pick(message.get("tool_calls", []), "id")
        rules.unique(asked, "tool call ids")
        require(all(0 < len(one) <= 40 for one in asked), f"a tool call id takes 1 to 40 characters: {asked}")
    require(not asked, f"a call without a result: {asked}")


def embed(call):
    body = _check(call, EmbeddingCreateParams)
    given, dimensions = body["input"], body.get("dimensions", DIMENSIONS)
    inputs = given if given and isinstance(given, list) and not isinstance(given[0], int) else [given]
    require(all(inputs), "input: must not be empty")
    require(len(inputs) <= 2048, "input: at most 2048 items")
    require(dimensions > 0, "dimensions: must be at least 1")
    vectors = [vector(one, dimensions) for one in inputs]
    if body.get("encoding_format") == "base64":
        vectors = [base64.b64encode(struct.pack(f"<{dimensions}f", *one)).decode() for one in vectors]
    data = [{"object": "embedding", "index": index, "embedding": one} for index, one in enumerate(vectors)]
    usage = {"prompt_tokens": INPUT_TOKENS, "total_tokens": INPUT_TOKENS}
    return {"object": "list", "data": data, "model": body["model"], "usage": usage}


def models(call):
    return {"object": "list", "data": [{"id": "scripted-gpt", "object": "model", "created": 0, "owned_by": "system"}]}


ROUTES = {
    "POST /v1/chat/completions": chat,
    "POST /v1/embeddings": embed,
    "GET /v1/models": models,
    "POST /openai/deployments/([^/]+)/chat/completions": chat,
    "POST /openai/deployments/([^/]+)/embeddings": embed,
}


def _check(call, kind):
    return SHAPES.check({"model": call.model} | call.body if call.model else call.body, kind)


def _check_message(message):
    content, calls = message.get("content"), message.get("tool_calls")
    require(content or calls, "empty message")
    require(calls != [], "tool_calls: empty array")
    rules.check_tool_names(pick(pick(calls or [], "function"), "name"))
    parts = content if isinstance(content, list) else []
    images = [url for url in pick(pick(parts, "image_url"), "url") if not url.startswith(("http://", "https://"))]
    for urls, types in (images, "image/(?:png|jpeg|gif|webp)"), (pick(pick(parts, "file"), "file_data"), "[^;]+"):
        for url in urls:
            require(match := re.fullmatch(f"data:({types});base64,(.*)", url), f"invalid data URL: {url[:30]}")
            rules.check_media(match[2], match[1])


def frame(payload):
    return f"data: {payload if isinstance(payload, str) else json.dumps(payload)}\n\n".encode()


def chunk(delta, finish_reason=None):
    choice = {"index": 0, "delta": delta, "finish_reason": finish_reason}
    return {"id": "chatcmpl-1", "object": "chat.completion.chunk", "choices": [choice], "usage": None}


def speak(reply, call):
    if call.model:
        verdicts = [{"prompt_index": 0, "content_filter_results": {}}]
        yield {"id": "", "object": "", "created": 0, "model": "", "choices": [], "prompt_filter_results": verdicts}
    yield chunk({"role": "assistant", "content": "", "refusal": None})
    for text in reply.thoughts():
        yield chunk({"reasoning_content": text})
    yield from reply.pieces(lambda text: chunk({"content": text}))
    for index, (name, fragments) in enumerate(reply.fragments()):
        start = {"index": index, "id": f"call_{call.number}.{index}", "type": "function"}
        if reply.signature and index == 0:
            start["extra_content"] = {"google": {"thought_signature": reply.signature}}
        yield chunk({"tool_calls": [start | {"function": {"name": name, "arguments": ""}}]})
        for fragment in fragments:
            yield chunk({"tool_calls": [{"index": index, "function": {"arguments": fragment}}]})
    if reply.stop in ENDINGS:
        yield chunk({}, REASONS.get(reply.stop, "tool_calls" if reply.calls else "stop"))
        if (call.body.get("stream_options") or {}).get("include_usage"):
            usage = {"prompt_tokens": INPUT_TOKENS, "prompt_tokens_details": {"cached_tokens": CACHE_READ}}
            usage |= {"completion_tokens": OUTPUT_TOKENS, "total_tokens": INPUT_TOKENS + OUTPUT_TOKENS}
            yield chunk({}) | {"choices": [], "usage": usage}
        yield "[DONE]"
    elif reply.stop == "error":
        yield _error(500, "Overloaded")
    elif reply.stop == "throttle":
        yield _error(429, "Too many requests")
