import re
import uuid

import pytest
from hypothesis import given
from hypothesis import strategies as st

from llmproxy.history import tidy
from llmproxy.types import Message, Text, ToolCall, ToolResult


def texts(page):
    return [message["text"] for message in page["data"]]


@pytest.fixture(scope="module")
def long_chat(root, vendors):
    chat = root.new_chat()
    vendors.script("a0", "a1", "a2")
    for number in range(3):
        root.ask(f"q{number}", chat)
    return chat


def test_create(root):
    response = root.post("/api/v1/chats", json={"title": "Revenue"})
    chat = response.json()
    assert (response.status_code, chat["title"], chat["starred"]) == (201, "Revenue", False)
    assert re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z", chat["createdAt"])
    assert root.post("/api/v1/chats").json()["title"] is None


@pytest.mark.parametrize(
    ("body", "status"), [({"title": 5}, 400), ({"title": "x" * 201}, 400), ({"database": "no"}, 403)]
)
def test_create_refuses(root, body, status):
    assert root.post("/api/v1/chats", json=body).status_code == status


def test_chatting_needs_its_permission(new_user):
    api = new_user()
    api.user.groups.clear()
    assert "chat.create" in api.post("/api/v1/chats").json()["error"]


def test_a_foreign_chat_is_as_absent_as_a_missing_one(long_chat, new_user):
    admin = new_user(admin=True)
    for chat in (long_chat, uuid.uuid4()):
        for response in (
            admin.get(f"/api/v1/chats/{chat}/messages"),
            admin.post(f"/api/v1/chats/{chat}/stream", json={"query": "Hi"}),
        ):
            assert (response.status_code, response.json()) == (404, {"error": "Conversation not found."})


@pytest.mark.parametrize("limit", [1, 2, 4, 6, 7])
def test_pages_in_both_directions(root, long_chat, limit):
    everything = ["q0", "a0", "q1", "a1", "q2", "a2"]
    pages = [root.messages(long_chat, limit=limit)]
    while pages[-1]["pageInfo"]["hasNextPage"]:
        pages.append(root.messages(long_chat, limit=limit, after=pages[-1]["pageInfo"]["endCursor"]))
    assert [text for page in pages for text in texts(page)] == everything
    pages = pages[-1:]
    while pages[0]["pageInfo"]["hasPreviousPage"]:
        pages.insert(0, root.messages(long_chat, limit=limit, before=pages[0]["pageInfo"]["startCursor"]))
    assert [text for page in pages for text in texts(page)] == everything


@pytest.mark.parametrize("query", [{"limit": 0}, {"limit": "many"}, {"after": "junk"}, {"before": "é"}])
def test_a_bad_page_is_a_400(root, long_chat, query):
    assert root.get(f"/api/v1/chats/{long_chat}/messages", params=query).status_code == 400


def test_branches_and_leaf_sync(root, vendors):
    chat = root.new_chat()
    vendors.script("a0", "a1", "edited", "fresh", "back")
    first = root.ask("q0", chat).last("done")["messageId"]
    second = root.ask("q1", chat).last("done")["messageId"]
    root.ask("q1 again", chat, parentId=first)
    assert "a1" not in str(vendors.requests[-1]["messages"])
    after_first, stale = root.messages(chat, leaf=first), root.messages(chat, leaf=second)
    assert (texts(after_first), after_first["reset"]) == (["q1 again", "edited"], False)
    assert (texts(stale), stale["reset"]) == (["q0", "a0", "q1 again", "edited"], True)
    root.ask("anew", chat, parentId=None)
    assert texts(root.messages(chat)) == ["anew", "fresh"]
    root.ask("q2", chat, parentId=second)
    assert texts(root.messages(chat)) == ["q0", "a0", "q1", "a1", "q2", "back"]


ids, words = st.sampled_from("abc"), st.builds(Text, st.sampled_from(["", " \n", "word"]))
asked = st.builds(Message, st.just("user"), st.lists(words | st.builds(ToolResult, ids, st.sampled_from(["", "rows"]))))
said = st.builds(Message, st.just("assistant"), st.lists(words | st.builds(ToolCall, ids, st.just("tool"))))


@given(st.lists(asked | said, max_size=8))
def test_any_history_is_tidied_into_one_that_providers_accept(middle):
    history = [Message("user", [Text("first")]), *middle, Message("user", [Text("last")])]
    tidied = tidy(history)
    assert [message.role for message in tidied] == ["user", "assistant"] * (len(tidied) // 2) + ["user"]
    calls = []
    for message in tidied:
        assert message.parts
        assert all(part.text.strip() for part in message.parts if not isinstance(part, ToolCall))
        assert [part.call_id for part in message.parts[: len(calls)]] == calls
        assert not any(isinstance(part, ToolResult) for part in message.parts[len(calls) :])
        calls = [part.id for part in message.parts if isinstance(part, ToolCall)]
    assert str(tidied).count("word") == str(history).count("word")
