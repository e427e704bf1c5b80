"""The vendors' own SDKs, with a Trunkline token for a key."""

import json

import anthropic
import openai
import pytest

from tests.support.api import Api
from tests.support.dialects import MODELS
from tests.support.sdks import LOOPS, anthropic_client, openai_client
from tests.support.vendors import INPUT_TOKENS, Say, vector

QUESTION = [{"role": "user", "content": "How many?"}]
EMBEDDERS = [
    "openai/e",
    "gemini/gemini-embedding-001",
    "ollama/e",
    "amazon.titan-embed-text-v2:0",
    "bedrock/cohere.embed-v4:0",
]


@pytest.mark.parametrize("sdk", LOOPS)
def test_a_tool_loop(member, vendors, sdk, model, stream):
    calls = [("count_rows", {"table": "item"}), ("count_rows", {"table": "bôx"})]
    vendors.script(Say("Let me look.", calls), Say(calls=[("count_rows", {})]), "There are 250 and 3.")
    seen = []
    answer = LOOPS[sdk](
        member, model, "How many?", lambda given: seen.append(given) or f"rows-{len(seen)}", stream=stream
    )
    assert (answer, seen) == ("There are 250 and 3.", [{"table": "item"}, {"table": "bôx"}, {}])
    last = json.dumps(vendors.requests[-1])
    assert last.index("Let me look.") < last.index("rows-1") < last.index("rows-2") < last.index("rows-3")


@pytest.mark.parametrize("sdk", LOOPS)
@pytest.mark.parametrize("provider", ["anthropic", "bedrock"])
def test_signed_reasoning_goes_back_unchanged_and_in_order(member, vendors, sdk, provider, stream):
    thinking = [("", "sig-1"), (None, "redacted"), ("Hm, items.", "sig-2")]
    vendors.script(Say(calls=[("count_rows", {})], thinking=thinking), "Done.")
    think = {"reasoning_effort": "low"} if sdk == "openai" else {"thinking": {"type": "adaptive"}}
    assert LOOPS[sdk](member, MODELS[provider], "How many?", lambda _: "3", stream=stream, **think) == "Done."
    expected = {
        "anthropic": [
            {"type": "thinking", "thinking": "", "signature": "sig-1"},
            {"type": "redacted_thinking", "data": "redacted"},
            {"type": "thinking", "thinking": "Hm, items.", "signature": "sig-2"},
        ],
        "bedrock": [
            {"reasoningContent": {"reasoningText": {"text": "", "signature": "sig-1"}}},
            {"reasoningContent": {"redactedContent": "cmVkYWN0ZWQ="}},
            {"reasoningContent": {"reasoningText": {"text": "Hm, items.", "signature": "sig-2"}}},
        ],
    }
    assert vendors.requests[-1]["messages"][1]["content"][:-1] == expected[provider]
    assert "adaptive" in json.dumps(vendors.requests[0])


@pytest.mark.parametrize("sdk", LOOPS)
def test_geminis_signature_returns_on_the_same_call(member, vendors, sdk, stream):
    vendors.script(
        Say(calls=[("count_rows", {"table": "a"}), ("count_rows", {"table": "b"})], signature="+/9z/w=="), "Ok."
    )
    LOOPS[sdk](member, MODELS["gemini"], "How many?", lambda _: "3", stream=stream)
    _, calls, responses = vendors.requests[-1]["contents"]
    assert [part.get("thoughtSignature") for part in calls["parts"]] == ["+/9z/w==", None]
    assert [list(part) for part in responses["parts"]] == [["functionResponse"]] * 2


@pytest.mark.parametrize("first", MODELS)
def test_a_conversation_moves_between_providers(member, vendors, first, model):
    client, messages = anthropic_client(member).messages, list(QUESTION)
    tools = [{"name": "count_rows", "input_schema": {"type": "object"}}]
    vendors.script(Say("Wait.", [("count_rows", {})], [("Hm.", "sig-1")]), Say("Three.", signature="c2ln"), "Yes.")
    reply = client.create(model=MODELS[first], messages=messages, tools=tools, max_tokens=50)
    result = {"type": "tool_result", "tool_use_id": reply.content[-1].id, "content": "3"}
    messages += [{"role": "assistant", "content": reply.content}, {"role": "user", "content": [result]}]
    reply = client.create(model=model, messages=messages, tools=tools, max_tokens=50)
    messages += [{"role": "assistant", "content": reply.content}, {"role": "user", "content": "Sure?"}]
    assert client.create(model=MODELS[first], messages=messages, max_tokens=50).content[0].text == "Yes."
    assert ('c2ln"' in json.dumps(vendors.requests[-1])) == (MODELS[first] == model == MODELS["gemini"])


@pytest.mark.parametrize("name", EMBEDDERS)
@pytest.mark.parametrize("encoding", [{}, {"encoding_format": "float"}])
def test_embeddings(member, vendors, name, encoding):
    vendors.script()
    texts = [f"text {number}" for number in range(101 if encoding else 2)]
    reply = openai_client(member).embeddings.create(model=name, input=texts, dimensions=256, **encoding)
    assert [(item.index, item.embedding) for item in reply.data] == [
        (at, vector(one, 256)) for at, one in enumerate(texts)
    ]
    assert reply.usage.prompt_tokens > 0


@pytest.mark.parametrize(
    ("name", "inputs", "cause"),
    [
        (MODELS["anthropic"], "a", "does not take requests for embeddings"),
        ("ollama/e", [1, 2], "token numbers"),
        ("openai/e", ["a", ""], "none of them empty"),
        ("openai/e", ["a", 1], "only texts"),
    ],
)
def test_embeddings_that_cannot_be_made(member, name, inputs, cause):
    with pytest.raises(openai.BadRequestError, match=cause):
        openai_client(member).embeddings.create(model=name, input=inputs)


def test_token_numbers_are_embedded_where_the_vendor_takes_them(member, vendors):
    vendors.script()
    assert openai_client(member).embeddings.create(model="openai/e", input=[1, 2]).data[0].embedding == vector([1, 2])


def test_count_tokens(member, vendors, model):
    vendors.script()
    counted = anthropic_client(member).messages.count_tokens(model=model, messages=QUESTION, system="Be brief. " * 40)
    estimated = model in (MODELS["openai"], MODELS["ollama"])
    assert (counted.estimated, len(vendors.calls)) == (estimated, 0 if estimated else 1)
    assert 80 < counted.input_tokens < 130 if estimated else counted.input_tokens == INPUT_TOKENS


def test_every_listed_model_can_be_asked_for_by_that_name(member, vendors):
    client = openai_client(member)
    names = [one.id for one in client.models.list()]
    assert names == [one.id for one in anthropic_client(member).models.list()]
    assert {"claude-sonnet-4-6", "bedrock/claude-sonnet-4-6", "scripted-gpt"} < set(names)
    for name in names:
        vendors.script("Hi.")
        owner = client.models.retrieve(name).owned_by
        if "embed" in name:
            client.embeddings.create(model=name, input="a")
        else:
            client.chat.completions.create(model=name, messages=QUESTION)
        assert [call.vendor for call in vendors.calls] == [owner] * (owner != "local")


def test_errors_are_the_sdks_own(member, server, vendors):
    stranger = Api(server.url, "tl_wrong")
    with pytest.raises(openai.AuthenticationError, check=lambda error: error.code == "invalid_api_key"):
        openai_client(stranger).models.list()
    with pytest.raises(
        anthropic.AuthenticationError, check=lambda error: error.body["error"]["type"] == "authentication_error"
    ):
        anthropic_client(stranger).models.list()
    with pytest.raises(openai.NotFoundError, check=lambda error: error.code == "model_not_found"):
        openai_client(member).chat.completions.create(model="gpt-0", messages=QUESTION)
    with pytest.raises(openai.NotFoundError, match="chat/completions"):
        openai_client(member).responses.create(model="scripted-gpt", input="Hi")
    vendors.script(Say("Half", stop="error"), Say("Half", stop="cut"))
    with pytest.raises(openai.APIError, match="Overloaded"):
        list(openai_client(member).chat.completions.create(model="scripted-gpt", messages=QUESTION, stream=True))
    with pytest.raises(anthropic.APIError, match="before the end"):
        list(
            anthropic_client(member).messages.create(model="scripted-gpt", messages=QUESTION, max_tokens=9, stream=True)
        )


def test_the_key_may_come_as_x_api_key(member, vendors, either_server):
    vendors.script("Hi.")
    with member.at(either_server) as api:
        del api.headers["Authorization"]
        body = {"model": "scripted-gpt", "messages": QUESTION, "max_tokens": 9}
        assert (
            api.post("/v1/messages?beta=true", json=body, headers={"x-api-key": api.token}).json()["content"][0]["text"]
            == "Hi."
        )
        assert api.post("/v1/messages", json=body).status_code == 401
    assert member.token not in str(vendors.calls[0].headers)
