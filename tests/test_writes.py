"""Writes need a connection and a grant, are committed once, and are never cut or repeated."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from accounts.models import AuditEvent
from core.conninfo import connect_own
from databases import registration
from tests.support.api import call, unique
from tests.support.processes import eventually
from tests.support.relay import relay

COMMITTED = b"C\0\0\0\x0bCOMMIT"  # the server's message that says so


@pytest.fixture
def writer(connect, postgres, own_shop):
    return connect(postgres.url(own_shop), allow_writes=True, pool_size=1)


@pytest.fixture
def retired(postgres, own_shop):
    return lambda: postgres.sql("SELECT count(*) FROM retired", own_shop)[0][0]


def outcomes(api, query):
    rows = AuditEvent.objects.filter(username=api.user.username, arguments__contains=query).order_by("pk")
    return list(rows.values_list("outcome", "rows"))


def test_a_write_is_committed_reported_and_audited(writer, retired):
    query = "INSERT INTO retired VALUES (1), (2)"
    assert writer.text("query_database", query=query).endswith(
        "Statement executed successfully.\nCommand: INSERT 0 2\nRows affected: 2"
    )
    assert retired() == 2
    eventually(lambda: outcomes(writer, query) == [("started", None), ("ok", 2)])


def test_it_takes_both_the_connection_and_the_grant(writer, retired):
    writer.user.user_permissions.remove(*writer.user.user_permissions.filter(codename__endswith=".write"))
    eventually(lambda: "read-only" in (writer.tool("query_database", query="DELETE FROM retired")["error"] or ""))
    registration.save(writer.database, [writer.user])
    eventually(lambda: writer.tool("query_database", query="DELETE FROM retired")["data"])
    writer.database.allow_writes = False
    writer.database.save()
    eventually(lambda: "read-only" in (writer.tool("query_database", query="DELETE FROM retired")["error"] or ""))
    assert "25006" in writer.error("SELECT retire()")
    assert retired() == 0


def test_the_row_cap_never_cuts_a_write(writer, retired):
    moved = writer.query("WITH gone AS (DELETE FROM product RETURNING id) INSERT INTO retired SELECT id FROM gone")
    assert (moved["rowsAffected"], retired()) == (300, 300)
    query = "INSERT INTO retired SELECT generate_series(1, 2000) RETURNING id, repeat('x', 10000)"
    returning = writer.query(query, limit=2)
    assert (returning["rowCount"], returning["truncated"], returning["rowsAffected"], retired()) == (
        2,
        True,
        2000,
        2300,
    )
    assert "offset" not in writer.text("query_database", query=query, limit=1)
    assert "cannot be paged" in writer.error(query, offset=1)


def test_a_select_of_a_function_that_writes_runs_whole_and_once(writer, retired):
    assert writer.query("SELECT CASE WHEN n > 200 THEN retire() END FROM generate_series(1, 250) n")["truncated"]
    assert retired() == 50
    writer.query("CREATE VIEW retiring AS SELECT retire()")
    assert (writer.rows("TABLE retiring"), retired()) == ([["1"]], 51)
    writer.query("CREATE SEQUENCE ticket")
    assert [writer.rows("SELECT nextval('ticket')") for _ in range(2)] == [[["1"]], [["2"]]]


def test_what_a_write_reports_is_true(writer):
    assert "rowsAffected" not in writer.query("WITH d AS (DELETE FROM product RETURNING id) SELECT count(*) FROM d")
    assert writer.query("CREATE TABLE five AS SELECT generate_series(1, 5)")["rowsAffected"] == 5
    assert "does not exist, skipping" in writer.text("query_database", query="DROP TABLE IF EXISTS absent")
    assert "command" not in writer.query("EXPLAIN DELETE FROM five")
    trigger = (
        "CREATE TRIGGER t BEFORE UPDATE ON five FOR EACH ROW EXECUTE FUNCTION suppress_redundant_updates_trigger()"
    )
    assert writer.query(trigger)["command"] == "CREATE TRIGGER"


def test_a_cancel_that_comes_during_commit_does_not_hide_the_write(connect, postgres, own_shop, retired):
    committing, release = threading.Event(), threading.Event()

    def hold(data):
        if COMMITTED in data:
            committing.set()
            release.wait(20)
        return data

    with relay(postgres.port, down=hold) as port, ThreadPoolExecutor() as executor:
        api = connect(postgres.url(own_shop, port=port), allow_writes=True)
        result = executor.submit(api.text, "query_database", query="INSERT INTO retired VALUES (1)")
        assert committing.wait(20)
        api.post("/mcp", json={"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 1}})
        release.set()
        assert (result.result().endswith("Rows affected: 1"), retired()) == (True, 1)


def test_a_failed_write_leaves_nothing(writer, retired):
    assert "22012" in writer.error("INSERT INTO retired SELECT 1 / (200 - n) FROM generate_series(1, 300) n")
    assert "Nothing was written" in writer.error("INSERT INTO retired VALUES (1) RETURNING repeat('x', 20000000)")
    writer.query("ALTER TABLE retired ADD FOREIGN KEY (id) REFERENCES product DEFERRABLE INITIALLY DEFERRED")
    error = writer.error("INSERT INTO retired VALUES (999)")
    assert "SQLSTATE 23503" in error
    assert "DETAIL: Key (id)=(999)" in error
    assert retired() == 0


def test_a_schema_change_shows_at_once(writer):
    assert "note" not in writer.text("get_schema_info", table_name="retired")
    assert writer.query("ALTER TABLE retired ADD note text")["command"] == "ALTER TABLE"
    assert "note text" in writer.text("get_schema_info", table_name="retired")


@pytest.mark.parametrize(
    "query",
    [
        "BEGIN",
        "SET search_path = pg_catalog",
        "COPY product TO STDOUT",
        "INSERT INTO retired VALUES (1); COMMIT",
        "INSERT INTO retired SELECT length(pg_read_file('PG_VERSION'))",
        "CREATE TABLE loot AS TABLE pg_authid",
    ],
)
def test_the_guard_holds_for_writers(writer, query):
    assert writer.error(query).startswith("query rejected: ")


def test_a_committed_call_leaves_no_session_state(writer, postgres):
    writer.query("DO $$ BEGIN PERFORM litter(false); CREATE TEMP TABLE product (); END $$")
    assert writer.rows("SELECT (SELECT count(*) FROM product), count(*) FROM pg_prepared_statements") == [["300", "0"]]
    assert postgres.sql("SELECT count(*) FROM pg_locks WHERE locktype = 'advisory'") == [(0,)]


def test_other_tools_only_read_even_for_a_writer(writer, retired):
    assert "25006" in writer.tool("count_rows", table="product", where="retire() = 1")["error"]
    assert "25006" in writer.tool("execute_explain", query="SELECT retire()")["error"]
    assert retired() == 0


def test_a_hang_up_rolls_a_write_back(writer, postgres, retired):
    query = f"INSERT INTO retired SELECT 1 FROM pg_sleep(60) AS {unique('slow')}"
    with writer.pending("/mcp/v1", call(query)):
        eventually(lambda: postgres.running(query))
    assert writer.rows("SELECT count(*) FROM retired") == [["0"]]


def test_a_write_waits_for_its_audit_row(writer, retired):
    with ThreadPoolExecutor() as executor, connect_own() as own:
        with own.transaction():
            own.execute("LOCK accounts_auditevent")
            write = executor.submit(writer.query, "INSERT INTO retired VALUES (1)")
            with pytest.raises(TimeoutError):
                write.result(0.5)
            assert retired() == 0
        assert write.result()["rowsAffected"] == 1


@pytest.fixture
def cutting_relay(postgres):
    """The port of a relay to PostgreSQL that drops the connection in place of passing on a COMMIT's answer."""

    with relay(postgres.port, down=lambda data: b"" if COMMITTED in data else data) as port:
        yield port


def test_a_write_whose_outcome_is_unknown_says_so_and_is_not_repeated(
    connect, postgres, own_shop, retired, cutting_relay
):
    api, query = (
        connect(postgres.url(own_shop, port=cutting_relay), allow_writes=True),
        "INSERT INTO retired VALUES (7)",
    )
    api.rows("SELECT 1")  # a reused connection is the kind that a read would be retried on
    assert "may or may not have been applied" in api.error(query)
    assert retired() == 1
    eventually(lambda: outcomes(api, query) == [("started", None), ("unknown", None)])


def test_a_write_does_not_fall_back_to_another_database(writer, connect, postgres, retired):
    gone = connect(postgres.url(), writer).database
    name = gone.name
    writer.post("/api/databases/select", json={"name": name}).raise_for_status()
    registration.delete(gone)
    eventually(lambda: writer.query("SELECT 1")["database"] != name)
    assert f"you selected '{name}'" in writer.error("INSERT INTO retired VALUES (1)")
    assert retired() == 0
