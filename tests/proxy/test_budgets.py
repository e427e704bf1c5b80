"""Usage records, and the budgets that are checked against them."""

import threading
from concurrent.futures import ThreadPoolExecutor, as_completed
from datetime import UTC, datetime, timedelta
from uuid import uuid4

import pytest
from django.contrib.auth.models import Group

from llmproxy.models import Budget, Spending
from tests.support.api import unique
from tests.support.dialects import ANTHROPIC, MODELS, OPENAI
from tests.support.processes import eventually, propagated
from tests.support.vendors import INPUT_TOKENS, OUTPUT_TOKENS, Say, sql

CALL = INPUT_TOKENS + OUTPUT_TOKENS
SONNET = "claude-sonnet-4-6"
SONNET_COST = (10 * 3 + 60 * 0.3 + 40 * 3.75 + 7 * 15) / 1e6
PROMPT = "word " * 66  # which is estimated at about what the scripted provider counts

pytestmark = pytest.mark.usefixtures("one_day")


@pytest.fixture
def limited(new_user):
    def limited(limit, **fields):
        Budget.objects.create(user=(api := new_user()).user, limit=limit, **{"period": "day", **fields})
        return api

    return limited


def status(api, name=SONNET, **fields):
    return OPENAI.post(api, name, PROMPT, **{"max_tokens": OUTPUT_TOKENS, **fields}).status_code


def test_a_call_is_recorded(new_user, vendors, recorded, dialect, model):
    vendors.script("Hi.")
    dialect.ask(api := new_user(), model)
    (row,) = recorded(api)
    cached, cost = {
        "anthropic": ((60, 40), SONNET_COST),
        "bedrock": ((60, 40), SONNET_COST * 1.1),
        "openai": ((60, 0), None),
        "gemini": ((60, 0), None),
        "ollama": ((0, 0), 0),
    }[row.provider]
    assert (f"{row.provider}/{row.model}", row.outcome, row.estimated) == (model, "ok", False)
    assert (row.input_tokens, row.output_tokens, (row.cache_read_tokens, row.cache_write_tokens)) == (110, 7, cached)
    assert row.cost == pytest.approx(cost)
    assert row.latency_ms > 0


def test_every_route_is_recorded_and_held_to_the_budget(connect, postgres, vendors, recorded):
    api = connect(postgres.url("shop"))
    history = [{"role": role, "content": "word " * 200} for role in ["user", "assistant"] * 4]
    compact = {
        "messages": history,
        "max_tokens": 700,
        "recent_window": 1,
        "options": {"enable_llm_summarization": True},
    }

    def each_route():
        vendors.script(sql("SELECT 1"), "One.", "A summary.", "Hi.")
        return [
            str(api.ask("One?")),
            api.post("/api/chat/compact", json=compact).text,
            ANTHROPIC.post(api, SONNET, metadata={"user_id": "some\0one"}).text,
            api.post("/v1/embeddings", json={"model": "openai/e", "input": "a"}).text,
        ]

    each_route()
    rows = recorded(api, 7)
    assert [row.route for row in rows] == ["chat", "chat", "aside", "aside", "compaction", "anthropic", "embeddings"]
    assert rows[5].end_user == "some\ufffdone"
    Budget.objects.create(user=api.user, limit=4 * CALL)
    propagated()
    assert [reply for reply in each_route() if "It resets on" not in reply] == []
    assert vendors.calls == []


@pytest.mark.parametrize("period", ["day", "month"])
def test_a_spent_budget_refuses_and_says_when_it_resets(limited, vendors, dialect, period):
    api = limited(2 * CALL + 20, period=period)
    vendors.script(*["Hi."] * 3)
    assert [status(api), status(api)] == [200, 200]
    response = dialect.post(api, MODELS["anthropic"], PROMPT, stream=True)
    midnight = datetime.now(UTC).replace(hour=0, minute=0, second=0)
    resets = midnight + timedelta(1) if period == "day" else (midnight.replace(day=28) + timedelta(4)).replace(day=1)
    assert (response.status_code, len(vendors.calls)) == (429, 2)
    assert "has 20 tokens left" in dialect.error(response.json())
    assert f"resets on {resets:%Y-%m-%d} at 00:00 UTC" in response.text
    assert int(response.headers["Retry-After"]) == pytest.approx((resets - datetime.now(UTC)).total_seconds(), abs=5)


@pytest.mark.parametrize(("unit", "limit"), [("tokens", 5.5 * CALL), ("cost", 0.003)])
def test_a_budget_holds_under_concurrent_calls(limited, vendors, recorded, unit, limit):
    api, release = limited(limit, unit=unit), threading.Event()
    vendors.script(*[Say(["Hi.", release])] * 30)
    with ThreadPoolExecutor(30) as pool:
        ended = as_completed([pool.submit(status, api) for _ in range(30)])
        assert [next(ended).result() for _ in range(25)] == [429] * 25
        release.set()
        assert [future.result() for future in ended] == [200] * 5
    assert (
        sum(row.cost if unit == "cost" else row.input_tokens + row.output_tokens for row in recorded(api, 5)) <= limit
    )


def test_a_call_without_max_tokens_gets_what_is_left(limited, vendors):
    api = limited(1000)
    vendors.script("Hi.")
    assert "A lower max_tokens would fit" in OPENAI.post(api, "scripted-gpt", max_tokens=1000).text
    OPENAI.ask(api, "scripted-gpt")
    assert 950 < vendors.requests[0]["max_completion_tokens"] < 1000


def test_a_call_that_is_refused_costs_nothing_and_one_that_is_cut_does(limited, vendors):
    api = limited(CALL + 20)
    vendors.script(Say("No", status=400), Say("Half", stop="cut"), "Hi.")
    assert [status(api, seed=1), status(api), status(api), status(api)] == [400, 400, 502, 429]


@pytest.mark.parametrize(("per_member", "statuses"), [(False, [200, 429, 429]), (True, [200, 200, 429])])
def test_a_groups_budget(new_user, vendors, per_member, statuses):
    one, another, group = new_user(), new_user(), Group.objects.create(name=unique("team"))
    group.user_set.add(one.user, another.user)
    Budget.objects.create(group=group, limit=CALL + 20, per_member=per_member)
    vendors.script(*["Hi."] * 3)
    assert [status(one), status(another), status(one), status(new_user())] == [*statuses, 200]


def test_under_a_cost_budget_a_hosted_model_needs_a_price(limited, vendors, add_model, recorded):
    priced = add_model("openai", input_price=2, output_price=10, cache_read_price=1)
    api = limited(1, unit="cost")
    vendors.script("Hi.", "Hi.")
    response = OPENAI.post(api, "scripted-gpt")
    assert (response.status_code, "price of openai/scripted-gpt is not known" in response.text) == (403, True)
    assert [status(api, priced), status(api, MODELS["ollama"])] == [200, 200]
    assert [row.cost for row in recorded(api, 2)] == pytest.approx([(50 * 2 + 60 * 1 + 7 * 10) / 1e6, 0])


def test_spending_counts_in_another_process(limited, vendors, daphne):
    api = limited(CALL + 20)
    vendors.script("Hi.")
    assert status(api) == 200
    eventually(lambda: status(api.at(daphne), seed=1) == 429)  # the seed keeps a call that is let through from running


def test_only_the_periods_own_spending_counts(new_user, vendors, either_server):
    api, today = new_user(), datetime.now(UTC).date()
    for day, tokens in [(today.replace(day=1) - timedelta(1), 5000), (today - timedelta(1), 300), (today, 20)]:
        Spending.objects.create(day=day, holder=f"user {api.user.pk}", process=uuid4(), tokens=tokens, cost=0)
    budget = Budget.objects.create(user=api.user, period="day", limit=1000)
    for period, left in [("day", 980), ("month", 980 if today.day == 1 else 680)]:
        budget.period = period
        budget.save()
        eventually(
            lambda left=left: (
                f"has {left} tokens left" in OPENAI.post(api.at(either_server), SONNET, max_tokens=2000).text
            )
        )


def test_a_call_that_only_waits_for_others_is_told_to_try_again_soon(limited, vendors):
    api, release = limited(5000), threading.Event()
    vendors.script(Say(["Hi.", release]), "Hi.")
    with api.stream("POST", OPENAI.path(True), json=OPENAI.body(SONNET, "Hi", True)) as first:
        response = OPENAI.post(api, SONNET, max_tokens=16)
        assert (response.status_code, response.headers["Retry-After"], "under way" in response.text) == (429, "5", True)
        release.set()
        first.read()
    assert status(api) == 200


def test_each_call_behind_a_batch_of_embeddings_is_recorded(new_user, vendors, recorded):
    vendors.script()
    body = {"model": "amazon.titan-embed-text-v2:0", "input": ["a", "b", "c"]}
    used = (api := new_user()).post("/v1/embeddings", json=body).json()["usage"]["total_tokens"]
    assert sum(row.input_tokens for row in recorded(api, 3)) == used
