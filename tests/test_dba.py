"""Plans, health, the workload and index advice."""

import json
import re
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest
from django.contrib.auth.models import Permission

from tests.support.api import unique
from tests.support.postgres import Postgres
from tests.support.processes import eventually

EVENTS = """
    CREATE TABLE "Event" AS SELECT n AS id, n % 300 AS "Kind", n % 311 AS place, '{}'::json AS body
    FROM generate_series(1, 100000) n;
    ANALYZE "Event"
"""


@pytest.fixture(scope="module")
def dba(connect, new_user):
    def dba(url, **fields):
        api = new_user()
        tools = ["check_health.use", "top_queries.use", "suggest_indexes.use"]
        api.user.user_permissions.add(*Permission.objects.filter(codename__in=tools))
        return connect(url, api, **fields)

    return dba


def test_a_plan_reads_as_postgresqls_own(root, postgres):
    query = """
        SELECT p.state, count(*) FROM product p LEFT JOIN stock s ON s.product_id = p.id
        WHERE p.id IN (SELECT id FROM retired) AND p.price > (SELECT max(id) FROM product) GROUP BY 1 ORDER BY 2 DESC
    """

    def nodes(lines):
        return [re.sub(r"^[ >-]*(InitPlan \d+: )?", "", line) for line in lines if "(cost=" in line]

    plan = root.tool("execute_explain", query=query, analyze=False)["data"]["plan"]
    assert nodes(plan.split("\n")) == nodes(line for (line,) in postgres.sql(f"EXPLAIN {query}", "shop"))


def test_execute_explain(root):
    text = root.text("execute_explain", query="SELECT * FROM product WHERE id + 0 = 5;")
    assert re.search(r"Execution Plan:\n={80}\nSeq Scan on product .* rows=1 loops=1\)\n  Filter: ", text)
    assert "\n  Rows Removed by Filter: 299\n" in text
    assert re.search(r"Buffers: shared (hit|read)=\d", text)
    assert "Analysis" not in text
    plan = root.tool("execute_explain", query="SELECT 1", format="json")["data"]["plan"]
    assert json.loads(plan)[0]["Plan"]["Actual Loops"] == 1


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        ("DELETE FROM product", "only a SELECT"),
        ("ANALYZE product", "only a SELECT"),
        ("SELECT * INTO twin FROM product", "read-only"),
        ("SELECT pg_read_file('PG_VERSION')", "volatile"),
        ("SELECT nope", "POSITION: 8"),
    ],
)
def test_execute_explain_refuses(root, query, cause):
    assert cause in root.tool("execute_explain", query=query)["error"]


def test_plan_findings(connect, postgres, own_shop):
    postgres.sql(f"{EVENTS}; ALTER DATABASE {own_shop} SET work_mem = '64kB'", own_shop)
    api = connect(postgres.url(own_shop))
    for query, finding in {
        'SELECT * FROM "Event" WHERE id = 5': "Seq Scan on Event: it reads 100,000 rows to keep 1.",
        'SELECT * FROM "Event" ORDER BY place': "Sort: it spilled",
        'SELECT * FROM "Event" WHERE id + 0 = id': "expected 500 rows and got 100,000",
        'SELECT count(*) FROM "Event" a JOIN "Event" b USING (id)': "Raise work_mem",
        'SELECT * FROM product p JOIN "Event" e ON e.id + p.id < 0 WHERE p.id < 4': "discards 300,000 pairs",
    }.items():
        assert finding in api.text("execute_explain", query=query).partition("Analysis:")[2]


def health(api, *checks):
    reply = api.tool("check_health", checks=list(checks))
    return {check["name"]: (check["status"], " ".join(check["findings"])) for check in reply["data"]["checks"]}


@pytest.fixture(params=["postgres", "extended_postgres"])
def patient(request):
    """An empty database on each version of PostgreSQL."""
    postgres, name = request.getfixturevalue(request.param), unique("patient")
    postgres.sql(f"CREATE DATABASE {name}")
    return postgres, name


def test_a_healthy_database(dba, patient):
    postgres, name = patient
    postgres.sql(
        "CREATE TABLE t (id serial PRIMARY KEY, a int, b int); CREATE INDEX ON t (a, b); CREATE INDEX ON t (b)", name
    )
    report = health(dba(postgres.url(name)))
    assert {status for status, _ in report.values()} == {"ok"}
    assert len(report) == 11
    assert re.match(r"[1-9]\d* of \d+ connections", report["connections"][1])
    assert "0.0% of the way to wraparound" in report["wraparound"][1]


def test_an_ailing_database(dba, patient):
    postgres, name = patient
    with postgres.connect(name) as connection:
        for statement in [
            "CREATE TABLE t (id serial PRIMARY KEY, a int, b text) WITH (autovacuum_enabled = off)",
            "CREATE INDEX t_a ON t (a); CREATE INDEX t_ab ON t (a, b); CREATE INDEX t_id ON t (id)",
            "CREATE INDEX t_some ON t (a) WHERE a > 5; CREATE INDEX t_pattern ON t (b text_pattern_ops)",
            "CREATE TABLE u (a int UNIQUE DEFERRABLE, UNIQUE (a), UNIQUE NULLS NOT DISTINCT (a))",
            "INSERT INTO t (a, b) SELECT n % 2, repeat(md5(n::text), 5) FROM generate_series(1, 60000) n",
            "DELETE FROM t WHERE id % 10 > 0; ANALYZE t",
            "ALTER SEQUENCE t_id_seq AS bigint; SELECT setval('t_id_seq', 2000000000)",
        ]:
            connection.execute(statement)
        with pytest.raises(psycopg.errors.UniqueViolation):
            connection.execute("CREATE UNIQUE INDEX CONCURRENTLY t_broken ON t (a)")
        connection.execute("SELECT pg_stat_force_next_flush()")  # or its counts could be added to those of ANALYZE
    postgres.sql("ANALYZE t", name)
    api = dba(postgres.url(name))
    report = {check: text for check, (status, text) in health(api).items() if status == "warning"}
    assert re.search(r"\bt takes 1\d MB and needs about 1\d\d\d kB", report["bloat"])
    assert "t_ab takes" in report["bloat"]
    assert "t has 54000 dead rows" in report["dead_rows"]
    assert "t_pattern on t" in report["unused_indexes"]
    assert "t_pkey" not in report["unused_indexes"]
    assert report["duplicate_indexes"] == "t_a on t adds nothing to t_ab. t_id on t adds nothing to t_pkey."
    assert report["invalid_indexes"].startswith("t_broken on t")
    assert report["sequences"].startswith("t_id_seq is at 2000000000, and ends at 2147483647.")

    with postgres.connect(name) as holder, ThreadPoolExecutor() as executor, holder.transaction():
        holder.execute("LOCK t")
        executor.submit(postgres.sql, "TABLE t", name)
        eventually(lambda: f"on t, held up by process {holder.info.backend_pid}." in health(api, "locks")["locks"][1])
        assert health(api)["locks"][0] == "warning"  # no check waits behind the lock


def test_a_lesser_role_is_told_what_it_cannot_see(dba, postgres, own_shop):
    postgres.sql("CREATE SEQUENCE hidden; INSERT INTO hr.employee SELECT generate_series(1, 300000); ANALYZE", own_shop)
    report = health(dba(postgres.url(own_shop, "clerk")))
    assert {check for check, (status, _) in report.items() if status != "ok"} == {"sequences", "connections", "bloat"}
    assert report["bloat"][0] == "unknown"
    assert "pg_monitor" in report["connections"][1]


def test_replication_lag(dba):
    with Postgres(fsync="off") as postgres, Postgres(primary=postgres) as replica:
        api = dba(postgres.url())
        eventually(lambda: "is streaming" in health(api, "replication")["replication"][1])
        assert health(dba(replica.url()), "replication")["replication"][0] == "ok"
        replica.sql("SELECT pg_wal_replay_pause()")
        postgres.sql("SELECT pg_logical_emit_message(true, 'filler', repeat('x', 70000000))")
        status, text = health(api, "replication")["replication"]
        assert (status, bool(re.search(r"6\d MB behind", text))) == ("warning", True)


def test_a_missing_extension_is_named_with_how_to_add_it(dba, postgres):
    api = dba(postgres.url("shop"))
    assert re.search("shared_preload_libraries.*CREATE EXTENSION pg_stat_statements", api.tool("top_queries")["error"])
    assert "CREATE EXTENSION hypopg" in api.tool("suggest_indexes", query="SELECT 1")["error"]


def test_top_queries(dba, extended_postgres):
    postgres, name = extended_postgres, unique("busy")
    postgres.sql(f"CREATE DATABASE {name}")
    postgres.sql('CREATE SCHEMA "Stats"; CREATE EXTENSION pg_stat_statements SCHEMA "Stats"', name)
    api = dba(postgres.url(name))
    direct = 'SELECT count(*) > 0 FROM "Stats".pg_stat_statements'
    postgres.sql('SELECT "Stats".pg_stat_statements_reset()', name)
    assert api.rows(direct) == [["t"]]
    postgres.sql("SELECT pg_sleep(0.3)", name)
    with postgres.connect(name) as connection:
        for number in range(30):
            connection.execute(f"SELECT {number} AS often")
    postgres.sql(f"CREATE ROLE {name} PASSWORD $$hunter2$$", name)
    slowest, commonest = (
        api.tool("top_queries", sort_by=measure, limit=1)["data"]["queries"] for measure in ("mean_time", "calls")
    )
    assert [(query["query"], float(query["mean_ms"]) >= 300) for query in slowest] == [("SELECT pg_sleep($1)", True)]
    assert [(query["query"], query["calls"]) for query in commonest] == [("SELECT $1 AS often", "30")]
    assert f"CREATE ROLE {name} PASSWORD [hidden]" in api.text("top_queries", limit=50)
    assert "credentials" in api.error(direct)


@pytest.mark.parametrize("pooled", [False, True])
def test_suggest_indexes(dba, extended_postgres, pooled):
    postgres, name = extended_postgres, unique("slow")
    postgres.sql(f"CREATE DATABASE {name}")
    postgres.install("hypopg", database=name)
    postgres.sql(EVENTS, name)
    query = """SELECT id FROM "Event" e WHERE "Kind" = 7 AND place = 9 AND body IS NOT NULL"""
    with postgres.bouncer() as port:
        api = dba(postgres.url(name, port=port if pooled else None), pool_size=1)
        (index,) = api.tool("suggest_indexes", query=query)["data"]["indexes"]
        assert index["definition"] in (f'CREATE INDEX ON "Event" ({c})' for c in ('"Kind", place', 'place, "Kind"'))
        assert index["costAfter"] < index["costBefore"] / 50
        # No hypothetical index lingers, and no real one was built.
        assert "Seq Scan" in api.text("execute_explain", query=query, analyze=False)
        assert "query rejected" in api.tool("suggest_indexes", query='DELETE FROM "Event"')["error"]
        postgres.sql(index["definition"], name)
        assert "No B-tree index" in api.text("suggest_indexes", query=query)
