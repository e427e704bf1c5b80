"""Conversations as resources, under /api/v1 and /api/conversations."""

import base64
import json
import uuid

import jsonschema
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from tests.support.vendors import sql

CHATS, SAVED = "/api/v1/chats", "/api/conversations"
_moment = "2020-01-01T00:00:00+23:00"
FAR_EAST = base64.urlsafe_b64encode(json.dumps({"at": _moment, "id": "0" * 32, "began": _moment}).encode()).decode()


def listed(api, **query):
    return api.get(CHATS, params=query).raise_for_status().json()


def ids(page):
    return [chat["id"] for chat in page["data"]]


def saved(*texts, **fields):
    messages = [{"role": ["user", "assistant"][at % 2], "content": text} for at, text in enumerate(texts)]
    return {"provider": "anthropic", "model": "m", "connection": "", "messages": messages, **fields}


def test_models_and_permissions(new_user):
    api = new_user()
    models = api.get("/api/v1/models").json()
    default = {"id": "claude-sonnet-4-6", "name": "Claude Sonnet 4.6", "vendor": "Anthropic", "provider": "anthropic"}
    assert [model for model in models if model["isDefault"]] == [default | {"maxTokens": 200_000, "isDefault": True}]
    assert not any("embed" in model["id"] for model in models)
    mine = api.get("/api/v1/me/permissions").json()
    assert ({"chat.create", "models.sonnet.use"} < set(mine["permissions"]), mine["isSuperAdmin"]) == (True, False)
    assert new_user(admin=True).get("/api/v1/me/permissions").json()["isSuperAdmin"]
    (bare := new_user()).user.groups.clear()
    assert (bare.get("/api/v1/models").json(), bare.get("/api/v1/me/permissions").json()["permissions"]) == ([], [])


def test_rename_star_delete_and_restore(new_user):
    api, other = new_user(), new_user()
    first, second, third, foreign = api.new_chat(title="One"), api.new_chat(), api.new_chat(), other.new_chat()
    changed = api.patch(f"{CHATS}/{first}", json={"starred": True}).json()
    assert (changed["title"], changed["starred"]) == ("One", True)
    assert api.patch(f"{CHATS}/{first}", json={"title": "Uno"}).json() == api.get(f"{CHATS}/{first}").json()
    assert [ids(listed(api, **query)) for query in ({}, {"starred": "true"}, {"starred": "false"})] == [
        [first, third, second],
        [first],
        [third, second],
    ]
    assert api.delete(f"{CHATS}/{first}").json() == {"status": "ok"}
    assert api.request("DELETE", CHATS, json={"ids": [first, second, second, foreign]}).json() == {
        "status": "ok",
        "deleted": 1,
    }
    assert (ids(listed(api)), ids(listed(other))) == ([third], [foreign])
    assert (api.get(f"{CHATS}/deleted").json(), other.get(f"{CHATS}/deleted").json()) == (
        {"ids": [first, second]},
        {"ids": []},
    )
    assert api.post(f"{CHATS}/{first}/restore").json()["title"] == "Uno"
    assert (ids(listed(api)), api.get(f"{CHATS}/deleted").json()["ids"]) == ([first, third], [second])


def test_foreign_deleted_and_absent_chats_are_all_a_404(root, new_user, vendors):
    vendors.script("Secret.", "Gone.")
    attached = [{"url": "data:text/plain,secret"}]
    chat, deleted, other = root.new_chat(), root.new_chat(), new_user()
    message = root.ask("Go", chat, attachments=attached).last("done")["messageId"]
    file = root.messages(chat)["data"][0]["attachments"][0]["id"]
    root.delete(f"{CHATS}/{deleted}")
    routes = [
        *[(method, f"{CHATS}/ID", {"title": "x"}) for method in ("GET", "PATCH", "DELETE")],
        *[(method, f"{SAVED}/ID", saved("x", title="x")) for method in ("GET", "PUT", "PATCH", "DELETE")],
        *[("GET", f"{CHATS}/ID/{tail}", None) for tail in ("messages", "stream", "export", f"attachments/{file}/url")],
        *[
            ("POST", f"{CHATS}/ID/{tail}", {"query": "x", "messageId": message})
            for tail in ("stream", "stop", "branch")
        ],
        ("POST", f"{CHATS}/ID/stream", {"query": "x", "attachments": attached}),
        *[(method, f"{CHATS}/ID/messages/{message}/feedback", {"rating": True}) for method in ("POST", "DELETE")],
    ]
    for api, chat_id in [(other, chat), (root, deleted), (root, uuid.uuid4())]:
        for method, path, body in routes:
            response = api.request(method, path.replace("ID", str(chat_id)), json=body)
            assert (response.status_code, response.json()) == (404, {"error": "Conversation not found."}), (
                method,
                path,
            )
    own = other.new_chat()
    assert other.post(f"{CHATS}/{deleted}/restore").status_code == 404
    assert other.get(f"{CHATS}/{own}/attachments/{file}/url").status_code == 404
    assert other.post(f"{CHATS}/{own}/messages/{message}/feedback", json={"rating": True}).status_code == 404
    assert other.post(f"{CHATS}/{own}/branch", json={"messageId": message}).status_code == 404
    other.headers.pop("Authorization")
    assert {
        other.request(method, path.replace("ID", chat), json=body).status_code for method, path, body in routes
    } == {401}


@settings(max_examples=15)
@given(st.integers(1, 4), st.lists(st.lists(st.integers(-1, 7), max_size=3), min_size=8, max_size=8))
def test_paging_shows_each_chat_once_while_chats_are_added_and_updated(new_user, limit, meanwhile):
    api = new_user()
    chats = [api.new_chat() for _ in range(8)][::-1]
    pages = [listed(api, limit=limit)]
    while pages[-1]["pageInfo"]["hasNextPage"]:
        for at in meanwhile[len(pages)]:
            api.new_chat() if at < 0 else api.patch(f"{CHATS}/{chats[at]}", json={"starred": True})
        pages.append(listed(api, limit=limit, after=pages[-1]["pageInfo"]["endCursor"]))
    assert [one for page in pages for one in ids(page)] == chats
    assert [page["pageInfo"]["hasPreviousPage"] for page in pages] == [False] + [True] * (len(pages) - 1)


def test_paging_backwards(new_user):
    api = new_user()
    chats = [api.new_chat() for _ in range(5)][::-1]
    last = listed(api, after=listed(api, limit=3)["pageInfo"]["endCursor"])
    middle = listed(api, limit=2, before=last["pageInfo"]["startCursor"])
    added = api.new_chat()
    top = listed(api, limit=2, before=middle["pageInfo"]["startCursor"])
    assert [ids(top), ids(middle), ids(last)] == [[added, chats[0]], chats[1:3], chats[3:]]
    assert [page["pageInfo"]["hasPreviousPage"] for page in (top, middle)] == [False, True]
    assert ids(listed(api, limit=2, after=top["pageInfo"]["endCursor"])) == chats[1:3]


@pytest.mark.parametrize(
    "query",
    [{"after": "nonsense"}, {"before": "eyJkZXB0aCI6MX0"}, {"after": FAR_EAST}, {"limit": 0}, {"starred": "maybe"}],
)
def test_bad_list_queries(root, query):
    assert root.get(CHATS, params=query).status_code == 400


def test_search(new_user, vendors):
    api = new_user()
    vendors.script("Genève paid the most invoices.", "東京の予算です。", title="Top cities")
    asked, japanese, titled = api.new_chat(), api.new_chat(title="-"), api.new_chat(title="Straße budget")
    api.ask("Who paid, by city_name?", asked)
    api.ask("?", japanese)
    imported = api.post(SAVED, json=saved("Hello", "One invoice is overdue.")).json()["id"]
    new_user().new_chat(title="budget")
    for query, found in [
        ("GENEVE", [asked]),
        ("cities name", [asked]),
        ("invoices", [imported, asked]),
        ("overd", [imported]),
        ("予算", [japanese]),
        ("strasse budget", [titled]),
        ("budget invoice", []),
        ("') | !:* \\ \0", []),
    ]:
        assert ids(listed(api, q=query)) == found, query
    api.patch(f"{CHATS}/{asked}", json={"title": "Payers"})
    api.delete(f"{CHATS}/{imported}")
    assert [ids(listed(api, q=query)) for query in ("cities", "payers invoice", "overdue")] == [[], [asked], []]


def test_a_chat_with_more_words_than_the_index_holds(root, vendors):
    chat = root.post(SAVED, json=saved("First", " ".join(f"{number:x>30}"[::-1] for number in range(60_000)))).json()[
        "id"
    ]
    vendors.script("Fine.", "Fine.")
    assert root.ask("Go", chat).names[-1] == "done"
    assert chat in ids(listed(root, q="first"))


def test_switching_branches(root, vendors):
    chat = root.new_chat()
    vendors.script("a0", "a1", "b0")
    first, second = root.ask("q0", chat).last("done"), root.ask("q1", chat).last("done")
    edited = root.ask("q0, edited", chat, parentId=None).last("done")
    assert root.messages(chat)["data"][0]["siblingIds"] == [first["userMessageId"], edited["userMessageId"]]
    assert root.post(f"{CHATS}/{chat}/branch", json={"messageId": first["userMessageId"]}).json() == {
        "leafId": second["messageId"]
    }
    messages = root.messages(chat)["data"]
    assert [(one["text"], len(one["siblingIds"])) for one in messages] == [("q0", 2), ("a0", 1), ("q1", 1), ("a1", 1)]


def test_feedback(root, vendors):
    vendors.script("Hello.")
    done = root.ask("Hi", chat := root.new_chat()).last("done")
    url = f"{CHATS}/{chat}/messages/{done['messageId']}/feedback"
    for feedback in [{"rating": True, "comment": None}, {"rating": False, "comment": "Wrong year."}]:
        assert root.post(url, json=feedback).json() == root.messages(chat)["data"][1]["feedback"] == feedback
    assert root.post(url, json={"rating": "up"}).status_code == 400
    assert root.post(url.replace(done["messageId"], done["userMessageId"]), json={"rating": True}).status_code == 400
    root.delete(url)
    assert root.messages(chat)["data"][1]["feedback"] is None


def test_export(root, vendors):
    query = "SELECT 'a|b' AS \"x*y\", NULL, E'<i>\\n' -- ```"
    text = "**Two** <script>x</script> ![](https://a.example/p) [go](javascript:x)\n\n```sql\nSELECT 1 < 2\n```"
    vendors.script(sql(query), text, title='Q4 "é" / report')
    root.ask("# Is <b>this</b> so?", chat := root.new_chat())
    markdown = root.get(f"{CHATS}/{chat}/export")
    assert markdown.headers["Content-Disposition"] == "attachment; filename*=utf-8''q4-%C3%A9-report.md"
    for piece in [
        "\\# Is &lt;b&gt;this&lt;/b&gt; so?",
        f"````sql\n{query}\n````",
        "| x\\*y | ?column? | ?column? |\n|---|---|---|\n| a\\|b | *NULL* | &lt;i&gt;<br> |",
        "**Two** &lt;script>",
        "```sql\nSELECT 1 < 2\n```",
    ]:
        assert piece in markdown.text
    assert not any(piece in markdown.text for piece in ("![", "](javascript"))
    exported = root.get(f"{CHATS}/{chat}/export?format=json").json()
    assert exported == {"chat": root.get(f"{CHATS}/{chat}").json(), "messages": root.messages(chat)["data"]}
    assert root.get(f"{CHATS}/{chat}/export?format=pdf").status_code == 400


markup = [
    "```",
    "````",
    "~~~",
    "```sql",
    "\n",
    "\r",
    "    ",
    "> ",
    "- ",
    "`",
    "\\",
    "<img src=x>",
    "![a](https://a.example)",
    "[a](javascript:b)",
    "[a]",
    ": data:b",
    "&",
]
texts = st.lists(st.sampled_from(markup), max_size=14).map("".join)


@settings(max_examples=150)
@given(st.lists(texts, min_size=4, max_size=4))
def test_no_text_becomes_markup_in_an_export(root, said):
    chat = root.post(SAVED, json=saved(*said)).json()["id"]
    reader = MarkdownIt()
    reader.validateLink = lambda _: True
    page = reader.render(root.get(f"{CHATS}/{chat}/export").text)
    assert not any(active in page for active in ("<img", 'href="javascript', 'href="data'))
    assert page.count("<h2>Question</h2>") == page.count("<h2>Answer</h2>") == 2


def test_half_an_emoji_and_a_blank_connection_lose_nothing(root):
    chat = root.new_chat(database=root.database.name)
    body = json.dumps(saved("cut \ud83d, whole 😀, written \\ud83d"))
    whole = root.put(f"{SAVED}/{chat}", content=body).json()
    assert (whole["messages"][0]["content"], whole["connection"]) == (
        "cut \ufffd, whole 😀, written \\ud83d",
        root.database.name,
    )


values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=8),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(
            st.sampled_from(["type", "text", "id", "tool_use"]),
            inner | st.sampled_from(["text", "tool_use", "tool_result"]),
        )
    ),
    max_leaves=8,
)
messages = st.fixed_dictionaries(
    {"role": st.sampled_from(["user", "assistant", "system", "tool"]), "content": values}, optional={"extra": values}
)


@settings(max_examples=40)
@given(st.lists(messages, min_size=1, max_size=4), st.integers(0, 4), st.lists(messages, max_size=3))
def test_saved_messages_come_back_verbatim(root, first, common, more):
    created = root.post(SAVED, json=saved(messages=first))
    assert (created.status_code, created.json()["messages"]) == (201, first)
    url, second = f"{SAVED}/{created.json()['id']}", [*({**one, "seen": True} for one in first[:common]), *more]
    assert root.put(url, json=saved(messages=second)).json()["messages"] == root.get(url).json()["messages"] == second
    assert len(root.messages(created.json()["id"])["data"]) == len(second)


def test_a_saved_number_keeps_every_digit(root):
    message = '{"role":"user","content":"a","n":12345678901234567.890}'
    assert message in root.post(SAVED, content=f'{{"messages":[{message}]}}').text


def test_pgedges_titles_lists_and_deletes(new_user):
    api = new_user()
    long, blocks = (api.post(SAVED, json=saved(text)).json() for text in ("é" * 60, [{"type": "text", "text": "Hi"}]))
    assert (long["title"], blocks["title"], long["username"]) == (
        "é" * 23 + "...",
        "New conversation",
        api.user.username,
    )
    assert api.put(f"{SAVED}/{blocks['id']}", json=saved("Hello", connection="db")).json()["title"] == "Hello"
    assert api.patch(f"{SAVED}/{long['id']}", json={"title": "Mine"}).json() == {"success": True}
    assert api.put(f"{SAVED}/{long['id']}", json=saved("é" * 60, "Hm.")).json()["title"] == "Mine"
    summaries = api.get(f"{SAVED}?limit=junk&offset=-1").json()["conversations"]
    assert [(one["title"], one["preview"], one["connection"]) for one in summaries] == [
        ("Mine", "é" * 48 + "...", ""),
        ("Hello", "Hello", "db"),
    ]
    assert api.get(f"{SAVED}?limit=1&offset=1").json()["conversations"] == summaries[1:]
    refused = [api.post(SAVED, json=saved()), api.post(SAVED, json={"messages": [1]}), api.delete(SAVED)]
    refused += [api.patch(f"{SAVED}/{long['id']}", json={"title": " "}), api.post(SAVED, json={"messages": [{}]})]
    assert {response.status_code for response in refused} == {400}
    assert api.delete(f"{SAVED}/{long['id']}").json() == {"success": True}
    assert api.delete(f"{SAVED}?all=true").json() == {"success": True, "deleted": 1}
    assert (api.get(SAVED).json(), len(api.get(f"{CHATS}/deleted").json()["ids"])) == ({"conversations": []}, 2)


def test_one_store_under_both_apis(root, vendors):
    call = {
        "role": "assistant",
        "content": [{"type": "tool_use", "tool_use": {"id": "t", "name": "count", "input": {}}}],
    }
    result = {"role": "tool", "content": [{"type": "tool_result", "tool_use_id": "t", "text": "4711"}]}
    begun = [*saved("How many?")["messages"], call]
    chat = root.post(SAVED, json=saved(messages=begun)).json()["id"]
    root.put(f"{SAVED}/{chat}", json=saved(messages=[*begun, result]))
    assert root.messages(chat)["data"][1]["thinkingSteps"][0]["result"] == "4711"
    vendors.script(sql("SELECT 1"), "One.")
    root.ask("And now?", chat)
    assert "4711" in json.dumps(vendors.requests[0]["messages"])
    whole = root.get(f"{SAVED}/{chat}").json()
    assert (whole["connection"], whole["model"]) == (root.database.name, "claude-sonnet-4-6")
    assert [one["content"] for one in whole["messages"][3:]] == ["And now?", "One."]
    before = root.messages(chat)["data"]
    bare = [{"role": one["role"], "content": one["content"]} for one in whole["messages"]]
    assert root.put(f"{SAVED}/{chat}", json=whole | {"messages": bare}).json()["messages"] == bare
    assert root.messages(chat)["data"] == before
    root.put(f"{SAVED}/{chat}", json=saved("Anew"))
    root.post(f"{CHATS}/{chat}/branch", json={"messageId": before[0]["id"]})
    assert [one["id"] for one in root.messages(chat)["data"]] == [one["id"] for one in before]


def test_replies_match_pgedges_contract(new_user, vendors, shared):
    contract, api = json.loads((shared / "contracts/mcp-server-api.json").read_text()), new_user()
    vendors.script("Hello.")
    api.ask("Hi", chat := api.new_chat())
    one, empty = f"{SAVED}/{{id}}", api.new_chat()
    for method, path, chat_id, body in [
        ("post", SAVED, "", saved("Hi")),
        ("get", SAVED, "", None),
        ("get", one, chat, None),
        ("get", one, empty, None),
        ("put", one, chat, saved("Hi")),
        ("patch", one, chat, {"title": "T"}),
        ("delete", one, chat, None),
        ("delete", SAVED, "", None),
    ]:
        response = api.request(method, path.format(id=chat_id), json=body, params={"all": "true"})
        described = contract["paths"][path][method]["responses"][str(response.status_code)]
        jsonschema.validate(
            response.json(), described["content"]["application/json"]["schema"] | {"components": contract["components"]}
        )
