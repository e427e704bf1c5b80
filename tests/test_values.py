"""Values arrive as PostgreSQL's own text."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from psycopg.sql import Literal

from tests.support.api import table, unique


@pytest.fixture
def root(any_root):
    return any_root


def copied(postgres, query):
    with postgres.connect("shop") as connection, connection.cursor().copy(f"COPY ({query}) TO STDOUT (HEADER)") as copy:
        return b"".join(copy).decode().removesuffix("\n")


@pytest.mark.parametrize(
    ("expression", "value"),
    [
        ("9007199254740995::bigint", "9007199254740995"),
        ("0::numeric(18, 9)", "0.000000000"),
        ("98765432109876543.21::numeric", "98765432109876543.21"),
        ("""'{"n":98765432109876543.21}'::jsonb""", '{"n": 98765432109876543.21}'),
        ("'11111111-2222-4333-8444-5555555555ab'::uuid", "11111111-2222-4333-8444-5555555555ab"),
        (r"'\xff0042'::bytea", r"\xff0042"),
        ("'-infinity'::timestamptz", "-infinity"),
        ("date '0753-04-21 BC'", "0753-04-21 BC"),
        ("time '24:00'", "24:00:00"),
        ("'NaN'::float8", "NaN"),
        ("'-Infinity'::float8", "-Infinity"),
        ("'NaN'::numeric", "NaN"),
        ("true", "t"),
        ("NULL", None),
        ("''", ""),
    ],
)
def test_a_value_is_exact(root, expression, value):
    assert root.rows(f"SELECT {expression}") == [[value]]


def test_null_empty_text_and_separators_stay_apart(root):
    query = r"SELECT v FROM (VALUES (NULL), (''), ('NULL'), ('\N'), (E'x\ty\nz')) t (v)"
    assert table(root, query).split("\n") == ["v", r"\N", "", "NULL", r"\\N", r"x\ty\nz"]


def test_columns_of_one_name_are_all_kept_with_their_types(root):
    result = root.query("SELECT a.id, b.id, a.state FROM product a JOIN product b ON b.id = a.id + 1 WHERE a.id = 1")
    assert result["rows"] == [["1", "2", None]]
    assert [tuple(column.values()) for column in result["columns"]] == [
        ("id", "integer"),
        ("id", "integer"),
        ("state", "status"),
    ]


def test_an_empty_result_keeps_its_columns(root):
    assert root.text("query_database", query="SELECT id FROM retired").endswith("Results (0 rows):\nid")
    assert root.rows("SELECT") == [[]]


cells = st.none() | st.text(st.sampled_from("\t\n\r\b\f\v\\N. \x01é€😀\u2028'\""), max_size=5)


@given(st.integers(1, 3).flatmap(lambda width: st.lists(st.tuples(*[cells] * width), min_size=1, max_size=4)))
def test_any_text_is_written_as_copy_writes_it(root, postgres, rows):
    query = "VALUES " + ", ".join(f"({', '.join(Literal(cell).as_string() for cell in row)})" for row in rows)
    assert table(root, query) == copied(postgres, query)
    assert root.rows(query) == [list(row) for row in rows]


@pytest.mark.parametrize("encoding", ["LATIN1", "SQL_ASCII"])
def test_old_encodings_give_text_or_name_the_encoding(connect, postgres, encoding):
    name = unique("old")
    postgres.sql(f"CREATE DATABASE {name} ENCODING '{encoding}' TEMPLATE template0")
    postgres.sql(r"CREATE TABLE word AS VALUES (1, 'plain'), (2, E'th\351')", name)
    api = connect(postgres.url(name))
    assert api.rows("SELECT column2 FROM word WHERE column1 = 1") == [["plain"]]
    if encoding == "LATIN1":
        assert api.rows("SELECT column2 FROM word WHERE column2 = 'thé'") == [["thé"]]
    else:
        assert 'encoding "UTF8"' in api.error("SELECT column2 FROM word")
