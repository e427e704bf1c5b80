"""The scripted vendors themselves: the official SDKs must understand them, and they must refuse bad requests."""

import base64
import itertools
import json
import threading
import time
from types import SimpleNamespace

import anthropic
import boto3
import httpx
import ollama
import openai
import pytest
from botocore.config import Config
from botocore.exceptions import ClientError
from google import genai

from tests.support.vendors import AWS_KEY_ID, AWS_SECRET, INPUT_TOKENS, KEY, OUTPUT_TOKENS, Say, Vendors, vector

CLAUDE, GEMINI = "us.anthropic.claude-scripted-v1:0", "gemini-3-scripted"
PNG = base64.b64encode(b"\x89PNG\r\n\x1a\n").decode()
HI = {"role": "user", "content": "Hi"}
CONVERSE = [{"role": "user", "content": [{"text": "Hi"}]}]


@pytest.fixture(scope="module")
def vendors():
    with Vendors() as vendors:
        yield vendors
        vendors.shutdown()


@pytest.fixture(scope="module")
def sdk(vendors):
    url = vendors.url
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        yield SimpleNamespace(
            anthropic=anthropic.Anthropic(api_key=KEY, base_url=url),
            openai=openai.OpenAI(api_key=KEY, base_url=f"{url}/v1"),
            azure=openai.AzureOpenAI(api_key=KEY, azure_endpoint=url, api_version="2024-10-21"),
            gemini=genai.Client(api_key=KEY, vertexai=False, http_options={"base_url": url, "api_version": "v1beta"}),
            ollama=ollama.Client(url),
            bedrock=aws(url),
        )


def aws(url, key_id=AWS_KEY_ID, secret=AWS_SECRET):
    config = Config(retries={"total_max_attempts": 1})
    return boto3.Session(key_id, secret).client("bedrock-runtime", "us-east-1", endpoint_url=url, config=config)


# Each reader returns (thinking, text, calls, stop reason, input tokens, output tokens).


def read_anthropic(client):
    with client.messages.stream(model="claude-scripted", max_tokens=9, messages=[HI]) as stream:
        message = stream.get_final_message()
    thinking, text = ("".join(getattr(block, key, "") for block in message.content) for key in ("thinking", "text"))
    calls, usage = [(block.name, block.input) for block in message.content if block.type == "tool_use"], message.usage
    total = usage.input_tokens + usage.cache_read_input_tokens + usage.cache_creation_input_tokens
    return thinking, text, calls, message.stop_reason, total, usage.output_tokens


def read_openai(client):
    with client.chat.completions.stream(model="gpt", messages=[HI], stream_options={"include_usage": True}) as stream:
        stream.until_done()
    (choice,), usage = stream.current_completion_snapshot.choices, stream.current_completion_snapshot.usage
    message = choice.message
    calls = [(call.function.name, json.loads(call.function.arguments or "{}")) for call in message.tool_calls]
    tokens = usage.prompt_tokens, usage.completion_tokens
    return message.reasoning_content, message.content, calls, choice.finish_reason, *tokens


def read_gemini(client):
    chunks = list(client.models.generate_content_stream(model=GEMINI, contents="Hi"))
    parts, usage = [part for chunk in chunks for part in chunk.parts], chunks[-1].usage_metadata
    thinking, text = ("".join(part.text or "" for part in parts if part.thought is kind) for kind in (True, None))
    calls = [(part.function_call.name, part.function_call.args or {}) for part in parts if part.function_call]
    tokens = usage.prompt_token_count, usage.candidates_token_count + usage.thoughts_token_count
    return thinking, text, calls, chunks[-1].candidates[0].finish_reason, *tokens


def read_ollama(client):
    *lines, last = client.chat("llama", [HI], stream=True, options={"num_ctx": 99})
    thinking, text = ("".join(line.message.get(key) or "" for line in lines) for key in ("thinking", "content"))
    calls = [(call.function.name, call.function.arguments) for line in lines for call in line.message.tool_calls or []]
    return thinking, text, calls, last.done_reason, last.prompt_eval_count, last.eval_count


def read_bedrock(client):
    *events, stop, metadata = client.converse_stream(modelId=CLAUDE, messages=CONVERSE)["stream"]
    thinking, text, calls = "", "", []
    for event in events:
        match event:
            case {"contentBlockStart": {"start": {"toolUse": {"name": name}}}}:
                calls.append([name, ""])
            case {"contentBlockDelta": {"delta": {"toolUse": {"input": fragment}}}}:
                calls[-1][1] += fragment
            case {"contentBlockDelta": {"delta": delta}}:
                thinking += delta.get("reasoningContent", {}).get("text", "")
                text += delta.get("text", "")
    calls, usage = [(name, json.loads(arguments or "{}")) for name, arguments in calls], metadata["metadata"]["usage"]
    total = usage["inputTokens"] + usage["cacheReadInputTokens"] + usage["cacheWriteInputTokens"]
    return thinking, text, calls, stop["messageStop"]["stopReason"], total, usage["outputTokens"]


READERS = {
    "anthropic": (read_anthropic, "tool_use", anthropic.APIError),
    "openai": (read_openai, "tool_calls", openai.APIError),
    "azure": (read_openai, "tool_calls", openai.APIError),
    "gemini": (read_gemini, "STOP", genai.errors.APIError),
    "ollama": (read_ollama, "stop", ollama.ResponseError),
    "bedrock": (read_bedrock, "tool_use", ClientError),
}


@pytest.mark.parametrize("name", READERS)
def test_an_sdk_reads_a_reply(vendors, sdk, name):
    read, reason, _ = READERS[name]
    vendors.script(Say("Voilà, two.", [("find", {"what": "a long é"}), ("list", "")], [("Hm.", "s"), (None, "r")]))
    calls = [("find", {"what": "a long é"}), ("list", {})]
    assert read(getattr(sdk, name)) == ("Hm.", "Voilà, two.", calls, reason, INPUT_TOKENS, OUTPUT_TOKENS)
    assert [call.body for call in vendors.calls] == vendors.requests


@pytest.mark.parametrize("name", READERS)
@pytest.mark.parametrize(
    ("reply", "cause"),
    [(Say("Half", stop="error"), "Overloaded"), (Say(stop="throttle"), "Too many"), (Say("Gone", status=404), "Gone")],
)
def test_an_sdk_reads_a_failure(vendors, sdk, name, reply, cause):
    read, _, failure = READERS[name]
    vendors.script(reply)
    with pytest.raises(failure, match=cause):
        read(getattr(sdk, name))


def test_the_sdks_embed_count_and_list(vendors, sdk):
    def invoke(model, **body):
        return json.load(sdk.bedrock.invoke_model(modelId=model, body=json.dumps(body))["body"])

    vendors.script(Say("Busy", status=429), "Kept.")
    with pytest.raises(openai.RateLimitError):
        sdk.openai.embeddings.create(model="e", input="a")
    texts, vectors = ["a", "b"], [vector("a"), vector("b")]
    assert [one.embedding for one in sdk.openai.embeddings.create(model="e", input=texts).data] == vectors
    tokens = sdk.openai.embeddings.create(model="e", input=[1, 2], dimensions=8, encoding_format="float")
    assert tokens.data[0].embedding == vector([1, 2], 8)
    assert [one.values for one in sdk.gemini.models.embed_content(model="e", contents=texts).embeddings] == vectors
    assert sdk.ollama.embed("e", texts).embeddings == vectors
    assert invoke("amazon.titan-embed-text-v2:0", inputText="a", dimensions=256)["embedding"] == vector("a", 256)
    assert invoke("cohere.embed-english-v3", texts=texts, input_type="search_query")["embeddings"] == vectors

    assert sdk.anthropic.messages.count_tokens(model="c", messages=[HI]).input_tokens == INPUT_TOKENS
    assert sdk.gemini.models.count_tokens(model=GEMINI, contents="Hi").total_tokens == INPUT_TOKENS
    counted = sdk.bedrock.count_tokens(modelId=CLAUDE, input={"converse": {"messages": CONVERSE}})
    assert counted["inputTokens"] == INPUT_TOKENS
    assert [model.id for model in sdk.anthropic.models.list()] == ["claude-scripted"]
    assert [model.id for model in sdk.openai.models.list()] == ["scripted-gpt"]
    assert sdk.gemini.models.list()[0].name == f"models/{GEMINI}"
    assert sdk.ollama.list().models[0].model == "scripted-llama:latest"
    assert (len(vendors.replies), vendors.requests) == (1, [])


def test_geminis_sdk_returns_a_signature_with_the_results(vendors, sdk):
    vendors.script(Say(calls=[("f", {"a": [1]}), ("f", {})], signature="+/+/"), "Done.")
    schema = {"type": "OBJECT", "properties": {"a": {"type": "ARRAY", "items": {"type": "INTEGER"}}}}
    config = {"tools": [{"function_declarations": [{"name": "f", "parameters": schema}]}], "system_instruction": "Be."}
    config |= {"thinking_config": {"thinking_level": "low"}, "temperature": 1}
    contents = [genai.types.UserContent([genai.types.Part.from_bytes(data=b"\xff\xd8\xff", mime_type="image/jpeg")])]
    chunks = sdk.gemini.models.generate_content_stream(model=GEMINI, contents=contents, config=config)
    calls = [part for chunk in chunks for part in chunk.parts if part.function_call]
    results = [{"function_response": {"id": part.function_call.id, "name": "f", "response": {}}} for part in calls]
    contents += [genai.types.ModelContent(calls), {"role": "user", "parts": results}]
    chunks = sdk.gemini.models.generate_content_stream(model=GEMINI, contents=contents, config=config)
    assert "".join(chunk.text for chunk in chunks) == "Done."


@pytest.mark.parametrize(
    ("credentials", "code"), [({"key_id": "OTHER"}, "UnrecognizedClient"), ({"secret": "other"}, "InvalidSignature")]
)
def test_a_wrong_aws_signature_is_refused(vendors, sdk, credentials, code):
    with pytest.raises(ClientError, match=code):
        read_bedrock(aws(vendors.url, **credentials))


GOOD = {
    "anthropic": ("/v1/messages", {"model": "c", "max_tokens": 2000, "stream": True, "messages": [HI]}),
    "openai": ("/v1/chat/completions", {"model": "g", "stream": True, "messages": [HI]}),
    "gemini": (f"/v1beta/models/{GEMINI}:streamGenerateContent?alt=sse", {"contents": [{"parts": [{"text": "Hi"}]}]}),
    "ollama": ("/api/chat", {"model": "l", "messages": [HI], "options": {"num_ctx": 9}}),
    "bedrock": (f"/model/{CLAUDE}/converse-stream", {"messages": CONVERSE}),
}


@pytest.fixture(scope="module")
def post(vendors):
    def post(name, changes=None, key=KEY):
        path, body = GOOD[name]
        headers = {"Authorization": f"Bearer {key}", "x-goog-api-key": key, "anthropic-version": "2023-06-01"}
        return client.stream("POST", path, json=body | (changes or {}), headers=headers)

    with httpx.Client(base_url=vendors.url) as client:
        yield post


def turns(*contents):
    roles = itertools.cycle(["user", "assistant"])
    return {"messages": [{"role": next(roles), "content": content} for content in contents]}


def contents(*turns):
    roles = itertools.cycle(["user", "model"])
    return {"contents": [{"role": next(roles), "parts": parts} for parts in turns]}


def declare(**function):
    return {"tools": [{"functionDeclarations": [{"name": "f", **function}]}]}


def thought(signature):
    return turns("Hi", [{"type": "thinking", "thinking": "", "signature": signature}, USE], [RESULT])


def document(name="a", kind="txt"):
    return {"document": {"name": name, "format": kind, "source": {"bytes": PNG}}}


TEXT, BLOCK, POINT = {"text": "Hi"}, {"type": "text", "text": "Hi"}, {"cachePoint": {"type": "default"}}
USE, RESULT = {"type": "tool_use", "id": "t", "name": "f", "input": {}}, {"type": "tool_result", "tool_use_id": "t"}
NOT_JPEG = {"type": "image", "source": {"type": "base64", "media_type": "image/jpeg", "data": PNG}}
TOOL_CALL = {"id": "t", "type": "function", "function": {"name": "f", "arguments": "{}"}}
ASKS, ANSWERS = {"role": "assistant", "tool_calls": [TOOL_CALL]}, {"role": "tool", "tool_call_id": "t", "content": ""}
CALL, RESPONSE = {"functionCall": {"name": "f"}}, {"functionResponse": {"name": "f", "response": {}}}
SIGNED = CALL | {"thoughtSignature": "skip_thought_signature_validator"}
TOOL_USE = {"toolUse": {"toolUseId": "t", "name": "f", "input": {}}}
EXCHANGE = turns([TEXT], [TOOL_USE], [{"toolResult": {"toolUseId": "t", "content": [TEXT]}}])
TOOL_CONFIG = {"toolConfig": {"tools": [{"toolSpec": {"name": "f", "inputSchema": {"json": {"type": "object"}}}}]}}


@pytest.mark.parametrize(
    ("name", "changes"),
    [
        ("anthropic", thought("sig-1") | {"system": "Be.", "top_k": 1}),
        ("anthropic", {"messages": [HI, HI], "tools": [{"name": "f", "input_schema": {"type": "object", "x": 1}}]}),
        ("openai", {"messages": [HI, ASKS | {"content": None, "reasoning_content": "Hm."}, ANSWERS], "min_p": 0}),
        ("gemini", contents([TEXT], [SIGNED, CALL], [RESPONSE] * 2) | declare(parametersJsonSchema={"$defs": {}})),
        ("gemini", contents([TEXT], [CALL], [RESPONSE], [TEXT], [TEXT])),
        ("ollama", turns("long " * 99) | {"unknown": 1}),
        ("bedrock", EXCHANGE | TOOL_CONFIG | {"system": [TEXT, POINT]}),
        ("bedrock", turns([document("a (1)"), TEXT, POINT])),
    ],
)
def test_a_good_request_is_answered(vendors, post, name, changes):
    vendors.script("Fine.")
    with post(name, changes) as response:
        assert b"Fine." in response.read()


@pytest.mark.parametrize(
    ("name", "changes", "cause"),
    [
        ("anthropic", {"seed": 1}, "seed: unknown"),
        ("anthropic", {"context_management": {}}, "context_management"),
        ("anthropic", turns([BLOCK | {"signature": "s"}]), "messages.0.content.0.signature: unknown"),
        ("anthropic", turns([{"type": "txt", "text": "Hi"}]), "txt"),
        ("anthropic", turns(" "), "blank text"),
        ("anthropic", turns("Hi", "So"), "prefill"),
        ("anthropic", turns([NOT_JPEG]), "declared type"),
        ("anthropic", turns("Hi", [USE], "Hi"), "needs one result"),
        ("anthropic", turns("Hi", [USE], [BLOCK, RESULT]), "come first"),
        ("anthropic", turns("Hi", [USE], [RESULT], [USE], [RESULT]), "unique"),
        ("anthropic", turns([BLOCK | {"cache_control": {"type": "ephemeral"}}] * 5), "maximum of 4"),
        ("anthropic", thought("forged"), "invalid signature"),
        ("anthropic", {"thinking": {"type": "enabled", "budget_tokens": 1023}}, "at least 1024"),
        ("anthropic", {"thinking": {"type": "enabled", "budget_tokens": 2000}}, "greater than"),
        ("openai", {"max_tokens": 1}, "max_completion_tokens"),
        ("openai", {"tool_choice": "auto"}, "needs tools"),
        ("openai", {"stop": list("abcde")}, "at most 4"),
        ("openai", turns([BLOCK | {"citations": []}]), "citations: unknown"),
        ("openai", turns([{"type": "image_url", "image_url": {"url": f"data:image/gif;base64,{PNG}"}}]), "declared"),
        ("openai", {"messages": [HI, ASKS, HI]}, "a call without a result"),
        ("openai", {"messages": [HI, ANSWERS]}, "a result without a call"),
        ("gemini", {"generationConfig": {"maxTokens": 1}}, "maxTokens: unknown"),
        ("gemini", {"generationConfig": {"audioTimestamp": True}}, "audioTimestamp: unknown"),
        ("gemini", {"contents": [{"role": "model", "parts": [TEXT]}]}, "start with a user"),
        ("gemini", contents([{"inlineData": {"mimeType": "image/webp", "data": PNG}}]), "declared type"),
        ("gemini", contents([TEXT], [SIGNED], [RESPONSE], [CALL], [RESPONSE]), "missing a thought_signature"),
        ("gemini", contents([TEXT], [CALL | {"thoughtSignature": "AAAA"}], [RESPONSE]), "Corrupted"),
        ("gemini", contents([TEXT], [SIGNED, CALL], [RESPONSE]), "must equal"),
        ("gemini", declare(parameters={"type": "object", "properties": {"a": {"type": "array"}}}), "needs items"),
        ("gemini", declare(parameters={"additionalProperties": False}), "additionalProperties: unknown"),
        ("gemini", declare(parameters={}, parametersJsonSchema={}), "mutually exclusive"),
        ("ollama", {"options": {}}, "num_ctx"),
        ("ollama", turns("long " * 9) | {"truncate": False}, "exceeds the context"),
        ("ollama", turns([BLOCK]), "content: expected str"),
        ("ollama", {"messages": [HI, ASKS]}, "arguments: expected dict"),
        ("bedrock", {"messages": []}, "start with a user"),
        ("bedrock", {"messages": CONVERSE * 2}, "alternate"),
        ("bedrock", {"inferenceConfig": {"topK": 1}}, "topK"),
        ("bedrock", {"inferenceConfig": {"temperature": 1.5}}, "maximum of 1"),
        ("bedrock", {"additionalModelRequestFields": {"thinking": {"type": "enabled", "budget_tokens": 1}}}, "1024"),
        ("bedrock", EXCHANGE, "toolConfig"),
        ("bedrock", turns([TEXT], [{"toolUse": TOOL_USE["toolUse"] | {"name": "a b"}}]), "pattern"),
        ("bedrock", turns([TEXT], [{"reasoningContent": {"reasoningText": TEXT}}], [TEXT]), "invalid signature"),
        ("bedrock", turns([{"text": "\n"}]), "blank text"),
        ("bedrock", turns([{"image": {"format": "gif", "source": {"bytes": PNG}}}]), "declared type"),
        ("bedrock", turns([document()]), "needs a text block"),
        ("bedrock", turns([TEXT, document(kind="json")]), "not one of"),
        ("bedrock", turns([TEXT, document("a.txt")]), "document name"),
        ("bedrock", turns([TEXT, document(), document()]), "unique"),
        ("bedrock", turns([TEXT, *map(document, "abcdef")]), "at most 5"),
        ("bedrock", turns([TEXT, document(), POINT]), "cannot follow"),
        ("bedrock", turns([TEXT, POINT] * 5), "maximum of 4"),
    ],
)
def test_a_bad_request_is_refused(vendors, post, name, changes, cause):
    vendors.script("Unreached.")
    with post(name, changes) as response:
        assert cause in response.read().decode()
    assert (response.status_code, len(vendors.replies)) == (400, 1)


@pytest.mark.parametrize(
    ("name", "status", "cause"),
    [
        ("anthropic", 401, "authentication_error"),
        ("openai", 401, "sk-wrong***"),
        ("gemini", 400, "API_KEY_INVALID"),
        ("bedrock", 403, "API Key"),
    ],
)
def test_a_wrong_key_is_refused(post, name, status, cause):
    with post(name, key="sk-wrong-9876543210") as response:
        assert (response.status_code, cause in response.read().decode()) == (status, True)


def test_a_signature_holds_until_the_next_script(vendors, post):
    vendors.script(Say(thinking=[("Hm.", "issued")]), "Fine.")
    for changes in (None, thought("issued")):
        with post("anthropic", changes) as response:
            assert b"message_stop" in response.read()
    vendors.script("Unreached.")
    with post("anthropic", thought("issued")) as response:
        assert b"invalid signature" in response.read()


@pytest.mark.parametrize("name", GOOD)
def test_a_cut_ends_the_body_and_a_reset_does_not(vendors, post, name):
    vendors.script(Say("Half", stop="cut"), Say("Half", stop="reset"))
    with post(name) as response:
        assert b"Half" in response.read()
    with post(name) as response, pytest.raises(httpx.RemoteProtocolError):
        response.read()
    assert not any(call.closed.is_set() for call in vendors.calls)


@pytest.mark.parametrize("name", GOOD)
@pytest.mark.parametrize("text", [["So far", threading.Event()], itertools.repeat("x" * 10_000)])
def test_a_hang_up_is_noticed_quietly(vendors, post, capfd, name, text):
    vendors.script(Say(text))
    with post(name) as response:
        assert next(response.iter_raw())
    assert vendors.calls[0].closed.wait(5)
    assert vendors.calls[0].sent
    assert not capfd.readouterr().err


def test_a_refusal_can_be_held_and_carry_headers(vendors, post):
    vendors.script(Say("Busy", status=429, headers={"retry-after": "3"}, hold=(hold := threading.Event())))
    started = time.monotonic()
    threading.Timer(0.2, hold.set).start()
    with post("bedrock") as response:
        assert time.monotonic() - started >= 0.2
        assert response.headers["retry-after"] == "3"
        assert response.headers["x-amzn-ErrorType"].startswith("ThrottlingException:")
