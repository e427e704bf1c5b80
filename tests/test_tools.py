"""The registry, through each of its doors."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.contrib.auth.models import Permission

from accounts.models import AuditEvent
from core.conninfo import connect_own
from tests.support.api import rpc
from tests.support.processes import eventually
from tests.support.vendors import Say


@pytest.fixture(params=["mcp", "rest", "chat"])
def door(request, vendors):
    """Calls a tool, and returns its error or None."""

    def through(api, tool, **arguments):
        if request.param == "rest":
            return api.tool(tool, **arguments)["error"]
        if request.param == "mcp":
            result = api.mcp(tool, **arguments)
            return result["content"][0]["text"] if result.get("isError") else None
        vendors.script(Say(calls=[(tool, arguments)]), "Done.")
        return api.ask("Go on.").steps[0]["result"].get("error")

    through.name = request.param
    return through


def audited(api, count, **match):
    rows = AuditEvent.objects.filter(username=api.user.username, **match).order_by("pk")
    eventually(lambda: rows.count() >= count)
    return list(rows)


def test_every_call_is_audited_without_its_values(door, connect, postgres):
    api = connect(postgres.url("shop"))
    assert door(api, "query_database", query="SELECT label FROM product LIMIT 3") is None
    assert "rejected" in door(api, "query_database", query="DELETE FROM product")
    assert '"p1"' in door(api, "query_database", query="SELECT label::int FROM product")
    assert door(api, "no_such_tool") == "Unknown tool: no_such_tool"
    eventually(lambda: audited(api, 1, action="no_such_tool"))
    rows = audited(api, 4, door=door.name)[-4:]
    assert [(row.action, row.outcome, row.rows, row.sqlstate) for row in rows] == [
        ("query_database", "ok", 3, ""),
        ("query_database", "refused", None, ""),
        ("query_database", "error", None, "22P02"),
        ("no_such_tool", "error", None, ""),
    ]
    assert (rows[1].database, json.loads(rows[1].arguments)) == (api.database.name, {"query": "DELETE FROM product"})
    assert "p1" not in repr([vars(row) for row in rows])


def test_a_call_that_is_hung_up_on_is_audited(connect, postgres):
    api, query = connect(postgres.url()), "SELECT pg_sleep(60) AS audited"
    with api.pending("/mcp/v1", rpc("tools/call", {"name": "query_database", "arguments": {"query": query}})):
        eventually(lambda: postgres.running(query))
    assert query in audited(api, 1, outcome="cancelled")[0].arguments


def test_odd_text_cannot_jam_the_audit_trail(new_user):
    api = new_user()
    api.tool("a\0b", database="c\0d")
    api.tool("query_database", query="e\0f", database="c\0d")
    assert [(row.action, row.database) for row in audited(api, 2)] == [("a\ufffdb", ""), ("query_database", "c\ufffdd")]


def test_padding_cannot_push_a_statement_out_of_its_audit_row(root):
    assert (
        "longer than the limit" in root.tool("query_database", **{"x" * 1_000_000: None, "query": "SELECT 1"})["error"]
    )


def test_calls_are_refused_while_the_audit_trail_is_full(deployment, root):
    with deployment.serve() as server, connect_own() as own, ThreadPoolExecutor(4) as executor:
        api = root.at(server)

        def call(_):
            return api.post("/api/v1/tools/execute", json={"name": "filler", "input": {"x": "x" * 600_000}})

        with own.transaction():
            own.execute("LOCK accounts_auditevent")
            statuses = [response.status_code for response in executor.map(call, range(100))]
            assert "audit trail" in call(0).json()["error"]
        assert set(statuses) == {200, 503}
        assert len(audited(api, statuses.count(200), action="filler")) == statuses.count(200)
        eventually(lambda: call(0).is_success)


def test_a_database_needs_a_grant(door, root, clerk):
    denied = door(clerk, "query_database", query="SELECT 1", database=root.database.name)
    unknown = door(clerk, "get_schema_info", database="absent")
    assert denied == f"Access denied to database '{root.database.name}'. You can use: {clerk.database.name}."
    assert unknown == denied.replace(f"'{root.database.name}'", "'absent'")


def test_a_new_user_has_no_database(door, new_user, root):
    assert "no database yet" in door(new_user(), "query_database", query="SELECT 1")


def test_a_tool_needs_its_permission(door, connect, postgres):
    api = connect(postgres.url())
    api.user.groups.clear()
    api.user.user_permissions.add(
        *Permission.objects.filter(codename__in=["create", "sonnet.use", "get_schema_info.use"])
    )
    eventually(lambda: [tool["name"] for tool in api.rpc("tools/list")["result"]["tools"]] == ["get_schema_info"])
    assert "tools.query_database.use" in door(api, "query_database", query="SELECT 1")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({}, "missing required field `query`"),
        ({"query": 5}, "`$.query`"),
        ({"query": "SELECT 1", "limt": 5}, "unknown field `limt`"),
        ({"query": "SELECT 1", "offset": -1}, "`$.offset`"),
        ({"query": " -- nothing"}, "Query is empty"),
    ],
)
def test_bad_arguments_name_the_cause(door, root, arguments, cause):
    assert cause in door(root, "query_database", **arguments)


@pytest.mark.parametrize("body", ["{}", '{"name": ""}', '{"name": 5}', '{"name": "x", "input": []}', "[", "[" * 99999])
def test_execute_refuses_a_bad_body(root, body):
    response = root.post("/api/v1/tools/execute", content=body)
    assert response.status_code == 400
    assert "request body" in response.json()["error"]
