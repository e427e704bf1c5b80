import asyncio

import httpx2
import jsonschema
import pytest
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

from tests.support.api import rpc


def test_the_official_client(root):
    async def session():
        async with httpx2.AsyncClient(headers=dict(root.headers)) as http:
            transport = streamable_http_client(str(root.base_url.join("/mcp/v1")), http_client=http)
            async with Client(transport, mode="legacy") as client:
                return await client.list_tools(), await client.call_tool("query_database", {"query": "SELECT 6 * 7"})

    listed, result = asyncio.run(session())
    assert {"query_database", "get_schema_info"} <= {tool.name for tool in listed.tools}
    assert result.content[0].text.endswith("\n42")


@pytest.mark.parametrize(
    ("asked", "agreed"), [("2024-11-05", "2024-11-05"), ("2025-03-26", "2025-03-26"), ("2040-01-01", "2025-11-25")]
)
def test_the_handshake_agrees_on_a_revision(root, asked, agreed):
    assert root.rpc("initialize", {"protocolVersion": asked})["result"]["protocolVersion"] == agreed


def test_a_notification_gets_202_and_a_ping_its_own_id(root):
    notified = root.post("/mcp", json={"jsonrpc": "2.0", "method": "notifications/initialized"})
    assert (notified.status_code, notified.content) == (202, b"")
    for request_id in (0, "a", None):
        assert root.post("/mcp", json=rpc("ping", id=request_id)).json() == {
            "jsonrpc": "2.0",
            "id": request_id,
            "result": {},
        }


@pytest.mark.parametrize(
    ("body", "code"),
    [
        (b"{", -32700),
        (b'{"jsonrpc": "2.0", "id": 1, "method": "\xff"}', -32700),
        (b'{"jsonrpc": "1.0", "id": 1, "method": "ping"}', -32600),
        (b'{"jsonrpc": "2.0", "id": 1, "method": "nope"}', -32601),
        (b'{"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {}}', -32602),
    ],
)
def test_json_rpc_errors(root, body, code):
    assert root.post("/mcp/v1", content=body).json()["error"]["code"] == code


def test_get_is_405_even_for_an_event_stream_client(root):
    response = root.get("/mcp/v1", headers={"Accept": "text/event-stream"})
    assert (response.status_code, response.headers["Allow"]) == (405, "POST")


def test_tool_schemas_are_plain_enough_for_every_provider(new_user):
    for tool in new_user(admin=True).rpc("tools/list")["result"]["tools"]:
        schema = tool["inputSchema"]
        jsonschema.Draft202012Validator.check_schema(schema)
        assert schema["type"] == "object"
        for argument in schema["properties"].values():
            assert isinstance(argument["type"], str)
            assert argument["type"] != "array" or argument["items"]
