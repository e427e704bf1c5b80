"""The public routes, and the pages in a real browser."""

import re
import socket

import httpx
import pytest
from openapi_spec_validator import validate
from playwright.sync_api import expect

from tests.support.vendors import sql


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


def test_the_debug_page_shows_events_timing_the_prompt_and_usage(page, vendors):
    markup = "<img src=/nowhere onerror=alert(1)>"
    vendors.script(sql(f"SELECT count(*), '{markup}' FROM stores"), f"Eight. {markup}")
    page.get_by_label("Database").select_option("demo")
    page.get_by_label("Question").fill("How many stores?")
    page.get_by_role("button", name="Ask").click()
    expect(page.locator(".answer")).to_have_text(f"Eight. {markup}")
    expect(page.locator("#conversation pre")).to_contain_text(f"8 | {markup}")
    expect(page.locator("#usage")).to_contain_text("220 tokens in, 14 out")
    expect(page.locator("#events summary").last).to_have_text(re.compile(r"\d+ ms +done "))
    page.get_by_text("debug_prompt").first.click()
    expect(page.locator("#events details[open] pre").first).to_contain_text("TABLE statement_lines")
    assert page.locator("img").count() == 0

    page.get_by_label("Question").fill("And then?")
    page.keyboard.press("Enter")
    expect(page.locator(".error")).to_contain_text("the script has run out")


def test_the_api_browser_and_the_admin_load_from_this_server(page):
    page.goto("/api/docs")
    expect(page.get_by_text("Run one tool").or_(page.locator('[data-path="/api/v1/tools/execute"]'))).to_be_visible()
    page.goto("/admin/")
    expect(page.get_by_role("link", name="Audit events").last).to_be_visible()


def test_an_idle_connection_is_closed_and_pipelined_requests_are_answered(server):
    with socket.create_connection(("127.0.0.1", server.port), timeout=20) as connection:
        connection.sendall(b"POST /mcp HTTP/1.1\r\nHost: localhost\r\n\r\n" * 2)
        assert connection.makefile("rb").read().count(b"401 Unauthorized") == 2
