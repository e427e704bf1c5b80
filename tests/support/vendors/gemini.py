"""Google's Gemini API. Its JSON is protobuf's, so a field may be spelled in camel or snake case."""

import base64
import json
import re
from typing import Required, TypedDict

from google.genai import types

from . import rules
from .rules import pick, require
from .script import CACHE_READ, DIMENSIONS, ENDINGS, INPUT_TOKENS, KEY, OUTPUT_TOKENS, vector
from .shapes import Shapes

STREAM = "text/event-stream"
REASONS = {"max_tokens": "MAX_TOKENS", "filter": "SAFETY"}
STATUSES = {
    400: "INVALID_ARGUMENT",
    401: "UNAUTHENTICATED",
    403: "PERMISSION_DENIED",
    404: "NOT_FOUND",
    429: "RESOURCE_EXHAUSTED",
    500: "INTERNAL",
    503: "UNAVAILABLE",
    504: "DEADLINE_EXCEEDED",
}
THOUGHT_TOKENS = 3
SIGNATURE, PLACEHOLDER = "c2lnLTI=", "skip_thought_signature_validator"
DATA = {"text", "inline_data", "file_data", "function_call", "function_response", "executable_code"}
DATA |= {"code_execution_result", "tool_call", "tool_response"}
SHAPES = Shapes({types.Schema: dict.fromkeys(["additional_properties", "defs", "ref"])}, protobuf=True)
URL_SAFE = str.maketrans("-_", "+/")


class Generate(TypedDict, total=False):
    model: str
    contents: Required[list[types.Content]]
    system_instruction: types.Content | None
    tools: list[types.Tool] | None
    tool_config: types.ToolConfig | None
    generation_config: types.GenerationConfig | None
    safety_settings: list[types.SafetySetting] | None
    cached_content: str | None
    service_tier: str | None
    labels: dict[str, str] | None
    store: bool | None


class Count(TypedDict, total=False):
    contents: list[types.Content]
    generate_content_request: Generate


class Embed(TypedDict, total=False):
    model: Required[str]
    content: Required[types.Content]
    task_type: str | None
    title: str | None
    output_dimensionality: int | None


class Batch(TypedDict):
    requests: Required[list[Embed]]


def authenticate(call):
    key = call.headers["x-goog-api-key"]
    require(key, "Method doesn't allow unregistered callers. Please use an API key.", 403)
    require(key == KEY, "API key not valid. Please pass a valid API key.", 400, "API_KEY_INVALID")


def error(refusal):
    return _error(refusal.status, refusal.message, refusal.code), {}


def _error(status, message, reason=None):
    body = {"code": status, "message": message, "status": STATUSES.get(status, "UNKNOWN")}
    if reason:
        kind = "type.googleapis.com/google.rpc.ErrorInfo"
        body["details"] = [{"@type": kind, "reason": reason, "domain": "googleapis.com"}]
    return {"error": body}


def chat(call):
    require(re.search(r"[?&]alt=sse(&|$)", call.path), "only alt=sse is scripted")
    _check(call, SHAPES.check(call.body, Generate))


def count(call):
    body = SHAPES.check(call.body, Count)
    require(len(body) == 1, "give either contents or generateContentRequest")
    request = body.get("generate_content_request", body)
    require(request is body or request.get("model", "").startswith("models/"), "model: expected models/<name>")
    _check(call, request)
    return {"totalTokens": INPUT_TOKENS}


def embed(call):
    requests, embeddings = SHAPES.check(call.body, Batch)["requests"], []
    require(0 < len(requests) <= 100, "requests: at least 1 and at most 100 requests can be in one batch")
    for request in requests:
        require(request["model"] == f"models/{call.model}", f"model: expected models/{call.model}")
        text = "".join(pick(_parts(request["content"]), "text"))
        embeddings.append({"values": vector(text, request.get("output_dimensionality", DIMENSIONS))})
    return {"embeddings": embeddings}


def models(call):
    model = {"name": "models/gemini-3-scripted", "inputTokenLimit": 1_048_576, "outputTokenLimit": 65_536}
    model |= {"displayName": "Gemini Scripted", "supportedGenerationMethods": ["generateContent", "countTokens"]}
    return {"models": [model, {"name": "models/scripted-embedding", "supportedGenerationMethods": ["embedContent"]}]}


ROUTES = {
    "POST /v1beta/models/([^/:]+):streamGenerateContent": chat,
    "POST /v1beta/models/([^/:]+):countTokens": count,
    "POST /v1beta/models/([^/:]+):batchEmbedContents": embed,
    "GET /v1beta/models": models,
}


def _check(call, body):
    _check_turns(call, body["contents"])
    if "system_instruction" in body:
        _parts(body["system_instruction"])
    config = body.get("generation_config", {})
    require(len(config.get("stop_sequences", [])) <= 5, "stopSequences: at most 5")
    require(config.get("max_output_tokens", 1) > 0, "maxOutputTokens: must be positive")
    both = {"thinking_budget", "thinking_level"} <= config.get("thinking_config", {}).keys()
    require(not both, "set only one of thinkingBudget and thinkingLevel")
    tools = body.get("tools", [])
    require(all(any(one != [] for one in tool.values()) for tool in tools), "tools: a tool must not be empty")
    functions = [function for some in pick(tools, "function_declarations") for function in some]
    calling = body.get("tool_config", {}).get("function_calling_config")
    require(functions or not calling, "functionCallingConfig is set without functionDeclarations")
    rules.unique(pick(functions, "name"), "function names")
    for function in functions:
        name = function.get("name", "")
        require(re.fullmatch(r"[a-zA-Z_][a-zA-Z0-9_.:-]{0,127}", name), f"invalid function name {name!r}")
        schemas = [function[key] for key in ("parameters", "parameters_json_schema") if key in function]
        require(len(schemas) < 2, f"{name}: parameters and parametersJsonSchema are mutually exclusive")
        _check_arrays(schemas, name)


def _check_arrays(node, name):
    if isinstance(node, dict):
        itemless = node.get("type") in ("array", "ARRAY") and not {"items", "prefixItems"} & node.keys()
        require(not itemless, f"{name}: an array schema needs items")
        node = list(node.values())
    for child in node if isinstance(node, list) else []:
        _check_arrays(child, name)


def _check_turns(call, contents):
    require(contents, "contents is not specified")
    require(contents[0].get("role", "user") == "user", "contents must start with a user turn")
    previous, asked, steps = None, [], []
    for content in contents:
        role, parts = content.get("role", "user"), _parts(content)
        calls, responses = pick(parts, "function_call"), pick(parts, "function_response")
        require(role in ("user", "model"), f"role must be user or model, not {role!r}")
        require(not calls or (previous, role) == ("user", "model"), "a function call turn must follow a user turn")
        require(not responses or role == "user", "a function response must be in a user turn")
        require(len(responses) == len(asked), "the number of function responses must equal the number of calls")
        require(all(one.get("name") for one in calls + responses), "a function call or response needs a name")
        require(all("response" in one for one in responses), "functionResponse.response: field required")
        require(set(pick(asked, "id")) <= set(pick(responses, "id")), "a function response must echo its call's id")
        if role == "user" and len(responses) < len(parts):
            steps = []  # a new turn begins, and only the current one is validated
        steps += [part for part in parts if "function_call" in part][:1]
        previous, asked = role, calls
    require(not asked, "the number of function responses must equal the number of calls")
    if call.model.startswith("gemini-3"):
        known = [SIGNATURE, PLACEHOLDER, base64.b64encode(PLACEHOLDER.encode()).decode()]
        known += [value for name, value in call.signed.copy() if name == "thoughtSignature"]
        for part in steps:
            signature = part.get("thought_signature")
            require(signature, "Function call is missing a thought_signature in functionCall parts.")
            require(_standard(signature) in map(_standard, known), "Corrupted thought signature.")


def _parts(content):
    require(parts := content.get("parts"), "parts must not be empty")
    for part in parts:
        require(len(DATA & part.keys()) == 1, f"a part must have exactly one kind of data: {list(part)}")
        require(part.get("text") != "" or "thought_signature" in part, "a part has empty text")
    for blob in pick(parts, "inline_data"):
        require(blob.get("mime_type"), "inlineData.mimeType: field required")
        rules.check_media(_standard(blob.get("data", "")), blob["mime_type"])
    return parts


def _standard(text):
    """Protobuf reads both base64 alphabets, padded or not."""
    return text.translate(URL_SAFE) + "=" * (-len(text) % 4)


def frame(payload):
    return f"data: {payload if isinstance(payload, str) else json.dumps(payload)}\r\n\r\n".encode()


def speak(reply, call):
    def response(*parts, **ending):
        candidate = {"content": {"role": "model", "parts": parts}} if parts else {}
        usage = {"promptTokenCount": INPUT_TOKENS, "totalTokenCount": INPUT_TOKENS}
        if ending:
            usage |= {"candidatesTokenCount": OUTPUT_TOKENS - THOUGHT_TOKENS, "thoughtsTokenCount": THOUGHT_TOKENS}
            usage |= {"cachedContentTokenCount": CACHE_READ, "totalTokenCount": INPUT_TOKENS + OUTPUT_TOKENS}
        return {"candidates": [candidate | ending | {"index": 0}], "usageMetadata": usage, "modelVersion": call.model}

    for text in reply.thoughts():
        yield response({"text": text, "thought": True})
    yield from reply.pieces(lambda text: response({"text": text}))
    calls = list(reply.parsed_calls())
    for index, (name, arguments) in enumerate(calls):
        function = {"name": name} | ({} if arguments is None else {"args": arguments})
        if call.model.startswith("gemini-3"):  # older models give no ids
            function["id"] = f"call_{call.number}_{index}"
        yield response(
            {"functionCall": function} | ({} if index else {"thoughtSignature": reply.signature or SIGNATURE})
        )
    if reply.stop in ENDINGS:
        reason = REASONS.get(reply.stop, "STOP" if len(calls) == len(reply.calls) else "MALFORMED_FUNCTION_CALL")
        last = {"text": ""} | ({"thoughtSignature": reply.signature} if reply.signature and not calls else {})
        yield response(finishReason=reason) if reason == "SAFETY" else response(last, finishReason=reason)
    elif reply.stop == "error":
        yield _error(503, "Overloaded")
    elif reply.stop == "throttle":
        yield _error(429, "Too many requests")
