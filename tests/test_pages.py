"""The public routes."""

import socket

import httpx
import pytest
from openapi_spec_validator import validate


def test_health(server, settings):
    health = {"status": "ok", "server": "trunkline", "service": "trunkline", "version": settings.VERSION}
    assert httpx.get(f"{server.url}/health").json() == health
    assert httpx.get(f"{server.url}/health/ready").json() == {"status": "ready"}


@pytest.mark.parametrize(
    ("method", "path", "status"),
    [("GET", "/api/absent", 404), ("POST", "/api/v1/chats/7/stream", 404), ("PUT", "/api/v1/chats", 405)],
)
def test_errors_are_json(root, method, path, status):
    response = root.request(method, path, headers={"Accept": "text/html"})
    assert (response.status_code, list(response.json())) == (status, ["error"])


def test_the_openapi_document_covers_both_lanes(server):
    document = httpx.get(f"{server.url}/api/openapi.json", headers={"Accept": "application/json"}).json()
    validate(document)
    assert not [name for name in document["components"]["schemas"] if "__" in name]  # two types of one name
    routes = {"/health", "/mcp/v1", "/api/v1/tools/execute", "/api/v1/chats", "/api/v1/chats/{chat_id}/stream"}
    assert routes <= document["paths"].keys()
    assert document["components"]["schemas"]["Question"]["required"] == ["query"]
    assert document["paths"]["/api/v1/chats"]["post"]["security"] == [{"bearer": []}]


def test_an_idle_connection_is_closed_and_pipelined_requests_are_answered(server):
    with socket.create_connection(("127.0.0.1", server.port), timeout=20) as connection:
        connection.sendall(b"POST /mcp HTTP/1.1\r\nHost: localhost\r\n\r\n" * 2)
        assert connection.makefile("rb").read().count(b"401 Unauthorized") == 2
