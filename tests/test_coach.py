"""The coach API's /chat: as events, as one reply, and over a WebSocket."""

import json
import threading
from contextlib import contextmanager

import httpx
import jsonschema
import pytest
from django.contrib.auth.models import Group
from hypothesis import given
from hypothesis import strategies as st
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from accounts import tokens
from chats.coach.marks import Marks
from chats.models import Coach
from documents.models import Collection
from llmproxy.models import ModelEntry
from tests.support import files
from tests.support.api import events, unique
from tests.support.processes import eventually, propagated
from tests.support.vendors import Say

QUESTION = "How much fibre should I eat?"


@pytest.fixture(scope="module")
def reader(new_user):
    api = new_user()
    diet = files.pdf("Eat little fibre during a flare.", "Between flares, eat 25 grams of fibre.")
    api.upload({"diet.pdf": diet, "travel.txt": "Carry your prescription in the cabin."})
    return api.indexed()


def body(question=QUESTION, **fields):
    return {"messages": [{"role": "user", "content": question}], **fields}


def socket(api, **options):
    options.setdefault("additional_headers", {"Authorization": f"Bearer {api.token}"})
    return connect(f"ws://127.0.0.1:{api.base_url.port}/chat", proxy=None, **options)


def received(open_socket):
    frames = [json.loads(open_socket.recv(20))]
    while not frames[-1]["done"]:
        frames.append(json.loads(open_socket.recv(20)))
    return frames


def by_events(api, asked):
    return [data for _, data in events(api.post("/chat", json=asked).raise_for_status())]


def by_socket(api, asked):
    with socket(api) as open_socket:
        open_socket.send(json.dumps(asked))
        return received(open_socket)


def whole(api, question=QUESTION, **fields):
    return api.post("/chat", json=body(question, stream=False, **fields)).raise_for_status().json()


@contextmanager
def default_model(api, provider, name):
    entry = ModelEntry.objects.create(provider=provider, name=name, is_default=True)
    try:
        eventually(lambda: api.get("/api/v1/models").json()[0]["id"] == name)
        yield
    finally:
        entry.delete()
        eventually(lambda: api.get("/api/v1/models").json()[0]["id"] != name)


@pytest.mark.parametrize("ask", [by_events, by_socket])
def test_a_streamed_answer(reader, either_server, vendors, ask):
    vendors.script(Say("Eat 25 grams [1].", thinking=[("Page two.", "sig")]))
    frames = ask(reader.at(either_server), body("How many grams of fibre?", reasoning=True))
    assert [one["done"] for one in frames] == [False] * (len(frames) - 1) + [True]
    assert all(one["full"] == "".join(f["content"] for f in frames[: at + 1]) for at, one in enumerate(frames))
    assert frames[-1]["full"] == "Eat 25 grams [1]."
    assert "".join(one.get("reasoning", "") for one in frames) == "Page two."
    assert [(one["number"], one["document"], one["page"]) for one in frames[-1]["sources"]] == [(1, "diet.pdf", 2)]
    assert "[1] diet.pdf, page 2\\nBetween flares" in json.dumps(vendors.requests[0])
    assert reader.get("/api/v1/chats").json()["data"] == []


def test_the_contract(reader, vendors, shared):
    paths = json.loads((shared / "contracts/coach-api.json").read_text())["paths"]
    (request,) = (one["schema"] for one in paths["/chat"]["post"]["requestBody"]["content"].values())
    replies = paths["/chat"]["post"]["responses"]["200"]["content"]
    example = {name: field.get("example", field.get("default")) for name, field in request["properties"].items()}
    vendors.script("Salut !", "Salut !")
    for frame in by_events(reader, example):
        jsonschema.validate(frame, replies["text/event-stream"]["schema"] | {"required": ["content", "full", "done"]})
    kind = {"Content-Type": "application/json; charset=utf-8"}
    reply = reader.post("/chat", content=json.dumps(example | {"stream": False}), headers=kind)
    assert reply.json()["response"] == "Salut !"
    assert [one["role"] for one in vendors.requests[0]["messages"]] == ["user", "assistant", "user"]
    assert "seems to be French" in str(vendors.requests[0]["system"])


def test_every_option_reaches_the_model(reader, vendors):
    def sent(**fields):
        vendors.script("Fine.")
        whole(reader, **fields)
        return vendors.requests[0]

    plain = sent()
    assert (plain["temperature"], "thinking" in plain, "empathetic" in str(plain["system"])) == (0.7, False, True)
    assert sent(temperature=0)["temperature"] == 0
    assert "confident" in str(sent(personality="cool")["system"])
    assert "pragmatic" in str(sent(personality="cynical")["system"])
    for language in ("french", "italian", "english", "german"):
        assert f"Answer in {language.title()}," in str(sent(language=language)["system"])
    assert "seems to be German" in str(sent(question="Was darf ich bei einem Schub essen?")["system"])
    assert "seems" not in str(sent(question="Crohn?")["system"])
    thinking = sent(reasoning=True)
    assert "thinking" in thinking and "temperature" not in thinking


def test_other_models_reason_and_take_a_temperature_in_their_own_ways(reader, vendors):
    with default_model(reader, "openai", "gpt-5.4"):
        vendors.script("Fine.")
        whole(reader, reasoning=True)
        assert (vendors.requests[0]["reasoning_effort"], vendors.requests[0].get("temperature")) == ("medium", None)
    with default_model(reader, "openai", unique("plain")):
        vendors.script("<thinking>Page two.</thinking>\n25 grams.")
        reply = whole(reader, reasoning=True)
        assert (reply["response"], reply["reasoning"]) == ("25 grams.", "Page two.")
        vendors.script(Say("Unsupported value: 'temperature'", status=400), "<think>Hm.</think>Fine.", "Fine.")
        assert [whole(reader).keys() - {"sources"} for _ in range(2)] == [{"response"}] * 2
        assert ["temperature" in one for one in vendors.requests] == [True, False, False]


def test_what_the_documents_do_not_hold(reader, new_user, vendors):
    vendors.script("[none] The documents do not cover zinc.", "They do not.", "They do not.", "Some fibre.")
    assert whole(reader, "Should I eat zinc?") == {"response": "The documents do not cover zinc.", "sources": []}
    assert whole(reader, "Who won the 1974 football World Cup final?")["sources"] == []
    assert whole(new_user())["sources"] == []
    assert all("No passage in the documents" in str(one) and "grams" not in str(one) for one in vendors.requests[1:])
    assert {one["page"] for one in whole(reader)["sources"] if one["document"] == "diet.pdf"} == {1, 2}


def test_a_citation_outweighs_the_mark_wherever_it_stands(reader, vendors):
    vendors.script("[none] Not the dose, but eat little [1].", "Sorry, not covered.[none]")
    assert [one["number"] for one in whole(reader)["sources"]] == [1]
    assert whole(reader) == {"response": "Sorry, not covered.", "sources": []}


def test_a_follow_up_and_a_long_history(reader, vendors):
    vendors.script("Yes.")
    old = [{"role": role, "content": "blah " * 2_000} for _ in range(150) for role in ("user", "coach")]
    turns = [("user", "Where do I keep my prescription?"), ("coach", "With you."), ("user", "Sure?")]
    messages = [*old, *({"role": role, "content": text} for role, text in turns)]
    reply = reader.post("/chat", json={"messages": messages, "stream": False}).json()
    assert "travel.txt" in [one["document"] for one in reply["sources"]]
    assert 3 < len(vendors.requests[0]["messages"]) < 200


@pytest.mark.parametrize(
    "asked",
    [
        {},
        {"messages": []},
        {"messages": [{"role": "assistant", "content": "Hi"}]},
        {"messages": [{"role": "coach", "content": "Hi"}]},
        body(" "),
        body("word " * 400_000),
        body(temperature=1.01),
        body(temperature=-0.1),
        body(language="spanish"),
        body(personality="rude"),
    ],
)
def test_bad_requests(reader, asked):
    reply = reader.post("/chat", json=asked)
    assert reply.status_code == 400


def test_a_failure_is_the_last_frame(reader, vendors):
    for ask in (by_events, by_socket):
        vendors.script(Say("Half an", stop="cut"))
        frames = ask(reader, body())
        assert (frames[-1]["full"], bool(frames[-1]["error"]), sum(one["done"] for one in frames)) == (
            "Half an",
            True,
            1,
        )
    vendors.script(Say("Half", stop="max_tokens"))
    assert "cut" in whole(reader)["warnings"][0]


def test_a_hang_up_stops_the_model(reader, either_server, vendors):
    api = reader.at(either_server)
    vendors.script(*(Say(["Some words", threading.Event()]) for _ in range(2)))
    with api.pending("/chat", body()) as connection:
        eventually(lambda: vendors.calls)  # the first byte may be a heartbeat
        connection.recv(1)
    with socket(api) as open_socket:
        open_socket.send(json.dumps(body()))
        open_socket.recv(20)
    assert [call.closed.wait(5) for call in vendors.calls] == [True, True]


def test_a_socket_outlives_a_bad_question_but_not_its_token(new_user, vendors):
    api = new_user()
    vendors.script("One.", "Two.")
    with socket(api) as open_socket:
        for message in ("{", json.dumps(body()), json.dumps(body(stream=False)).encode()):
            open_socket.send(message)
        assert "not readable JSON" in received(open_socket)[-1]["error"]
        assert received(open_socket)[-1]["full"] == "One."
        assert received(open_socket) == [
            {"response": "Two.", "content": "Two.", "full": "Two.", "done": True, "sources": []}
        ]
        tokens.revoke(api.user.tokens.all())
        propagated()
        open_socket.send(json.dumps(body()))
        assert "revoked" in received(open_socket)[-1]["error"]
        with pytest.raises(ConnectionClosed):
            open_socket.recv(5)


def test_who_may_open_a_socket(reader, either_server, client, vendors):
    api, own = reader.at(either_server), either_server.url
    client.force_login(reader.user, "django.contrib.auth.backends.ModelBackend")
    cookie = {"Cookie": f"sessionid={client.cookies['sessionid'].value}"}
    assert httpx.post(f"{own}/chat", json=body()).status_code == 401
    assert httpx.post(f"{own}/chat", json=body(), headers=cookie).status_code == 403
    for options in [
        {"additional_headers": {}, "origin": own},
        {"additional_headers": cookie},
        {"additional_headers": cookie, "origin": "http://127.0.0.1:1"},
        {"additional_headers": cookie, "origin": "null"},
        {"origin": "https://elsewhere.example"},
    ]:
        with pytest.raises(InvalidStatus, match="403"):
            socket(api, **options)
    vendors.script("Hello.")
    with socket(api, additional_headers=cookie, origin=own) as open_socket:
        open_socket.send(json.dumps(body()))
        assert received(open_socket)[-1]["full"] == "Hello."


def test_each_question_counts_against_the_stream_rate(new_user, vendors):
    api, group = new_user(), Group.objects.create(name=unique("slow"))
    group.rates.create(scope="stream", calls=2, seconds=60)
    group.user_set.add(api.user)
    vendors.script("One.", "Two.")
    whole(api)
    assert ["error" in by_socket(api, body())[-1] for _ in range(2)] == [False, True]
    assert api.post("/chat", json=body()).status_code == 429


def test_staff_choose_the_coach(new_user, staff, vendors):
    api, group = new_user(), Group.objects.create(name=unique("patients"))
    group.user_set.add(api.user)
    chosen, other, withheld = (Collection.objects.create(name=unique("shelf")) for _ in range(3))
    for collection in (chosen, other, withheld):
        collection.editors.add(group)
        api.upload({f"{collection}.txt": f"Fibre, as {collection} sees it."}, collection=collection.name)
    withheld.editors.clear()
    api.upload({"own.txt": "My notes on fibre."})
    api.indexed()

    def activate(name, *collections):
        fields = Coach.objects.values().get(name=name) | {
            "active": "on",
            "collections": [one.pk for one in collections],
        }
        assert staff.post(f"/admin/chats/coach/{fields['id']}/change/", fields).status_code == 302

    activate("Crohn's disease", chosen, withheld)
    try:
        vendors.script("Peu.")
        reply = whole(api, language="french")
        system = str(vendors.requests[0]["system"])
        answers = [
            "Il faut en parler à votre médecin.",
            "Ne parli con il suo medico, che la conosce.",
            "Fragen Sie ihn.",
        ]
        vendors.script(*answers)
        assert [whole(api, "Crohn?")["response"].split("\n\n")[1][:4] for _ in answers] == ["Seul", "Solo", "Nur "]
    finally:
        activate("General")
    assert {one["document"] for one in reply["sources"]} == {"own.txt", f"{chosen}.txt"}
    assert reply["response"].startswith("Peu.\n\nSeul un médecin")
    assert "never diagnose" in system


@given(st.text("ab <>/", max_size=20), st.booleans(), st.text("ab [1]<", max_size=20), st.integers(1, 9))
def test_marks_are_found_however_the_stream_is_cut(thought, unfounded, answer, size):
    text, opening = f" <thinking>{thought}</thinking>\n{'[none]' * unfounded} {answer}", Marks()
    fed = [*(opening.feed(text[at : at + size]) for at in range(0, len(text), size)), opening.feed("", last=True)]
    assert [*map("".join, zip(*fed, strict=True)), opening.unfounded] == [thought, answer.lstrip(), unfounded]
