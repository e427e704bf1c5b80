"""What clients ask for reaches the provider, or is refused by name."""

import base64
import json

import pytest
from openai.types.chat.completion_create_params import CompletionCreateParamsBase

from tests.support.dialects import ANTHROPIC, MODELS, OPENAI, PGEDGE, SCHEMA

PNG, JPEG, PDF = (
    base64.b64encode(start + b"rest").decode() for start in (b"\x89PNG\r\n\x1a\n", b"\xff\xd8\xff\xe0", b"%PDF-1.7")
)
TOOL = {"type": "function", "function": {"name": "count_rows", "parameters": SCHEMA}}
FIELDS = {
    "temperature": 0.25,
    "top_p": 0.5,
    "top_k": 7,
    "seed": 4,
    "stop": "END",
    "n": 2,
    "max_tokens": 3000,
    "max_completion_tokens": 3000,
    "frequency_penalty": 0.5,
    "presence_penalty": 0.5,
    "logit_bias": {"5": 1},
    "logprobs": True,
    "top_logprobs": 2,
    "store": True,
    "metadata": {"a": "b"},
    "parallel_tool_calls": False,
    "tool_choice": "required",
    "reasoning_effort": "high",
    "response_format": {"type": "json_schema", "json_schema": {"name": "r", "schema": SCHEMA}},
    "verbosity": "low",
    "service_tier": "priority",
    "prompt_cache_key": "k",
    "prompt_cache_retention": "24h",
    "prompt_cache_options": {"mode": "explicit"},
    "safety_identifier": "s",
    "prediction": {"type": "content", "content": "x"},
    "modalities": ["audio"],
    "audio": {"format": "mp3", "voice": "ash"},
    "moderation": {"model": "m"},
    "web_search_options": {},
    "functions": [TOOL["function"]],
    "function_call": "auto",
    "models": ["a-dearer-one"],
    "made_up": 1,
}


def sent(vendors):
    return json.dumps(vendors.requests[-1], ensure_ascii=False)


def user(*content):
    return [{"role": "user", "content": list(content)}]


def test_each_field_changes_the_call_or_is_refused_by_name(member, vendors, model):
    tested_elsewhere = {"messages", "model", "tools", "stream_options", "user"}
    assert set(CompletionCreateParamsBase.__annotations__) - tested_elsewhere <= set(FIELDS)
    vendors.script("Ok.")
    OPENAI.ask(member, model, tools=[TOOL])
    plain = sent(vendors)
    for name, value in FIELDS.items():
        vendors.script("Ok.")
        response = OPENAI.post(member, model, tools=[TOOL], **{name: value})
        if vendors.calls:
            assert (response.status_code, sent(vendors) != plain) == (200, True), (name, response.text)
            assert name not in ("n", "logprobs", "service_tier", "models", "made_up", "web_search_options")
        else:
            assert (response.status_code, f"`{name}`" in OPENAI.error(response.json())) == (400, True), name


def test_fields_at_their_defaults_ask_for_nothing(member, vendors, model):
    vendors.script("Ok.")
    defaults = {"n": 1, "logprobs": False, "seed": None, "frequency_penalty": 0.0, "parallel_tool_calls": True}
    assert OPENAI.ask(member, model, **defaults, tools=[], stop=[], response_format={"type": "text"}).text == "Ok."


@pytest.mark.parametrize(
    ("dialect", "fields", "named"),
    [
        (OPENAI, {"messages": [{"role": "user", "content": "a", "mood": "sad"}]}, "mood"),
        (OPENAI, {"messages": user({"type": "input_audio", "input_audio": {}})}, "input_audio"),
        (OPENAI, {"messages": [{"role": "tool", "content": "a"}]}, "tool_call_id"),
        (OPENAI, {"messages": [{"role": "user", "content": " "}]}, "blank"),
        (OPENAI, {"messages": []}, "blank"),
        (OPENAI, {"max_tokens": 0}, "max_tokens"),
        (OPENAI, {"tool_choice": TOOL}, "tool_choice"),
        (OPENAI, {"tools": [{"type": "function", "function": {"name": "a b"}}]}, "'a b'"),
        (OPENAI, {"messages": user({"type": "image_url", "image_url": {"url": "file:///etc/hosts"}})}, "https://"),
        (OPENAI, {"messages": user({"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}})}, "PNG"),
        (ANTHROPIC, {"tools": [{"type": "web_search_20250305", "name": "web_search"}]}, "web_search_20250305"),
        (ANTHROPIC, {"mcp_servers": [{}]}, "mcp_servers"),
        (ANTHROPIC, {"context_management": {"edits": [{"type": "compact_20260112"}]}}, "context_management"),
        (
            OPENAI,
            {"messages": [{"role": "system", "content": [{"type": "file", "file": {"file_data": PDF}}]}]},
            "only text",
        ),
        (ANTHROPIC, {"max_tokens": None}, "max_tokens"),
        (ANTHROPIC, {"messages": user({"type": "image", "source": {"type": "file", "file_id": "f"}})}, "file"),
        (PGEDGE, {"messages": [{"role": "user", "content": "a string"}]}, "array"),
        (PGEDGE, {"messages": user({"type": "image"})}, "`image`"),
        (PGEDGE, {"provider": "nobody"}, "nobody"),
    ],
)
def test_refusals_name_the_cause(member, vendors, dialect, fields, named):
    vendors.script()
    response = dialect.post(member, MODELS["anthropic"], **fields)
    assert (response.status_code, vendors.calls) == (400, [])
    assert named in dialect.error(response.json())


def test_malformed_bodies_and_wrong_methods(member, dialect):
    for response, status in [
        (member.post(dialect.path(False), content=b"{"), 400),
        (member.get(dialect.path(False)), 405),
    ]:
        assert (response.status_code, bool(dialect.error(response.json()))) == (status, True)


def test_anthropics_own_fields_reach_it(member, vendors):
    hour, mark = {"cache_control": {"type": "ephemeral", "ttl": "1h"}}, {"cache_control": {"type": "ephemeral"}}
    fields = {
        "system": [{"type": "text", "text": "One."}, {"type": "text", "text": "Two.", **hour}],
        "messages": user({"type": "text", "text": "Hi", **mark}),
        "tools": [{"name": "t", "description": "T.", "input_schema": SCHEMA, "strict": True, **hour}],
        "tool_choice": {"type": "auto", "disable_parallel_tool_use": True},
        "thinking": {"type": "enabled", "budget_tokens": 1024},
        "output_config": {"effort": "low"},
        "metadata": {"user_id": "someone"},
        "context_management": {"edits": []},
        "stop_sequences": ["END"],
        "max_tokens": 2000,
    }
    vendors.script("Ok.")
    body = {"model": "claude-sonnet-4-6", **fields}
    member.post(
        "/v1/messages", json=body, headers={"anthropic-beta": "context-management-2025-06-27"}
    ).raise_for_status()
    assert vendors.requests == [body | {"stream": True}]
    assert vendors.calls[0].headers["anthropic-beta"] == "context-management-2025-06-27"


def test_cache_marks_become_bedrocks_cache_points(member, vendors):
    fields = {"system": [{"type": "text", "text": "A.", "cache_control": {"type": "ephemeral", "ttl": "1h"}}]}
    vendors.script("Ok.", "Ok.")
    ANTHROPIC.ask(member, MODELS["bedrock"], **fields, cache_control={"type": "ephemeral"})
    assert vendors.requests[0]["system"][1] == {"cachePoint": {"type": "default", "ttl": "1h"}}
    assert vendors.requests[0]["messages"][0]["content"][1] == {"cachePoint": {"type": "default"}}
    assert vendors.calls[0].model == "us.anthropic.claude-sonnet-4-6"
    ANTHROPIC.ask(member, "bedrock/meta.llama3-70b-instruct-v1:0", **fields)
    assert "cachePoint" not in sent(vendors)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("claude-haiku-4-5", '"thinking": {"type": "enabled", "budget_tokens": 2000}'),
        ("bedrock/claude-haiku-4-5", '"thinking": {"type": "enabled", "budget_tokens": 2000}'),
        ("claude-opus-4-6", '"effort": "medium"'),
        (MODELS["gemini"], '"thinkingBudget": 8192'),
        (MODELS["ollama"], '"think": "medium"'),
    ],
)
def test_an_effort_becomes_what_the_model_takes(member, vendors, name, expected):
    vendors.script("Ok.")
    OPENAI.ask(member, name, reasoning_effort="medium", max_tokens=4000)
    assert expected in sent(vendors)


def test_an_image_is_typed_by_its_bytes(member, vendors, dialect, model):
    block = {
        OPENAI: {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{JPEG}", "detail": "auto"}},
        ANTHROPIC: {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": JPEG}},
        PGEDGE: {"type": "image", "image": {"media_type": "image/png", "data": JPEG}},
    }[dialect]
    vendors.script("Ok.")
    dialect.ask(member, model, messages=user({"type": "text", "text": "See?"}, block))
    assert JPEG in sent(vendors)
    assert "png" not in sent(vendors)


def test_a_url_is_handed_on_and_never_fetched(member, vendors, model):
    vendors.script("Ok.")
    url = f"{vendors.url}/cat.png"
    response = OPENAI.post(member, model, messages=user({"type": "image_url", "image_url": {"url": url}}))
    if model in (MODELS["bedrock"], MODELS["ollama"]):
        assert (vendors.calls, "images by URL" in response.text) == ([], True)
    else:
        assert (response.status_code, len(vendors.calls), url in sent(vendors)) == (200, 1, True)


def test_documents(member, vendors, model):
    pdf = {
        "type": "document",
        "document": {"data": PDF, "media_type": "application/pdf", "filename": "l'été  v1.2.pdf"},
    }
    csv = base64.b64encode("ville;prix\nGenève;12 €".encode("utf-8-sig")).decode()
    text = {"type": "document", "document": {"data": csv, "media_type": "text/csv", "filename": "予算.csv"}}
    vendors.script("Ok.", "Ok.")
    PGEDGE.ask(member, model, messages=user(text))
    assert "予算.csv</title>\\nville;prix\\nGenève;12 €" in sent(vendors)
    response = PGEDGE.post(member, model, messages=user(pdf, pdf))
    if model == MODELS["ollama"]:
        assert "documents of the type application/pdf" in response.text
    else:
        assert (response.status_code, sent(vendors).count(PDF), sent(vendors).count("l'été")) == (200, 2, 2)
    assert ("more than 5 documents" in PGEDGE.post(member, model, messages=user(*[pdf] * 6)).text) == (
        "bedrock" in model
    )


def test_an_image_in_a_tools_result(member, vendors, model):
    image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": PNG}}
    call = {"role": "assistant", "content": [{"type": "tool_use", "id": "t", "name": "look", "input": {}}]}
    result = user({"type": "tool_result", "tool_use_id": "t", "content": [image]})
    vendors.script("Ok.")
    ANTHROPIC.ask(member, model, messages=[{"role": "user", "content": "Look."}, call, *result])
    assert PNG in sent(vendors)


@pytest.mark.parametrize("tools", [{}, {"tools": [TOOL]}, {"tools": [TOOL], "tool_choice": "none"}])
def test_a_ragged_history_is_accepted_and_nothing_said_is_lost(member, vendors, model, tools):
    def calls(*ids):
        return [{"id": one, "type": "function", "function": {"name": "count_rows", "arguments": ""}} for one in ids]

    messages = [
        {"role": "assistant", "content": "said-1"},
        {"role": "user", "content": "said-2", "name": "speaker"},
        {"role": "assistant", "content": ""},
        {"role": "developer", "content": "said-3"},
        {"role": "user", "content": "said-4"},
        {"role": "assistant", "content": "\n", "tool_calls": calls("functions.count_rows:0", "x" * 70, "unanswered")},
        {"role": "tool", "tool_call_id": "x" * 70, "content": ""},
        {"role": "user", "content": "said-5"},
        {"role": "tool", "tool_call_id": "functions.count_rows:0", "content": "said-6"},
        {"role": "tool", "tool_call_id": "of-no-call", "content": "said-7"},
        {"role": "assistant", "content": None, "tool_calls": calls("unanswered")},
        {"role": "tool", "tool_call_id": "unanswered", "content": "said-8"},
    ]
    vendors.script("Ok.")
    OPENAI.ask(member, model, messages=messages, **tools)
    for words in [*(f"said-{number}" for number in range(1, 9)), "speaker", "(no output)", "was interrupted"]:
        assert sent(vendors).count(words) == 1, words


def test_a_schema_is_converted_for_gemini(member, vendors):
    schema = {"type": "object", "properties": {"type": {"type": ["array", "null"]}, "tags": {"type": "array"}}}
    vendors.script("Ok.")
    ANTHROPIC.ask(member, MODELS["gemini"], tools=[{"name": "t", "input_schema": schema}])
    assert vendors.requests[0]["tools"][0]["functionDeclarations"][0]["parametersJsonSchema"]["properties"] == {
        "type": {"anyOf": [{"type": "array", "items": {}}, {"type": "null"}]},
        "tags": {"type": "array", "items": {}},
    }


def test_ollama_is_told_the_context_and_never_left_to_truncate(member, vendors, add_model):
    vendors.script("Ok.")
    OPENAI.ask(member, MODELS["ollama"], messages=[{"role": "user", "content": "word " * 9000}])
    assert (vendors.requests[0]["options"]["num_ctx"], vendors.requests[0]["truncate"]) == (32768, False)
    response = OPENAI.post(member, add_model("ollama", context=4096), "word " * 9000)
    assert (response.status_code, "4,096" in response.text, len(vendors.calls)) == (400, True, 1)


def test_a_request_like_claude_codes_reaches_every_provider(member, vendors, model):
    keep_all = {"edits": [{"type": "clear_thinking_20251015", "keep": "all"}]}
    reminder = {"type": "text", "text": "A reminder.", "cache_control": {"type": "ephemeral"}}
    messages = [*user({"type": "text", "text": "A question."}), {"role": "system", "content": [reminder]}]
    vendors.script("Ok.")
    body = ANTHROPIC.body(model, "", False) | {"messages": messages, "system": "Be brief."}
    body |= {"context_management": keep_all, "metadata": {"user_id": "u" * 150}, "thinking": {"type": "adaptive"}}
    member.post(
        "/v1/messages", json=body, headers={"anthropic-beta": "context-management-2025-06-27"}
    ).raise_for_status()
    turns = json.dumps(vendors.requests[0].get("messages") or vendors.requests[0]["contents"])
    assert turns.index("A question.") < turns.index("A reminder.")
    assert ("clear_thinking" in sent(vendors)) == ("u" * 65 in sent(vendors)) == (model == MODELS["anthropic"])


@pytest.mark.parametrize(
    ("name", "fields", "words", "present"),
    [
        ("openai/gpt-4o", {"thinking": {"type": "disabled"}}, "reasoning_effort", False),
        ("openai/gpt-5.4", {"thinking": {"type": "disabled"}}, '"reasoning_effort": "none"', True),
        ("bedrock/amazon.nova-pro-v1:0", {"thinking": {"type": "disabled"}}, "thinking", False),
        (MODELS["ollama"], {"top_p": 1}, '"top_p": 1', True),
        (MODELS["anthropic"], {"top_p": 1, "temperature": 0.5}, "top_p", False),
    ],
)
def test_a_default_is_spelled_out_only_where_it_is_not_the_models_own(member, vendors, name, fields, words, present):
    vendors.script("Ok.")
    ANTHROPIC.ask(member, name, **fields)
    assert (words in sent(vendors)) == present


def test_a_blank_last_turn_is_no_prefill(member, vendors):
    messages = [{"role": role, "content": text} for role, text in [("user", "a"), ("assistant", "b"), ("user", " ")]]
    vendors.script("Ok.")
    assert OPENAI.ask(member, MODELS["anthropic"], messages=messages).text == "Ok."


def test_bedrock_cannot_cite_a_pdf_in_a_structured_reply(member, vendors):
    pdf = {"type": "file", "file": {"file_data": f"data:application/pdf;base64,{PDF}"}}
    vendors.script("Ok.", "{}")
    for fields in [{}, {"response_format": FIELDS["response_format"]}]:
        OPENAI.ask(member, MODELS["bedrock"], messages=user(pdf), **fields)
        assert ("citations" in sent(vendors)) == (not fields)
