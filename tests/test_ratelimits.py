"""Rate limits in memory and on a real Redis, through its outages."""

import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from django.contrib.auth.models import Group
from redis import Redis

import accounts
from accounts.models import GroupRate
from accounts.windows import SLOTS, Window
from tests.support.api import rpc, unique
from tests.support.processes import eventually, free_port
from tests.support.services import SECRET

RATES = {"TRUNKLINE_RATE_API": "6/min", "TRUNKLINE_RATE_STREAM": "1/hour", "TRUNKLINE_RATE_MCP": "20/min"}
WARNING = "Redis failed"


@pytest.fixture(scope="module")
def pair(deployment, redis):
    settings = RATES | redis.settings
    with deployment.serve(**settings) as one, deployment.serve("--server", "daphne", **settings) as two:
        yield one, two
    for server in (one, two):
        assert "Traceback" not in server.log
        assert SECRET not in server.log


@pytest.fixture(scope="module")
def alone(deployment):
    with deployment.serve(**RATES) as server:
        yield server


@pytest.fixture(params=["memory", "redis"])
def two_clients(request, new_user):
    """One user: twice on a server without Redis, or once on each of two that share it."""
    servers = request.getfixturevalue("pair") if request.param == "redis" else [request.getfixturevalue("alone")] * 2
    api = new_user()
    return [api.at(server) for server in servers]


def drf(api):
    return api.get("/api/databases")


def hot(api):
    return api.post("/api/v1/tools/execute", json={"name": "none"})


def ping(api, times=0):
    return api.post("/mcp", json=[rpc("ping", id=n) for n in range(times)] or rpc("ping"))


def turn(api):
    return api.post("/api/v1/chats/00000000-0000-0000-0000-000000000000/stream", json={"query": "Hi"})


def join(api, /, **rates):
    group = Group.objects.create(name=unique("group"))
    for scope, (calls, seconds) in rates.items():
        GroupRate.objects.create(group=group, scope=scope, calls=calls, seconds=seconds)
    api.user.groups.add(group)
    return group


def shared_again(pair, new_user):
    """Whether a turn on each server counts on the other."""
    api = new_user()
    return [turn(api.at(server)).status_code for server in pair] == [404, 429]


def test_lanes_and_servers_draw_on_one_allowance(two_clients):
    one, two = two_clients
    replies = [lane(api) for _ in range(2) for api in (one, two) for lane in (drf, hot)] + [drf(one), hot(one)]
    assert [reply.status_code for reply in replies] == [200] * 6 + [429] * 4
    for reply in replies[6:]:
        assert "api rate limit of 6 calls in 60 s" in reply.json()["error"]
        assert 50 < int(reply.headers["Retry-After"]) <= 60
    assert ping(one).status_code == 200


def test_calls_at_once_never_pass_the_limit(two_clients):
    with ThreadPoolExecutor(30) as threads:
        statuses = [reply.status_code for reply in threads.map(ping, two_clients * 30)]
    assert sorted(statuses) == [200] * 20 + [429] * 40


def test_a_refused_call_uses_up_nothing(two_clients):
    one, two = two_clients
    assert [turn(api).status_code for api in [one] + [two] * 9] == [404] + [429] * 9
    assert [drf(two).status_code for _ in range(6)] == [200] * 5 + [429]
    assert int(turn(two).headers["Retry-After"]) > 3500  # the longer of the two waits


def test_a_batch_counts_each_message(two_clients):
    one, two = two_clients
    replies = [ping(one, 15), ping(two, 10), ping(two, 4), ping(one)]
    assert [reply.status_code for reply in replies] == [200, 429, 200, 429]


def test_the_window_slides_and_retry_after_is_true(two_clients):
    one, two = two_clients
    join(one, mcp=(2, 2))
    ping(one)
    time.sleep(1)
    assert ping(two).status_code == 200
    assert ping(one).headers["Retry-After"] == "1"
    time.sleep(1)
    assert [ping(one).status_code, ping(two).status_code] == [200, 429]


def test_the_most_generous_group_wins_and_changes_hold_at_once(two_clients):
    one, two = two_clients
    join(one, api=(2, 60))
    join(one, api=(100, 86400))
    assert [drf(one).status_code, hot(two).status_code, drf(two).status_code] == [200, 200, 429]
    group = join(one, api=(3, 60))
    eventually(lambda: hot(one).status_code == 200, 2)
    group.rates.update(calls=9)
    eventually(lambda: drf(two).status_code == 200, 2)


def test_staff_set_a_groups_limits_in_the_admin(staff):
    def submit(*rows):
        form = {"name": (name := unique("group")), "rates-TOTAL_FORMS": len(rows), "rates-INITIAL_FORMS": 0}
        for n, calls in enumerate(rows):
            form |= {f"rates-{n}-scope": "mcp", f"rates-{n}-calls": calls, f"rates-{n}-seconds": 3600}
        status = staff.post("/admin/auth/group/add/", form).status_code
        return status, list(GroupRate.objects.filter(group__name=name).values_list("calls", flat=True))

    assert [submit(5), submit(0), submit(5, 6)] == [(302, [5]), (200, []), (200, [])]


def test_memory_does_not_grow_with_the_limit(redis):
    window = Window(60)
    for n in range(100_000):
        window.add(1, n / 1000)
    assert len(window._slots) <= SLOTS + 1
    assert window.wait(30_000, 100) == pytest.approx(30, abs=0.11)  # as after a limit is lowered
    with Redis.from_url(redis.url) as client:
        script, key = client.register_script(Path(accounts.__file__).with_name("windows.lua").read_text()), unique("k")
        assert all(script([key], [SLOTS, 1, 10**9, 3600]) == [0] for _ in range(2000))
        assert client.llen(key) <= 2
        assert 0 < client.ttl(key) <= 3600
        assert script([key], [SLOTS, 1, 2000, 3600])[0] > 3_590_000


@pytest.mark.parametrize("outage", ["stopped", "paused"])
def test_limits_hold_through_an_outage_and_are_shared_after_it(pair, redis, new_user, outage):
    one, two = (new_user().at(server) for server in pair)
    warnings = [server.log.count(WARNING) for server in pair]
    assert [lane(api).status_code for api in (one, two) for lane in (drf, hot)] == [200] * 4
    with getattr(redis, outage)():
        for api, first in [(one, hot), (two, drf)]:
            replies = [lane(api) for lane in (first, drf, hot, drf, hot, drf)]
            assert [reply.status_code for reply in replies] == [200] * 4 + [429] * 2
            assert replies[0].elapsed.total_seconds() < 1.5
            assert max(reply.elapsed.total_seconds() for reply in replies[1:]) < 0.4
        time.sleep(1.2)  # past a failed attempt to return
    eventually(lambda: shared_again(pair, new_user))
    assert [drf(one).status_code, hot(two).status_code] == [429, 429]
    assert [server.log.count(WARNING) for server in pair] == [count + 1 for count in warnings]


def test_a_restart_between_calls_goes_unnoticed(pair, redis, new_user):
    eventually(lambda: shared_again(pair, new_user))
    with redis.stopped():
        pass
    assert shared_again(pair, new_user)


def test_the_cache_is_redis_and_ignores_an_outage(deployment, redis):
    code = "from django.core.cache import cache; cache.set('answer', 42); print(cache.get('answer'))"
    assert deployment.output("shell", "-v0", "-c", code, **redis.settings) == "42"
    with Redis.from_url(redis.url) as client:
        assert client.keys("trunkline:*:answer")
    down = f"redis://127.0.0.1:{free_port()}"
    assert deployment.output("shell", "-v0", "-c", code, TRUNKLINE_REDIS_URL=down) == "None"


@pytest.mark.parametrize("url", ["http://:{}@127.0.0.1", "redis://:{}@127.0.0.1:port", "redis://:{}@127.0.0.1/?no=1"])
def test_a_bad_url_is_refused_at_the_start(deployment, url):
    done = deployment.run("check", TRUNKLINE_REDIS_URL=url.format(SECRET))
    assert (done.returncode, "TRUNKLINE_REDIS_URL must look like" in done.stderr) == (1, True)
    assert SECRET not in done.stderr
