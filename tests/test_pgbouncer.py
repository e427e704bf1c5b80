"""Through PgBouncer in transaction mode, with one server connection for everyone."""

import psycopg
import pytest

from tests.support.api import call, sleep, unique
from tests.support.processes import eventually


@pytest.fixture
def url(postgres, own_shop):
    with postgres.bouncer() as port:
        yield postgres.url(own_shop, port=port)


def test_nothing_sticks_to_the_shared_connection(connect, url):
    api = connect(url, time_zone="Asia/Tokyo", allow_writes=True)
    state = "SELECT current_setting('TimeZone'), current_setting('application_name'), pg_backend_pid()"
    (seen,) = {tuple(api.rows(state)[0]) for _ in range(10)}
    assert seen[:2] == ("Asia/Tokyo", f"trunkline: {api.user.username}")
    api.rows("SELECT litter(false)")
    api.error("SELECT litter(true)")
    api.query("DO $$ BEGIN PERFORM litter(false); END $$")
    with psycopg.connect(url, autocommit=True) as other:
        other.execute("INSERT INTO retired VALUES (1)")
        assert other.execute(state).fetchone() == ("UTC", "", int(seen[2]))
        assert other.execute("SHOW statement_timeout").fetchone() == ("0",)
        assert other.execute("SELECT count(*) FROM pg_locks WHERE locktype = 'advisory'").fetchone() == (0,)


def test_the_encoding_holds_after_a_reset(connect, postgres):
    postgres.sql(f"CREATE DATABASE {(name := unique('latin'))} ENCODING 'LATIN1' TEMPLATE template0")
    with postgres.bouncer() as port:
        api = connect(postgres.url(name, port=port))
        assert [api.rows("SELECT length('thé'), chr(233)") for _ in range(3)] == [[["3", "é"]]] * 3


def test_timeouts_and_hang_ups_stop_the_query(connect, postgres, url):
    assert "57014" in connect(url, timeout=1).error(sleep())
    api, query = connect(url), sleep()
    with api.pending("/mcp/v1", call(query)):
        eventually(lambda: postgres.running(query))
    eventually(lambda: not postgres.running(query), 5)
    assert api.rows("SELECT 1") == [["1"]]
