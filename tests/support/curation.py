"""Users who write notes and verify queries."""

from contextlib import contextmanager

from accounts import permissions
from databases.targets import curate_permission
from tests.support.processes import eventually


@contextmanager
def curating(api):
    """Lets a user curate their database. Their queries go afterwards, since every admin would be offered them."""
    api.user.user_permissions.add(permissions.named(curate_permission(api.database.name)).get())
    api.notes, api.queries = (f"/api/v1/databases/{api.database.name}/{path}" for path in ("notes", "verified-queries"))
    eventually(lambda: api.get(api.queries).json()["mayCurate"])
    try:
        yield api
    finally:
        api.database.verified_queries.all().delete()
        eventually(lambda: "run_verified_query" not in tools(api))


def tools(api):
    return {tool["name"]: tool for tool in api.rpc("tools/list")["result"]["tools"]}


def parameter(name, type, example):
    return {"name": name, "type": type, "example": example}


def verify(api, question, sql, *parameters, **fields):
    """Returns once the server has the query."""
    reply = api.post(api.queries, json={"question": question, "sql": sql, "parameters": parameters, **fields})
    assert reply.status_code == 200, reply.text
    eventually(lambda: f"Verified query {reply.json()['id']}:" in api.text("get_schema_info", search=question))
    return reply.json()
