"""The routes that the web app brought, as any client can call them."""

import httpx
import pytest

from accounts.models import AuditEvent
from databases import registration
from databases.models import Database
from tests.support.api import PASSPHRASE
from tests.support.processes import eventually


def signed_in(server, name, password=PASSPHRASE):
    client = httpx.Client(base_url=server.url)
    client.event_hooks["request"] = [
        lambda sent: sent.headers.update({"X-CSRFToken": client.cookies.get("csrftoken", "")})
    ]
    assert client.get("/api/auth/session").json() == {"user": None}
    return client, client.post("/api/auth/session", json={"username": name, "password": password})


def test_sessions(either_server, new_user):
    name = new_user(password=PASSPHRASE).user.username
    assert (
        httpx.post(f"{either_server.url}/api/auth/session", json={"username": name, "password": PASSPHRASE}).status_code
        == 403
    )
    (one, reply), (other, _) = signed_in(either_server, name), signed_in(either_server, name)
    assert reply.json() == {"user": {"name": name, "isStaff": False, "isAdmin": False, "hasPassword": True}}
    assert one.post("/api/auth/password", json={"newPassword": "another phrase"}).status_code == 400
    assert one.post("/api/auth/password", json={"oldPassword": PASSPHRASE, "newPassword": "another phrase"}).is_success
    assert [client.get("/api/v1/chats").status_code for client in (one, other)] == [200, 401]
    kept = {"sessionid": one.cookies["sessionid"]}
    one.delete("/api/auth/session")
    assert httpx.get(f"{either_server.url}/api/v1/chats", cookies=kept).status_code == 401


def test_guessing_locks_a_name_out(daphne, new_user):
    name = new_user(password=PASSPHRASE).user.username
    replies = [signed_in(daphne, name, password)[1] for password in [*["wrong\0"] * 10, PASSPHRASE]]
    assert [reply.status_code for reply in replies] == [401] * 9 + [429] * 2
    assert "Try again in 15 minutes" in replies[-1].json()["error"]


def test_a_token_makes_no_credentials_and_revokes_only_its_users(new_user):
    api, other = new_user(), new_user()
    assert api.post("/api/v1/me/tokens", json={}).status_code == 403
    assert api.post("/api/auth/password", json={"newPassword": "a good long phrase"}).status_code == 403
    (token,) = api.get("/api/v1/me/tokens").json()
    assert api.token.startswith(token["hint"]) and api.token not in str(token)
    assert [client.delete(f"/api/v1/me/tokens/{token['id']}").status_code for client in (other, api)] == [404, 200]
    assert other.delete(f"/api/v1/me/tokens/{10**30}").status_code == 404


@pytest.mark.parametrize("route", ["query", "exports"])
def test_the_editor_only_reads_and_is_audited(connect, postgres, own_shop, new_user, route):
    api = connect(postgres.url(own_shop), allow_writes=True)
    api.query("CREATE TABLE kept AS SELECT 1 AS n")
    assert api.post(f"/api/v1/{route}", json={"query": "DELETE FROM kept"}).status_code == 403
    assert api.post(f"/api/v1/{route}", json={"query": "TABLE kept"}).is_success
    assert api.rows("TABLE kept") == [["1"]]
    asked = {"query": "TABLE kept", "database": api.database.name}
    assert new_user().post(f"/api/v1/{route}", json=asked).status_code == 403
    rows = AuditEvent.objects.filter(database=api.database.name, door="editor", username=api.user.username)
    eventually(lambda: sorted(rows.values_list("outcome", flat=True)) == ["ok", "refused"])


def test_schema_and_starters(new_user, clerk):
    admin = new_user(admin=True)
    assert admin.get("/api/v1/databases/demo/starters").json()["questions"] == [
        "Which five accounts have the highest gross revenue?",
        "What was the gross revenue in each year?",
        "What is the gross revenue for each region?",
        "How many statement lines are there?",
    ]
    assert len(admin.get("/api/v1/databases/demo/schema").json()["tables"]) == 7
    assert {clerk.get(f"/api/v1/databases/demo/{what}").status_code for what in ("schema", "starters")} == {403}


def test_only_admins_set_up(new_user, postgres):
    member = new_user()
    for step in ("database", "demo", "model"):
        assert member.post(f"/api/v1/setup/{step}", json={}).status_code == 403
    shared = {"name": "for_all", "url": postgres.url("shop", "clerk"), "forEveryone": True}
    assert new_user(admin=True).post("/api/v1/setup/database", json=shared).is_success
    try:
        assert member.rows("SELECT 1") == [["1"]]
    finally:
        registration.delete(Database.objects.get(name="for_all"))
    eventually(lambda: not member.get("/api/databases").json()["databases"])


def test_what_is_anothers_is_not_found(new_user, vendors):
    api, other = new_user(), new_user()
    vendors.script("Read.")
    api.ask("Read it.", chat := api.new_chat(), attachments=[{"url": "data:,secret"}])
    again = {"query": "And?", "attachmentIds": [api.messages(chat)["data"][0]["attachments"][0]["id"]]}
    assert other.post(f"/api/v1/chats/{other.new_chat()}/stream", json=again).status_code == 404
    (document,) = api.upload({"a.txt": "Words."})
    pages = [
        client.get(f"/api/v1/documents/{document['id']}/pages/{page}")
        for client, page in [(api, 1), (api, 2), (other, 1)]
    ]
    assert [page.status_code for page in pages] == [200, 404, 404]
    api.delete(f"/api/v1/chats/{chat}")
    assert [client.post("/api/v1/chats/restore", json={"ids": [chat]}).json()["ids"] for client in (other, api)] == [
        [],
        [chat],
    ]
    assert other.get("/api/v1/me/usage").json()["days"] == []
