"""Ordinary analytic queries are never refused, and return what PostgreSQL returns."""

import itertools
import re

from tests.support import defog
from tests.support.api import unique

EXPRESSIONS = r"""
    upper(label) ; initcap(label) ; split_part(label, 'p', 2) ; regexp_replace(label, '\d', '#', 'g') ; md5(label)
    format('%s: %L', id, label) ; concat_ws('-', id, label) ; lpad(label, 8, '.') ; position('1' IN label)
    substring(label FROM 2 FOR 3) ; trim(BOTH 'p' FROM label) ; label ILIKE 'P1%' ; label SIMILAR TO 'p(1|2)%'
    overlay(label PLACING 'x' FROM 1) ; label COLLATE "C" ; encode(sha256(label::bytea), 'base64') ; normalize(label)
    round(price, 1) ; ceil(sqrt(id)) ; ln(id) ; power(id, 2) ; width_bucket(price, 0, 500, 5) ; mod(id, 7)
    greatest(id, 5) ; nullif(id, 3) ; coalesce(state::text, 'none') ; CASE WHEN id < 9 THEN 'few' END
    date_trunc('month', date '2026-01-01' + id) ; extract(isodow FROM date '2026-01-01' + id) ; to_char(price, '999D9')
    age(date '2026-01-01' + id, date '2020-01-01') ; make_date(2026, 1, 1) + id ; to_timestamp(id) AT TIME ZONE 'CET'
    date_bin('1 hour', to_timestamp(id * 999), '2000-01-01') ; to_date('202601', 'YYYYMM')
    (date '2026-01-01', date '2026-02-01') OVERLAPS (date '2026-01-01' + id, interval '1 day')
    now() > to_timestamp(id) ; current_date - id
    jsonb_build_object('id', id) ->> 'id' ; to_jsonb(p) #>> '{label}' ; jsonb_path_exists(to_jsonb(p), '$.id')
    json_value(to_jsonb(p), '$.label') ; array_position(ARRAY[1, 2], id) ; (string_to_array(label, '1'))[1]
    id = ANY (ARRAY[1, 2]) ; int4range(0, 10) @> id ; to_tsvector('english', label) @@ websearch_to_tsquery('p1')
    pg_size_pretty(id::int8) ; pg_typeof(price)::text ; current_user::text ; (p).label ; triple(id) ; label_of(id)
    (SELECT count(*) FROM unnest(ARRAY[id, 1])) ; EXISTS (SELECT FROM stock s WHERE s.product_id = p.id)
    lag(price) OVER (ORDER BY id) ; ntile(4) OVER (ORDER BY id) ; percent_rank() OVER (ORDER BY id)
    sum(price) OVER (ORDER BY id ROWS BETWEEN 2 PRECEDING AND CURRENT ROW) ; stddev(price) OVER ()
    corr(id, price) OVER ()
    (SELECT mode() WITHIN GROUP (ORDER BY n) FROM generate_series(1, id) n) ; count(*) FILTER (WHERE id > 5) OVER ()
"""
SHAPES = [
    "SELECT {} FROM product p ORDER BY id",
    "WITH t AS MATERIALIZED (SELECT {} AS v FROM product p) SELECT v, count(*) FROM t "
    "GROUP BY ROLLUP (v) ORDER BY 1, 2;",
    "SELECT DISTINCT ON (v) v, n FROM (SELECT {} AS v FROM product p) t, LATERAL (VALUES (1), (2)) l (n) ORDER BY v, n",
    "(SELECT {0} FROM product p) EXCEPT ALL (SELECT {0} FROM product p WHERE id > 9) "
    "ORDER BY 1 FETCH FIRST 5 ROWS WITH TIES",
]


def own_rows(connection, query):
    with connection.cursor().copy(f"COPY ({query.rstrip('; ')}\n) TO STDOUT") as copy:
        return [list(row) for row in copy.rows()]


def test_a_spread_of_functions_and_shapes(root, postgres):
    expressions = re.split(r" ; |\n +", EXPRESSIONS.strip())
    assert len(expressions) * len(SHAPES) > 250
    with postgres.connect("shop") as connection:
        for expression, shape in itertools.product(expressions, SHAPES):
            query = shape.format(expression)
            assert root.rows(query, limit=1000) == own_rows(connection, query)


def test_every_gold_query_of_defogs_sql_eval(shared, connect, postgres):
    folder = shared / "data/defog-sql-eval"
    questions = sorted(defog.questions(folder), key=lambda question: question["db_name"])
    assert len(questions) > 200
    for source, group in itertools.groupby(questions, lambda question: question["db_name"]):
        postgres.sql(f"CREATE DATABASE {(name := unique(source))}")
        api = connect(postgres.url(name))
        queries = [query for question in group for query in defog.spelled_out(question["query"])]
        if not (dump := folder / f"databases/{source}.sql").exists():
            # Without its tables, a query that gets past the guard shows it by reaching the server.
            assert all("SQLSTATE 42P01" in api.error(query) for query in queries)
            continue
        with postgres.connect(name) as connection:
            postgres.sql(dump.read_text(), name)
            for query in queries:
                assert sorted(api.rows(query, limit=1000), key=str) == sorted(own_rows(connection, query), key=str), (
                    query
                )
