"""Limits, clean-up, cancellation and the pool."""

import select
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from http.client import HTTPResponse

import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.api import call, sleep
from tests.support.postgres import Postgres
from tests.support.processes import eventually, free_port, program


@pytest.mark.parametrize(
    ("query", "arguments", "count", "truncated"),
    [
        ("SELECT id FROM product", {}, 100, True),
        ("; SELECT id FROM product ; ;", {}, 100, True),
        ("SELECT id FROM product -- the end", {}, 100, True),
        ("TABLE product", {"limit": 300}, 300, False),
        ("SELECT id FROM product ORDER BY id FETCH FIRST 3 ROWS ONLY", {}, 3, False),
        ("SELECT id, 'no limit' FROM product", {"limit": 5}, 5, True),
        ("SELECT id FROM product", {"limit": 0}, 100, True),
        ("SELECT id FROM product", {"limit": -1}, 100, True),
        ("SELECT id FROM product", {"limit": "7", "offset": None}, 7, True),
        ("SELECT generate_series(1, 5000)", {"limit": 999_999}, 1000, True),
        ("SELECT id FROM product LIMIT 250", {}, 250, False),
        ("SELECT id FROM product LIMIT 250", {"limit": 10}, 10, True),
        ("SELECT generate_series(1, 5000) LIMIT 2000", {}, 1000, True),
        ("SELECT * FROM (SELECT id FROM product LIMIT 250) inner_query", {}, 100, True),
        ("SELECT 1 FROM product UNION ALL (SELECT 2 LIMIT 1)", {}, 100, True),
        ("SHOW ALL", {"limit": 4, "offset": 2}, 4, True),
        ("SELECT generate_series(1, 1e12::int8)", {}, 100, True),
    ],
)
def test_the_row_cap(any_root, query, arguments, count, truncated):
    result = any_root.query(query, **arguments)
    assert (len(result["rows"]), result["rowCount"], result["truncated"]) == (count, count, truncated)


@given(own_limit=st.integers(0, 40), limit=st.integers(1, 40), offset=st.integers(0, 40))
def test_limit_and_offset_page_the_querys_own_result(root, own_limit, limit, offset):
    result = root.query(f"SELECT id FROM product ORDER BY id DESC LIMIT {own_limit}", limit=limit, offset=offset)
    rest = [[str(300 - n)] for n in range(own_limit)][offset:]
    assert (result["rows"], result["truncated"]) == (rest[:limit], len(rest) > limit)


@pytest.mark.parametrize(
    ("arguments", "heading"),
    [
        ({}, "Results (5 rows):"),
        ({"limit": 2}, "Results (2 rows shown, more available - use offset=2 for next page or count_rows for total):"),
        ({"limit": 2, "offset": 1}, "Results (rows 2-3, more available - use offset=3 for next page):"),
        ({"offset": 3}, "Results (rows 4-5):"),
    ],
)
def test_headings(root, arguments, heading):
    query = "SELECT id FROM product WHERE id <= 5 ORDER BY id"
    expected = f"Database: {root.database.name}\n\nSQL Query:\n{query}\n\n{heading}\nid\n"
    assert root.text("query_database", query=query, **arguments).startswith(expected)


@pytest.mark.parametrize("count", [5, 900])
def test_large_rows_are_cut_at_the_byte_cap(any_root, count):
    result = any_root.query(f"SELECT repeat('x', 1000000) FROM generate_series(1, {count})", limit=1000)
    assert (result["rows"], result["truncated"]) == ([["x" * 1_000_000]] * 3, True)


def test_a_huge_value_is_refused_without_being_received(deployment, root):
    with deployment.serve("--no-jobs") as server:  # a job would load the embedding model
        api = root.at(server)
        api.rows("SELECT 1")
        process = psutil.Process(server.process.pid)
        eventually(lambda: process.cpu_percent(0.3) < 20)  # it has finished importing
        before = peak = process.memory_info().rss
        with ThreadPoolExecutor() as executor:
            error = executor.submit(api.error, "SELECT repeat('x', 400000000)")
            while not error.done():
                peak = max(peak, process.memory_info().rss)
        assert "row is too large" in error.result()
        assert peak - before < 50 * 2**20
        assert api.rows("SELECT 1") == [["1"]]


@pytest.mark.parametrize(
    "query", ["/* é */ ; SELECT 'é', prise FROM product", "EXPLAIN SELECT 'é', prise FROM product"]
)
def test_an_error_points_into_the_query_as_it_was_sent(root, query):
    assert root.error(query) == (
        'Error executing query: column "prise" does not exist (SQLSTATE 42703)\n'
        f"POSITION: {query.index('prise') + 1}\n"
        'HINT: Perhaps you meant to reference the column "product.price".'
    )


def test_a_syntax_error_has_a_position_too(root):
    assert root.error("SELECT 'é' FROM FROM").endswith('at or near "FROM" (SQLSTATE 42601)\nPOSITION: 17')


@pytest.mark.parametrize("fail", ["false", "true"])
def test_nothing_is_left_for_the_next_caller(connect, postgres, fail):
    api = connect(postgres.url("shop"), pool_size=1)
    backend = api.rows("SELECT pg_backend_pid()")
    assert bool(api.tool("query_database", query=f"SELECT litter({fail})")["error"]) == (fail == "true")
    assert postgres.sql("SELECT count(*) FROM pg_locks WHERE locktype = 'advisory'") == [(0,)]
    assert api.rows("SELECT (SELECT count(*) FROM product), count(*) FROM pg_prepared_statements") == [["300", "0"]]
    assert api.rows("SELECT pg_backend_pid()") == backend


def test_the_time_zone_and_the_user_reach_the_server(connect, postgres, new_user):
    first = connect(postgres.url(), time_zone="Asia/Tokyo", pool_size=1)
    second = new_user("zoë+1@example.com")
    second.user.user_permissions.set(first.user.user_permissions.all())
    query = "SELECT timestamptz '2026-01-01 00:00Z', current_setting('application_name')"
    for api, name in [(first, first.user.username), (second, r"zo\xeb+1@example.com"), (first, first.user.username)]:
        assert api.rows(query) == [["2026-01-01 09:00:00+09", f"trunkline: {name}"]]


def test_the_timeout_stops_a_query(connect, postgres):
    api = connect(postgres.url("shop"), timeout=1)
    with ThreadPoolExecutor() as executor:  # the first connection sets it per call, and later ones at start-up
        api.rows("SELECT 1")
        assert all("statement timeout (SQLSTATE 57014)" in error for error in executor.map(api.error, [sleep()] * 3))
    assert "timeout" in api.error("SELECT stubborn()")  # which catches the server's own cancel
    eventually(lambda: not postgres.running("stubborn"), 5)
    assert api.rows("SELECT 1") == [["1"]]


@pytest.mark.parametrize("path", ["/mcp/v1", "/api/v1/tools/execute"])
def test_a_hang_up_cancels_the_query(either_server, root, postgres, path):
    query = sleep()
    body = call(query) if path == "/mcp/v1" else {"name": "query_database", "input": {"query": query}}
    with root.at(either_server).pending(path, body):
        eventually(lambda: postgres.running(query))
    eventually(lambda: not postgres.running(query), 5)


def test_one_users_slow_queries_leave_room_for_others(connect, postgres, new_user):
    hog, other, query = connect(postgres.url(), pool_size=5), new_user(), sleep()
    other.user.user_permissions.set(hog.user.user_permissions.all())
    with ExitStack() as stack:
        for _ in range(8):
            stack.enter_context(hog.pending("/mcp/v1", call(query)))
        eventually(lambda: postgres.running(query) == 4)
        assert other.rows("SELECT 1") == [["1"]]
        assert postgres.running(query) == 4
    eventually(lambda: not postgres.running(query))
    assert hog.rows("SELECT 1") == [["1"]]


def test_many_callers_share_a_small_pool_and_each_gets_its_own_answer(connect, postgres):
    api = connect(postgres.url(), pool_size=3)
    with ThreadPoolExecutor(16) as executor:
        rows = list(executor.map(lambda n: api.rows(f"SELECT {n}, pg_backend_pid()")[0], range(200)))
    assert [int(row[0]) for row in rows] == list(range(200))
    assert len({row[1] for row in rows}) <= 3


def test_service_returns_after_a_restart(connect, root):
    with Postgres(fsync="off") as postgres:
        api = connect(postgres.url())
        assert api.rows("SELECT 1") == [["1"]]
        postgres.control("restart")
        assert api.rows("SELECT 2") == [["2"]]
        query = sleep()
        with ThreadPoolExecutor() as executor:
            interrupted = executor.submit(api.error, query)
            eventually(lambda: postgres.running(query))
            postgres.control("stop")
        assert "connection to the database was lost" in interrupted.result()
        assert f"Cannot reach the database '{api.database.name}'" in api.error("SELECT 3")
        assert root.rows("SELECT 4") == [["4"]]
        postgres.control("start")
        assert api.rows("SELECT 5") == [["5"]]


def test_tls_settings_apply(connect, extended_postgres):
    postgres = extended_postgres
    for name in ("server", "other"):
        options = f"req -x509 -newkey rsa:2048 -nodes -subj /CN=127.0.0.1 -keyout {name}.key -out {name}.crt".split()
        owner = (postgres.folder / "data").stat().st_uid
        subprocess.run([program("openssl"), *options], cwd=postgres.folder / "data", user=owner, check=True)
    postgres.sql("ALTER SYSTEM SET ssl = on")
    postgres.control("restart")
    query = "SELECT ssl, repeat('x', 100000) FROM pg_stat_ssl WHERE pid = pg_backend_pid()"
    trusted, wrong = (f"?sslmode=verify-full&sslrootcert={postgres.folder}/data/{n}.crt" for n in ("server", "other"))
    assert connect(postgres.url() + trusted).rows(query) == [["t", "x" * 100_000]]
    assert connect(postgres.url() + "?sslmode=disable").rows(query)[0][0] == "f"
    assert "certificate verify failed" in connect(postgres.url() + wrong).error(query)


def test_a_closed_port_is_a_clear_error(connect, postgres):
    assert "Connection refused" in connect(postgres.url(port=free_port())).error("SELECT 1")


def test_a_database_that_never_answers_stalls_no_other(connect, postgres):
    with socket.create_server(("127.0.0.1", 0)) as silent, ExitStack() as stack:
        api = connect(postgres.url(port=silent.getsockname()[1]))
        dead, alive = api.database.name, connect(postgres.url(), api).database.name
        body = {"name": "query_database", "input": {"query": "SELECT 1", "database": dead}}
        waiting = [stack.enter_context(api.pending("/api/v1/tools/execute", body)) for _ in range(40)]
        assert api.rows("SELECT 2", database=alive) == [["2"]]
        assert not select.select(waiting, [], [], 0)[0]
        (reply := HTTPResponse(waiting[0])).begin()
        assert (reply.status, b"connection timeout expired" in reply.read()) == (200, True)


@pytest.mark.parametrize(
    ("query", "arguments", "warned"),
    [
        ("TABLE product", {}, True),
        ("TABLE product", {"offset": 290}, True),
        ("SELECT id, rank() OVER (ORDER BY id) FROM product", {}, True),
        ("TABLE product", {"limit": 300}, False),
        ("TABLE product ORDER BY id", {"offset": 5}, False),
    ],
)
def test_paging_without_an_order_is_warned_of(root, query, arguments, warned):
    assert ("pages may overlap" in root.text("query_database", query=query, **arguments)) == warned


@pytest.mark.parametrize(
    ("query", "hint"),
    [
        ("SELECT * FROM public.Prodcts", "The nearest table names are: product"),
        ("SELECT 'é', r.label FROM retired r", "The columns of retired are: id. There is a column label in: product."),
    ],
)
def test_a_wrong_name_is_answered_with_right_ones(root, query, hint):
    assert f"HINT: {hint}" in root.error(query)
