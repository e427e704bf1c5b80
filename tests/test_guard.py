"""Read-only holds even when the connection's role is a superuser, and ordinary analytics still run."""

import asyncio

import pytest
from hypothesis import given
from hypothesis import strategies as st

from core.errors import TrunklineError
from databases import statements
from tests.support.processes import eventually


@pytest.mark.parametrize(
    "query",
    [
        "DELETE FROM product",
        "INSERT INTO retired VALUES (1)",
        "WITH gone AS (DELETE FROM product RETURNING id) SELECT count(*) FROM gone",
        "SELECT * INTO twin FROM product",
        "SELECT 1 INTO twin UNION SELECT 2",
        "EXPLAIN ANALYZE DELETE FROM product",
        "EXPLAIN ANALYZE SELECT * INTO twin FROM product",
        "EXPLAIN ANALYZE CREATE TABLE twin AS SELECT 1",
        "SELECT * FROM product FOR UPDATE",
        "COMMIT; INSERT INTO retired VALUES (1)",
        "SELECT 1; SELECT 2",
        "SET TRANSACTION READ WRITE",
        "SET search_path = pg_catalog",
        "DO $$ BEGIN INSERT INTO retired VALUES (1); END $$",
        "CALL anything()",
        "COPY product TO STDOUT",
        "LISTEN news",
        "PREPARE later AS SELECT 1",
        "VACUUM product",
        "LOAD 'plpgsql'",
    ],
)
def test_anything_but_a_read_is_refused(any_root, postgres, query):
    assert any_root.error(query).startswith("query rejected: ")
    state = "SELECT (SELECT count(*) FROM product), (SELECT count(*) FROM retired), to_regclass('twin')"
    assert postgres.sql(state, "shop") == [(300, 0, None)]


def test_a_function_that_writes_meets_the_read_only_transaction(any_root):
    assert "SQLSTATE 25006" in any_root.error("SELECT retire()")
    assert any_root.rows("SELECT count(*) FROM retired") == [["0"]]


def test_a_query_cannot_close_the_subquery_that_caps_it(root):
    assert "42601" in root.error("SELECT * FROM product) AS a, (SELECT 1")
    assert "NUL" in root.error("SELECT 1\0; DELETE FROM product")


@pytest.mark.parametrize(
    "query",
    [
        "SELECT pg_read_file({})",
        "SELECT * FROM pg_read_file({})",
        "SELECT * FROM ROWS FROM (pg_catalog.pg_read_file({}))",
        "SELECT shop.pg_catalog.PG_READ_FILE /* spaced */ ({})",
        'SELECT "pg_read_file"({})',
        r'SELECT U&"pg\005fread_fil\+000065"({})',
        "SELECT U&\"pg!005fread_file\" UESCAPE '!' ({})",
        "SELECT ({}::text).pg_read_file",
        "SELECT (ARRAY[{}::text])[1].pg_read_file",
        "SELECT f.pg_read_file FROM concat({}) f",
        "WITH w AS (SELECT 1 ORDER BY length(pg_read_file({}))) TABLE w",
        "VALUES (coalesce(NULL, pg_read_file({})))",
        "EXPLAIN ANALYZE SELECT pg_read_file({})",
        "SELECT ('SELECT to_tsvector(pg_read_file(' || quote_literal({}) || '))').ts_stat",
    ],
)
def test_a_server_file_stays_unread_however_the_call_is_spelled(any_root, postgres, query):
    probe = postgres.folder / "probe.txt"
    probe.write_text("private")
    query = query.format(f"'{probe}'")
    assert postgres.sql(query, "shop")  # the server itself would run it
    assert any_root.error(query).startswith("query rejected: ")


@pytest.mark.parametrize(
    "call",
    [
        "set_config('transaction_read_only', 'off', true)",
        "pg_advisory_lock(7)",
        "pg_terminate_backend(0)",
        "pg_reload_conf()",
        "pg_ls_dir('.')",
        "lo_get(1)",
        "nextval('anything')",
        "pg_notify('a', 'b')",
        "query_to_xml('TABLE pg_authid', true, true, '')",
        "table_to_xml('pg_authid', true, true, '')",
        "schema_to_xml('pg_catalog', true, true, '')",
    ],
)
def test_a_refusal_names_the_function(root, call):
    assert root.error(f"SELECT {call}").startswith(f"query rejected: {call.partition('(')[0]}() ")


@pytest.mark.parametrize(
    "relation",
    [
        "pg_authid",
        "pg_catalog.pg_shadow",
        "pg_user_mappings",
        "information_schema.user_mapping_options",
        "pg_subscription",
        "pg_foreign_data_wrapper",
        "pg_hba_file_rules",
        "pg_toast.pg_toast_1418",
        "pg_stats",
        "pg_statistic",
    ],
)
def test_catalogs_with_credentials_are_refused(root, relation):
    assert "credentials" in root.error(f"SELECT count(*) FROM (TABLE {relation}) t")


def test_statistics_are_open_to_a_role_that_cannot_read_passwords(clerk):
    assert clerk.rows("SELECT count(*) FROM pg_stats WHERE tablename = 'pg_authid'") == [["0"]]


def test_settings_are_refused_only_while_one_holds_a_password(root, clerk, postgres):
    queries = [
        "SHOW ALL",
        "SHOW primary_conninfo",
        "TABLE pg_settings",
        "SELECT current_setting('primary_' || 'conninfo')",
    ]
    assert all(map(root.rows, queries))
    try:
        postgres.sql("ALTER SYSTEM SET primary_conninfo = 'password=standby'")
        postgres.sql("SELECT pg_reload_conf()")
        eventually(lambda: postgres.sql("SHOW primary_conninfo") != [("",)])
        assert all("credentials" in root.error(query) for query in queries)
        assert clerk.rows("SELECT current_setting('TimeZone')") == [["UTC"]]
    finally:
        postgres.sql("ALTER SYSTEM RESET primary_conninfo")
        postgres.sql("SELECT pg_reload_conf()")


@pytest.mark.parametrize(
    ("query", "row"),
    [
        ("SELECT percentile_cont(0.5) WITHIN GROUP (ORDER BY id) FROM product", ["150.5"]),
        ("SELECT triple(2), label_of(3), (4).triple", ["6", "p3", "12"]),
        ("""SELECT 'drop; delete' AS "update" -- ; DELETE""", ["drop; delete"]),
        ("""SELECT '"InsertStmt":{"relname":"pg_authid"' AS "intoClause" """, ['"InsertStmt":{"relname":"pg_authid"']),
        ("SELECT 'pg_read_file(1)' AS pg_read_file", ["pg_read_file(1)"]),
        ("SELECT t.system, t.timeofday FROM (VALUES (1, 2)) t (system, timeofday)", ["1", "2"]),
        ("SELECT count(*) FROM product TABLESAMPLE system (100)", ["300"]),
        (
            "SELECT random() < 1, clock_timestamp() >= now(), pg_table_size('product') > 0, pg_sleep(0)",
            ["t", "t", "t", ""],
        ),
        ("WITH RECURSIVE n (i) AS (SELECT 1 UNION SELECT i + 1 FROM n WHERE i < 4) SELECT sum(i) FROM n", ["10"]),
        ("SHOW transaction_read_only", ["on"]),
        ("EXPLAIN (COSTS OFF) SELECT 1", ["Result"]),
    ],
)
def test_ordinary_reads_run(any_root, query, row):
    assert any_root.rows(query) == [row]


def test_a_secret_among_a_databases_settings(connect, postgres, own_shop):
    postgres.sql(f"ALTER DATABASE {own_shop} SET app.jwt_secret = 'hunter2'")
    api = connect(postgres.url(own_shop))
    errors = [api.error(query) for query in ("SHOW app.jwt_secret", "TABLE pg_db_role_setting", "TABLE pg_roles")]
    postgres.sql(f"ALTER DATABASE {own_shop} RESET ALL")
    assert all("credentials" in error for error in errors)
    assert api.rows("TABLE pg_roles")


def test_staff_can_allow_a_volatile_function(connect, postgres, root):
    assert "volatile" in root.error("SELECT pg_jit_available()")
    assert connect(postgres.url(), extra_functions="lo_get, pg_jit_available").rows("SELECT pg_jit_available()")


def test_an_own_name_for_a_built_in_function_is_no_way_round(connect, postgres, own_shop):
    api = connect(postgres.url(own_shop))
    assert "does not exist" in api.error("SELECT peek('PG_VERSION')")
    postgres.sql("CREATE FUNCTION peek(text) RETURNS text STRICT LANGUAGE internal AS 'pg_read_file_all'", own_shop)
    assert "volatile" in api.error("SELECT peek('PG_VERSION')")


def test_the_server_reads_strings_as_the_guard_does(connect, postgres, own_shop):
    postgres.sql(f"ALTER DATABASE {own_shop} SET standard_conforming_strings = off")
    rows = connect(postgres.url(own_shop)).rows(r"SELECT 'a\', ', pg_read_file($$PG_VERSION$$) --'")
    assert rows == [["a\\", ", pg_read_file($$PG_VERSION$$) --"]]


def test_extensions(connect, extended_postgres):
    api = connect(extended_postgres.url())
    assert "does not exist" in api.error("SELECT dblink_get_connections()")
    extended_postgres.install("dblink", "tablefunc", "pageinspect", "postgis", "postgis_raster", "pg_trgm")
    extended_postgres.sql(
        "CREATE FUNCTION pivot(text) RETURNS SETOF tablefunc_crosstab_2 "
        "STABLE LANGUAGE c AS '$libdir/tablefunc', 'crosstab'"
    )
    for query in [
        "SELECT dblink_get_connections()",
        "SELECT * FROM crosstab('SELECT 1, 1, 1') t (a int, b int)",
        "SELECT * FROM crosstab2('SELECT 1, 1, 1')",
        "SELECT * FROM pivot('SELECT 1, 1, 1')",
        "SELECT get_raw_page('pg_authid', 0)",
        "SELECT ST_MapAlgebraExpr(ST_AddBand(ST_MakeEmptyRaster(1, 1, 0, 0, 1), '8BUI'::text), '8BUI', '(SELECT 1)')",
        "SELECT ST_ValueCount('some_table', 'rast')",
        "SELECT AddGeometryColumn('t', 'g', 4326, 'POINT', 2)",
    ]:
        assert api.error(query).startswith("query rejected: ")
    assert api.rows("SELECT ST_ClusterKMeans(ST_Point(0, 0), 1) OVER ()") == [["0"]]
    assert api.rows("""
        SELECT ST_AsText(ST_Centroid(ST_Union(g))), round(ST_X(ST_Transform(ST_SetSRID(ST_Point(1, 0), 4326), 3857))),
               round(ST_Distance('POINT(0 0)'::geography, 'POINT(0 1)')), ST_NPoints(ST_GeneratePoints(ST_Union(g), 3)),
               ST_AsGeoJSON('POINT(1 2)'::geometry), similarity('word', 'word')
        FROM ST_MakeEnvelope(0, 0, 2, 2) g WHERE g && ST_Buffer(g, 1)
    """) == [["POINT(1 1)", "111319", "110574", "3", '{"type":"Point","coordinates":[1,2]}', "1"]]


def test_long_queries_run_and_absurd_ones_get_a_quick_refusal(root):
    assert root.rows("SELECT 0" + "+1" * 500) == [["500"]]
    assert root.rows("SELECT count(*) FROM (" + " UNION ALL ".join(["SELECT 1"] * 1000) + ") u") == [["1000"]]
    assert root.rows(f"SELECT count(*) FROM product WHERE id IN ({', '.join(map(str, range(50_000)))})") == [["300"]]
    assert "nested too deeply" in root.error("SELECT 0" + "+1" * 249_000)
    assert "42601" in root.error("SELECT " + "(" * 100_000)
    assert "limit is 500,000" in root.error("SELECT 1" + " " * 500_000)


def reading(sql):
    try:
        return asyncio.run(statements.parse(sql))
    except TrunklineError:
        return None


@given(
    st.lists(
        st.sampled_from(
            ["#", "f#(#)", "t.c#", "'#'", "$a#$, g(), $a#$", r'U&"\006#"()', "(SELECT # FROM t#)", "#e#", "#.#"]
        ),
        min_size=1,
        max_size=3,
    ),
    st.randoms(),
)
def test_a_remembered_reading_is_the_one_that_parsing_would_give(parts, random):
    def fill():
        return "".join(random.choice("12") if c == "#" else c for c in f"SELECT {', '.join(parts)};").encode()

    reading(fill())
    other = fill()
    assert statements.recall(other) in (None, reading(other))
