"""Providers that refuse, fail or stall, and clients that leave or lag."""

import itertools
import socket
import threading
import time
from contextlib import ExitStack

import psutil
import pytest
from django.db import connection
from django.db.models.functions import Now

from chats.models import Message
from tests.support.api import events
from tests.support.dialects import ANTHROPIC, MODELS, OPENAI, PGEDGE
from tests.support.processes import eventually
from tests.support.vendors import KEY, Say

SOON = {"retry-after-ms": "1"}


@pytest.mark.parametrize("stop", ["error", "cut", "reset"])
def test_a_failure_after_output_is_one_error_and_is_not_retried(member, vendors, dialect, model, stream, stop):
    vendors.script(Say("Half an", stop=stop), "Another answer.")
    response = dialect.post(member, model, stream=stream)
    if stream:
        heard = dialect.streamed(response)
        assert (heard.text, len(heard.errors), heard.reason) == ("Half an", 1, None)
    else:
        assert (response.status_code, bool(dialect.error(response.json()))) == (502, True)
    assert len(vendors.calls) == 1


@pytest.mark.parametrize("failure", [Say("Busy", status=503, headers=SOON), Say(stop="error"), Say(stop="reset")])
def test_a_failure_before_output_is_retried(member, vendors, model, failure):
    vendors.script(failure, "Whole.")
    assert OPENAI.ask(member, model, stream=True).text == "Whole."


def test_pauses_grow_and_honour_retry_after(member, vendors):
    vendors.script(Say("Slow down", status=429, headers={"Retry-After": "1"}), Say("Busy", status=529), "Whole.")
    assert OPENAI.ask(member, MODELS["anthropic"]).text == "Whole."
    first, second = (later.time - earlier.time for earlier, later in itertools.pairwise(vendors.calls))
    assert first >= 1
    assert second >= 0.5


def test_a_429_stays_a_429(member, vendors, dialect, model, stream):
    vendors.script(Say("Slow down", status=429, headers={"Retry-After": "90"}))
    response = dialect.post(member, model, stream=stream)
    assert (response.status_code, response.headers["Retry-After"], len(vendors.calls)) == (429, "90", 1)
    assert "Slow down" in dialect.error(response.json())


@pytest.mark.parametrize("provider", ["anthropic", "bedrock", "gemini", "openai"])
def test_a_rate_limit_inside_the_stream_is_a_429_too(member, vendors, provider):
    vendors.script(*[Say(stop="throttle")] * 3)
    assert (OPENAI.post(member, MODELS[provider]).status_code, len(vendors.calls)) == (429, 3)


@pytest.mark.parametrize(("status", "told"), [(400, 400), (404, 404), (401, 502), (403, 502), (302, 502)])
def test_a_refusal_is_not_retried_and_shows_no_key(member, vendors, server, dialect, status, told):
    vendors.script(Say(f"No, {KEY}", status=status, headers={"Location": f"{vendors.url}/elsewhere"}))
    response = dialect.post(member, MODELS["openai"])
    assert (response.status_code, len(vendors.calls)) == (502 if dialect is PGEDGE else told, 1)
    assert not any(word in response.text for word in (KEY, "401", "Unauthorized", "authentication"))
    assert "WWW-Authenticate" not in response.headers
    assert KEY not in server.log


def test_the_fallback_answers_once_the_tries_are_spent(new_user, vendors, add_model, dialect, recorded):
    name = add_model("anthropic", vendor_id="claude-sonnet-4-6", fallback="scripted-gpt")
    vendors.script(*[Say("Busy", status=529, headers=SOON)] * 3, "From the other.")
    response = dialect.post(api := new_user(), name)
    assert (dialect.whole(response.json()).text, response.json()["model"]) == ("From the other.", "scripted-gpt")
    calls = [(row.provider, row.outcome, row.input_tokens) for row in recorded(api, 4)]
    assert calls == [("anthropic", "error", 0)] * 3 + [("openai", "ok", 110)]


def test_a_chat_turn_falls_back_too(root, vendors, add_model):
    name = add_model("anthropic", vendor_id="claude-sonnet-4-6", fallback="scripted-gpt")
    vendors.script(Say("No", status=401), "From the other.")
    assert root.ask("Hello?", model=name).text == "From the other."
    assert (vendors.requests[0]["max_tokens"], vendors.requests[1]["max_completion_tokens"]) == (16_000, 8_000)


def test_when_the_fallback_is_not_tried(member, new_user, vendors, add_model, restricted):
    name = add_model("openai", fallback="claude-opus-4-6")
    limited = Say("Slow down", status=429, headers={"Retry-After": "90"})
    for api, failure, fields, status in [
        (member, Say("Bad request", status=400), {}, 400),
        (member, Say("Half", stop="cut"), {}, 502),
        (member, limited, {"seed": 1}, 429),  # which Claude does not take
        (restricted("models.openai.use"), limited, {}, 429),
    ]:
        vendors.script(failure, "From the other.")
        assert (OPENAI.post(api, name, **fields).status_code, len(vendors.calls)) == (status, 1)
    vendors.script(limited, Say("No", status=401))
    assert (OPENAI.post(member, name).status_code, len(vendors.calls)) == (429, 2)


@pytest.mark.parametrize("provider", ["anthropic", "openai"])
@pytest.mark.parametrize("when", ["before the headers", "mid-reply"])
def test_a_hang_up_closes_the_upstream(new_user, vendors, either_server, recorded, provider, when, stream):
    never = threading.Event()
    vendors.script(Say(["word " * 40, never], hold=never if when == "before the headers" else None))
    api = new_user().at(either_server)
    with api.pending(OPENAI.path(stream), OPENAI.body(MODELS[provider], "Hello?", stream)):
        (call,) = eventually(lambda: vendors.calls)
        assert call.held.wait(20)
        for _ in range(10):  # each takes a turn of the server's loop, in which it also reads what the vendor has sent
            api.rpc("ping")
            time.sleep(0.01)
    assert call.closed.wait(1)
    (row,) = recorded(api)
    assert (row.outcome, row.estimated, row.output_tokens) == ("cancelled", True, 50 if when == "mid-reply" else 0)
    assert row.input_tokens == 110 if (provider, when) == ("anthropic", "mid-reply") else 0 < row.input_tokens < 20


def test_a_token_arrives_before_the_next_is_written(member, vendors, either_server, dialect):
    seen = threading.Event()
    vendors.script(Say(["First", seen, " second"]))
    body = dialect.body(MODELS["bedrock"], "Hello?", True)
    with member.at(either_server).stream(
        "POST", dialect.path(True), json=body, headers={"Accept-Encoding": "gzip"}
    ) as response:
        assert (response.headers["X-Accel-Buffering"], response.headers.get("Content-Encoding")) == ("no", None)
        lines = response.iter_lines()
        assert "second" not in next(line for line in lines if "First" in line)
        assert next(line for line in lines if line.startswith(":")) == ": heartbeat"
        seen.set()
        assert any("second" in line for line in lines)


def test_a_failure_after_a_heartbeat_is_an_error_event(member, vendors):
    late = threading.Event()
    vendors.script(Say("Bad request", status=400, hold=late))
    with member.stream("POST", "/v1/messages", json=ANTHROPIC.body(MODELS["openai"], "Hello?", True)) as response:
        late.set()
        assert [(name, data["error"]["type"]) for name, data in events(response)] == [
            ("error", "invalid_request_error")
        ]


def test_a_slow_reader_slows_the_upstream(member, vendors, server):
    vendors.script(Say(itertools.repeat("word " * 2000)))
    before = psutil.Process(server.process.pid).memory_info().rss
    with member.pending(OPENAI.path(True), OPENAI.body(MODELS["openai"], "Hello?", True)) as client:
        (call,) = eventually(lambda: vendors.calls)

        def stalled():
            sent = call.sent
            time.sleep(0.5)
            return sent and call.sent == sent and sent

        held = eventually(stalled)
        assert held < 30e6  # the kernel's buffers, on two connections
        assert psutil.Process(server.process.pid).memory_info().rss - before < 10e6
        client.recv(2 * held, socket.MSG_WAITALL)
        assert call.sent > held
    assert call.closed.wait(1)


def test_streams_hold_no_database_connection(root, vendors):
    release = threading.Event()
    vendors.script(*[Say(["First", release])] * 60)
    with ExitStack() as stack:
        for _ in range(30):
            stack.enter_context(root.pending(OPENAI.path(True), OPENAI.body(MODELS["openai"], "Hello?", True)))
            stack.enter_context(root.pending(f"/api/v1/chats/{root.new_chat()}/stream", {"query": "Hello?"}))
        eventually(lambda: len(vendors.calls) == 60)
        assert root.messages(root.new_chat())["data"] == []
        with connection.cursor() as cursor:
            cursor.execute("SELECT count(*) FROM pg_stat_activity WHERE application_name = 'trunkline'")
            assert cursor.fetchone()[0] < 30  # the pools of two servers and of these tests
        release.set()
    # The turns run on, and would ask for their titles during the next test.
    eventually(lambda: not Message.objects.filter(conversation__user=root.user, lease_until__gt=Now()).exists(), 60)
