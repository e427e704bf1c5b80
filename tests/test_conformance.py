"""MCP's official conformance suite: the scenarios that need no tool made for them."""

import json
import subprocess

import pytest

from mcpgateway.models import Prompt, Resource
from tests.support.processes import eventually, program
from tests.support.relay import relay

BOTH = """
    tools-list resources-list resources-read-text prompts-list prompts-get-simple prompts-get-with-args
    completion-complete server-sse-multiple-streams dns-rebinding-protection
"""
SCENARIOS = {
    "2025-11-25": f"{BOTH} server-initialize server-session-lifecycle ping logging-set-level",
    "2026-07-28": f"{BOTH} server-stateless caching http-header-validation sep-2164-resource-not-found",
}
# Two checks of server-stateless call a tool that has to demand a capability of the client.
NEED_A_TOOL = {"sep-2575-server-rejects-undeclared-capability", "sep-2575-missing-capability-http-400"}


@pytest.fixture(scope="module")
def url(server, root):
    Resource.objects.create(uri="test://static-text", name="text", content="Some text.")
    Prompt.objects.create(name="test_simple_prompt", description="Simple.", text="Hello.")
    Prompt.objects.create(name="test_prompt_with_arguments", description="Takes two.", text="{{arg1}} {{arg2}}")
    eventually(lambda: "result" in root.rpc("prompts/get", {"name": "test_prompt_with_arguments"}))
    # The suite has no way to send a token.
    line, token = b" HTTP/1.1\r\n", f"Authorization: Bearer {root.token}\r\n".encode()
    with relay(server.port, up=lambda data: data.replace(line, line + token)) as port:
        yield f"http://127.0.0.1:{port}/mcp"


@pytest.mark.parametrize(("revision", "name"), [(r, name) for r, names in SCENARIOS.items() for name in names.split()])
def test_scenario(url, tmp_path, revision, name):
    options = ["--url", url, "--scenario", name, "--spec-version", revision, "--output-dir", tmp_path]
    done = subprocess.run([program("conformance"), "server", *options], capture_output=True, text=True)
    checks = [check for report in tmp_path.glob("*/checks.json") for check in json.loads(report.read_text())]
    assert any(check["status"] == "SUCCESS" for check in checks), done.stdout + done.stderr
    assert [check for check in checks if check["status"] == "FAILURE" and check["id"] not in NEED_A_TOOL] == []
