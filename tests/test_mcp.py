"""The protocol: every revision, over HTTP and stdio."""

import asyncio
import json
from concurrent.futures import ThreadPoolExecutor

import httpx2
import jsonschema
import pytest
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client

from tests.support.api import call, rpc, sleep
from tests.support.processes import TRUNKLINE, eventually, free_port

NEW = "2026-07-28"
REVISION, CAPABILITIES = "io.modelcontextprotocol/protocolVersion", "io.modelcontextprotocol/clientCapabilities"


def cancel(request_id):
    return {"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": request_id}}


@pytest.mark.parametrize(("mode", "revision"), [("legacy", "2025-11-25"), ("auto", NEW)])
@pytest.mark.parametrize("transport", ["http", "stdio"])
def test_the_official_client(deployment, server, root, postgres, transport, mode, revision):
    async def session():
        async with httpx2.AsyncClient(headers=dict(root.headers)) as http:
            settings = deployment.environment | {"TRUNKLINE_URL": server.url, "TRUNKLINE_TOKEN": root.token}
            way = StdioServerParameters(command=TRUNKLINE, args=["mcp"], env=settings, cwd=deployment.folder)
            if transport == "http":
                way = streamable_http_client(f"{server.url}/mcp/v1", http_client=http)
            async with Client(way, mode=mode) as client:
                assert client.protocol_version == revision
                assert "query_database" in [tool.name for tool in (await client.list_tools()).tools]
                assert (
                    (await client.call_tool("query_database", {"query": "SELECT 'é', 6 * 7"}))
                    .content[0]
                    .text.endswith("é\t42")
                )
                assert (await client.call_tool("query_database", {"query": "SELECT nope"})).is_error
                assert (await client.call_tool("nö such", {})).is_error
                (resource, *_) = (await client.list_resources()).resources
                assert (await client.read_resource(resource.uri)).contents[0].text
                assert (await client.list_resource_templates()).resource_templates == []
                assert len((await client.list_prompts()).prompts) >= 4
                assert (await client.get_prompt("explore-database")).messages[0].role == "user"

                query = sleep()
                running = asyncio.create_task(client.call_tool("query_database", {"query": query}))
                await asyncio.to_thread(eventually, lambda: postgres.running(query))
                running.cancel()
                await asyncio.to_thread(eventually, lambda: not postgres.running(query), 5)

    asyncio.run(session())


@pytest.mark.parametrize(
    ("asked", "agreed"),
    [("2024-11-05",) * 2, ("2025-03-26",) * 2, ("2025-06-18",) * 2, (NEW, "2025-11-25"), ("2040-01-01", "2025-11-25")],
)
def test_the_handshake_agrees_on_a_revision(root, asked, agreed):
    assert root.rpc("initialize", {"protocolVersion": asked})["result"]["protocolVersion"] == agreed


def test_a_notification_gets_202_and_a_ping_its_own_id(root):
    notified = root.post("/mcp", json={"jsonrpc": "2.0", "method": "notifications/initialized"})
    assert (notified.status_code, notified.content) == (202, b"")
    for request_id in (0, "a", None):
        reply = root.post("/mcp", json=rpc("ping", id=request_id)).json()
        assert reply == {"jsonrpc": "2.0", "id": request_id, "result": {}}


def test_a_batchs_reply_is_bounded(root):
    replies = root.post("/mcp", json=[call("SELECT repeat('x', 3900000)")] * 5).json()
    assert ["result" in reply for reply in replies] == [True] * 3 + [False] * 2


def test_a_batch(root):
    replies = root.post("/mcp", json=[rpc("ping", id=1), cancel(9), rpc("nope", id=2), {"id": 3}]).json()
    assert [(reply["id"], "result" in reply) for reply in replies] == [(1, True), (2, False), (3, False)]
    assert root.post("/mcp", json=[cancel(9)]).status_code == 202


@pytest.mark.parametrize(
    ("body", "code"),
    [
        (b"{", -32700),
        (b'{"jsonrpc": "2.0", "id": 1, "method": "\xff"}', -32700),
        (b'{"jsonrpc": "1.0", "id": 1, "method": "ping"}', -32600),
        (b"[]", -32600),
        (json.dumps([rpc("ping")] * 51), -32600),
        (json.dumps(rpc("nope")), -32601),
        (json.dumps(rpc("tools/call")), -32602),
        (json.dumps(rpc("tools/call", {"name": "query_database", "arguments": []})), -32602),
        (json.dumps(rpc("prompts/get", {"name": "absent"})), -32602),
        (json.dumps(rpc("resources/read", {"uri": "pg://absent"})), -32002),
    ],
)
def test_json_rpc_errors(root, body, code):
    response = root.post("/mcp/v1", content=body)
    assert (response.status_code, response.json()["error"]["code"]) == (200, code)


def stateless(api, method, params=None, meta=None, **headers):
    meta = {REVISION: NEW, CAPABILITIES: {}} if meta is None else meta
    headers = {"mcp-protocol-version": NEW, "mcp-method": method} | {k.replace("_", "-"): v for k, v in headers.items()}
    return api.post("/mcp/v1", json=rpc(method, {"_meta": meta, **(params or {})}), headers=headers)


@pytest.mark.parametrize("method", ["server/discover", "tools/list", "resources/list", "prompts/list"])
def test_a_stateless_result_is_never_publicly_cacheable(root, method):
    result = stateless(root, method).json()["result"]
    assert (result["resultType"], result["cacheScope"], result["ttlMs"]) == ("complete", "private", 0)
    assert result["_meta"]["io.modelcontextprotocol/serverInfo"]["name"] == "trunkline"


@pytest.mark.parametrize(
    ("method", "options", "status", "code"),
    [
        ("tools/list", {"meta": {REVISION: NEW}}, 400, -32602),
        ("tools/list", {"meta": {}}, 400, -32602),
        ("tools/list", {"mcp_method": "tools/call"}, 400, -32020),
        ("tools/list", {"mcp_protocol_version": "2025-11-25"}, 400, -32020),
        ("tools/call", {"params": {"name": "query_database"}}, 400, -32020),
        ("tools/call", {"params": {"name": "query_database"}, "mcp_name": "=?base64?!?="}, 400, -32020),
        (
            "tools/list",
            {"meta": {REVISION: "2040-01-01", CAPABILITIES: {}}, "mcp_protocol_version": "2040-01-01"},
            400,
            -32022,
        ),
        ("initialize", {}, 404, -32601),
        ("resources/read", {"params": {"uri": "pg://absent"}, "mcp_name": "pg://absent"}, 200, -32602),
    ],
)
def test_stateless_errors(root, method, options, status, code):
    response = stateless(root, method, **options)
    assert (response.status_code, response.json()["error"]["code"]) == (status, code)


def test_only_the_client_that_sent_a_request_can_cancel_it(either_server, root, new_user, postgres):
    api, query = root.at(either_server), sleep()
    mine, other = ({"Mcp-Session-Id": api.post("/mcp", json=rpc("initialize")).headers["Mcp-Session-Id"]} for _ in "12")
    with ThreadPoolExecutor() as executor:
        reply = executor.submit(api.post, "/mcp", json=call(query), headers=mine)
        eventually(lambda: postgres.running(query))
        new_user().at(either_server).post("/mcp", json=cancel(1), headers=mine)
        api.post("/mcp", json=cancel(1), headers=other)
        with pytest.raises(TimeoutError):
            reply.result(0.3)
        assert api.post("/mcp", json=cancel(1), headers=mine).status_code == 202
        assert reply.result().json()["error"]["code"] == -32800
    eventually(lambda: not postgres.running(query), 5)


@pytest.mark.parametrize(
    ("origin", "status"),
    [
        ("http://localhost:5173", 200),
        ("http://[::1]", 200),
        ("http://localhost.example", 403),
        ("null", 403),
        ("http://[", 403),
    ],
)
def test_a_foreign_origin_is_refused(root, origin, status):
    assert root.post("/mcp/v1", json=rpc("ping"), headers={"Origin": origin}).status_code == status


def test_get_is_405_even_for_an_event_stream_client(root):
    response = root.get("/mcp/v1", headers={"Accept": "text/event-stream"})
    assert (response.status_code, response.headers["Allow"]) == (405, "POST")


def listed(api):
    return {tool["name"]: tool for tool in api.rpc("tools/list")["result"]["tools"]}


def test_a_tool_is_listed_only_where_it_can_work(new_user, root):
    with_no_database = {"generate_embedding", "list_database_connections", "read_resource", "search_knowledgebase"}
    assert listed(new_user()).keys() == with_no_database
    for_dbas = listed(new_user(admin=True)).keys() - listed(root).keys()
    of_the_demo = {"run_verified_query", "search_accounts"}
    assert for_dbas == {"check_health", "top_queries", "suggest_indexes", *of_the_demo}
    assert "tools.check_health.use" in root.tool("check_health")["error"]


def test_annotations_tell_whether_a_call_can_write(root, connect, postgres):
    assert all(tool["annotations"]["readOnlyHint"] for tool in listed(root).values())
    annotations = listed(connect(postgres.url(), allow_writes=True))["query_database"]["annotations"]
    assert (annotations["readOnlyHint"], annotations["destructiveHint"]) == (False, True)


def test_tool_schemas_are_small_and_plain_enough_for_every_provider(new_user):
    tools = listed(new_user(admin=True))
    built_in = {name: tool for name, tool in tools.items() if name != "search_accounts"}  # which the demo publishes
    assert len(json.dumps(built_in)) < 8_000
    for schema in (tool["inputSchema"] for tool in tools.values()):
        jsonschema.Draft202012Validator.check_schema(schema)
        assert schema["type"] == "object"
        for argument in schema["properties"].values():
            assert isinstance(argument["type"], str)
            assert argument["type"] != "array" or argument["items"]["type"] == "string"


def bridged(deployment, lines, **settings):
    done = deployment.run("mcp", stdin="".join(f"{line}\n" for line in lines), **settings)
    assert done.returncode == 0, done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]


def test_the_bridge_answers_everything_it_was_sent(deployment, server, root):
    lines = [json.dumps(call("SELECT pg_sleep(1)")), "", "{", json.dumps(cancel(5)), json.dumps([rpc("ping", id=2)])]
    unreadable, batch, slow = bridged(deployment, lines, TRUNKLINE_URL=server.url, TRUNKLINE_TOKEN=root.token)
    assert (unreadable["error"]["code"], batch[0]["id"], slow["id"]) == (-32700, 2, 1)


def test_the_bridge_says_what_is_wrong(deployment, server):
    ping = [json.dumps(rpc("ping"))]
    (reply,) = bridged(deployment, ping, TRUNKLINE_URL=server.url, TRUNKLINE_TOKEN="tl_wrong")
    assert "unknown or has been revoked" in reply["error"]["message"]
    (reply,) = bridged(deployment, ping, TRUNKLINE_URL=f"http://127.0.0.1:{free_port()}", TRUNKLINE_TOKEN="tl_wrong")
    assert "Is `trunkline serve` running?" in reply["error"]["message"]
    assert "TRUNKLINE_TOKEN" in deployment.run("mcp").stderr
