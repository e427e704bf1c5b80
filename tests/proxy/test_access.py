"""Who may call what, and pgEdge's listings."""

import json

import httpx
import jsonschema
import pytest

from tests.support.dialects import MODELS, OPENAI, PGEDGE, SCHEMA
from tests.support.processes import Deployment, free_port
from tests.support.vendors import AWS_KEY_ID, KEY, Say

LISTINGS = ["/api/llm/v1/providers", "/api/llm/v1/models?provider=openai", "/api/llm/v1/health", "/v1/models"]


def test_every_route_needs_a_token(server):
    posts = ["/v1/chat/completions", "/v1/embeddings", "/v1/messages", "/v1/messages/count_tokens", "/api/chat/compact"]
    with httpx.Client(base_url=server.url) as stranger:
        assert {stranger.get(path).status_code for path in LISTINGS} == {401}
        assert {stranger.post(path).status_code for path in [*posts, PGEDGE.path(True), PGEDGE.path(False)]} == {401}


def test_permissions_decide_the_models(restricted, vendors):
    api = restricted("models.sonnet.use")
    assert {one["id"].rpartition("/")[2] for one in api.get("/v1/models").json()["data"]} == {
        "claude-sonnet-4-6",
        "claude-sonnet-3-5",
    }
    assert [one["name"] for one in api.get(LISTINGS[0]).json()["providers"]] == ["anthropic", "bedrock"]
    adventurer = restricted("models.sonnet.use", "models.unlisted.use")
    vendors.script("Hi.")
    for who, name, lacking in [
        (api, "scripted-gpt", "openai"),
        (api, "bedrock/us.anthropic.claude-opus-4-6-v1", "opus"),
        (api, "anthropic/claude-sonnet-5", "unlisted"),
        (adventurer, "anthropic/claude-opus-5", "opus"),
        (adventurer, "anthropic/claude-fable-5", "opus"),
    ]:
        for path in ("/v1/messages", "/v1/messages/count_tokens"):
            response = who.post(
                path, json={"model": name, "messages": [{"role": "user", "content": "Hi"}], "max_tokens": 9}
            )
            assert (response.status_code, f"models.{lacking}.use" in response.text) == (403, True)
        assert who.post("/v1/embeddings", json={"model": name, "input": "a"}).status_code == 403
    assert OPENAI.ask(adventurer, "anthropic/claude-sonnet-5").text == "Hi."


@pytest.mark.parametrize("name", ["openai/", "openai/a b", "gemini/../x", "local/x", "nobody/x", "", "openai/a\0"])
def test_a_name_that_is_no_model(member, name):
    assert OPENAI.post(member, name).json()["error"]["code"] == "model_not_found"


@pytest.mark.parametrize(
    ("fields", "vendor", "model"),
    [
        ({}, "anthropic", "claude-sonnet-4-6"),
        ({"model": "claude-sonnet-5"}, "anthropic", "claude-sonnet-5"),
        ({"model": "openai/other"}, "openai", "other"),
        ({"provider": "openai", "model": ""}, "openai", "scripted-gpt"),
        ({"provider": "openai", "model": "meta/llama"}, "openai", "meta/llama"),
        ({"provider": "openai", "model": "openai/gpt-oss"}, "openai", "openai/gpt-oss"),
    ],
)
def test_pgedges_way_to_name_a_model(member, vendors, fields, vendor, model):
    vendors.script("Hi.")
    member.post(
        PGEDGE.path(False), json={"messages": PGEDGE.body("", "Hi", False)["messages"], **fields}
    ).raise_for_status()
    assert (vendors.calls[0].vendor, vendors.requests[0]["model"]) == (vendor, model)


def test_pgedges_tool_loop(member, vendors, model):
    tools = [{"name": "t", "description": "At length.", "compact_description": "In short.", "input_schema": SCHEMA}]
    vendors.script(Say(calls=[("t", {}), ("t", {})], thinking=[("Hm.", "sig-1")]), "Two.")
    content = PGEDGE.post(member, model, tools=tools, system_prompt="Be brief.").json()["content"]
    results = [
        {"role": "tool", "content": [{"type": "tool_result", "tool_use_id": block["tool_use"]["id"], "text": "1"}]}
        for block in content
        if block["type"] == "tool_use"
    ]
    messages = [*PGEDGE.body(model, "Hi", False)["messages"], {"role": "assistant", "content": content}, *results]
    assert PGEDGE.ask(member, model, messages=messages, tools=tools, tool_descriptions="compact").text == "Two."
    first, second = map(json.dumps, vendors.requests)
    assert ("At length." in first, "Be brief." in first, "In short." in second) == (True, True, True)
    assert {"anthropic": "sig-1", "bedrock": "sig-1", "gemini": "c2lnLTI="}.get(
        vendors.calls[0].vendor, "Hm."
    ) in second


def test_listings(member, vendors):
    providers = member.get(LISTINGS[0]).json()
    assert (providers["default_provider"], [one["name"] for one in providers["providers"]]) == (
        "anthropic",
        sorted(MODELS),
    )
    assert [one["model"] for one in providers["providers"] if one["default"]] == ["claude-sonnet-4-6"]
    assert member.get("/api/llm/v1/models?provider=ollama").json() == {"models": ["qwen3:8b", "scripted-llama:latest"]}
    embedders = member.get("/api/llm/v1/models?provider=gemini&metadata=true&capability=embeddings").json()["models"]
    assert [one["id"] for one in embedders] == ["gemini-embedding-001", "scripted-embedding"]
    assert [member.get(f"/api/llm/v1/models{query}").status_code for query in ("", "?provider=nobody")] == [400, 400]
    vendors.script()
    assert member.get(LISTINGS[2]).json() == {"status": "ok", "providers": {name: {"status": "ok"} for name in MODELS}}
    assert {call.vendor for call in vendors.calls} == set(MODELS)


def test_replies_match_pgedges_contract(member, vendors, shared):
    contract = json.loads((shared / "contracts/mcp-server-api.json").read_text())
    vendors.script(Say("Hi.", [("t", {})]))
    compacted = member.post("/api/chat/compact", json={"messages": [{"role": "user", "content": "Hi"}]})
    for shape, response in [
        ("LLMChatResponse", PGEDGE.post(member, MODELS["gemini"])),
        ("ProvidersResponse", member.get(LISTINGS[0])),
        ("ModelsResponse", member.get(LISTINGS[1])),
        ("CompactResponse", compacted),
    ]:
        jsonschema.validate(response.raise_for_status().json(), contract | {"$ref": f"#/components/schemas/{shape}"})


def test_wrong_keys_a_dead_provider_and_the_rate_limit(member, vendors, deployment):
    wrong = {name: "sk-wrong-9876543210" for name, value in vendors.all_settings().items() if name.endswith("_KEY")}
    settings = wrong | {"OLLAMA_HOST": f":{free_port()}", "TRUNKLINE_RATE_PROXY": "5/min"}
    with deployment.serve(**settings) as server:
        api = member.at(server)
        responses = [OPENAI.post(api, model) for model in MODELS.values()]
        health, sixth = api.get(LISTINGS[2]), OPENAI.post(api, MODELS["openai"])
    assert {response.status_code for response in responses} == {502}
    assert ["refused the server's API key" in response.text for response in responses] == [True] * 4 + [False]
    assert "cannot be reached" in responses[-1].text
    assert (health.status_code, {one["status"] for one in health.json()["providers"].values()}) == (503, {"down"})
    assert (sixth.status_code, sixth.json()["error"]["code"]) == (429, "rate_limit_exceeded")
    assert not any(
        secret in text
        for secret in ("sk-wr", "3210", AWS_KEY_ID)
        for text in [server.log, health.text, *(r.text for r in responses)]
    )


def test_bedrock_with_a_bearer_key_azure_and_a_fallback_from_the_environment(member, vendors, deployment):
    settings = {
        "TRUNKLINE_DEFAULT_PROVIDER": "bedrock",
        "AWS_BEARER_TOKEN_BEDROCK": KEY,
        "AWS_REGION": "eu-west-1",
        "OPENAI_BASE_URL": f"{vendors.url}/openai/deployments/gpt?api-version=2024-10-21",
        "TRUNKLINE_FALLBACK_MODEL": "scripted-gpt",
    }
    with deployment.serve(**settings) as server:
        vendors.script("One.", Say("No", status=403), "Two.")
        assert [OPENAI.ask(member.at(server), "claude-opus-4-6").text for _ in range(2)] == ["One.", "Two."]
    bedrock, _, azure = vendors.calls
    assert (bedrock.headers["Authorization"], bedrock.model) == (f"Bearer {KEY}", "eu.anthropic.claude-opus-4-6-v1")
    assert (azure.path, azure.headers["api-key"]) == (
        "/openai/deployments/gpt/chat/completions?api-version=2024-10-21",
        KEY,
    )


def test_aws_keys_alone_do_not_turn_bedrock_on(tmp_path):
    deployment = Deployment(tmp_path, AWS_ACCESS_KEY_ID="a", AWS_SECRET_ACCESS_KEY="b", OLLAMA_HOST="127.0.0.1")
    shown = deployment.output("shell", "-v0", "-c", "from django.conf import settings; print(settings.PROVIDERS)")
    assert shown == str({"ollama": {"base_url": "http://127.0.0.1:11434"}})
