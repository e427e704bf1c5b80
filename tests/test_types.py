"""A value of every built-in type comes out as COPY prints it."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from psycopg.sql import Literal

from tests.support.api import table

text = st.text(st.characters(codec="utf-8", exclude_characters="\0") | st.sampled_from("\t\n\r\\\"',{} "), max_size=8)
small = st.integers(-999, 999)
point = st.builds("({},{})".format, small, st.floats(-1e6, 1e6))
infinite = st.sampled_from(["infinity", "-infinity"])
dates = st.dates().map(str) | infinite | st.builds("{:04}-03-15 BC".format, st.integers(1, 4000))
times = st.times().map(str) | st.just("24:00")
zones = st.builds("{:+03}:30".format, st.integers(-12, 12))
moments = st.datetimes().map(str) | infinite | st.just("294276-12-31 23:59")
bits = st.text("01", max_size=70)
documents = st.recursive(
    st.none() | st.integers() | text, lambda inner: st.lists(inner) | st.dictionaries(text, inner), max_leaves=4
)


def signed(width):
    return st.integers(-(2 ** (width - 1)), 2 ** (width - 1) - 1)


def hexadecimal(size):
    return st.binary(min_size=size, max_size=size).map(lambda octets: octets.hex(":"))


def ranges(values):
    return st.just("empty") | st.builds('["{}",)'.format, values) | st.builds('(,"{}")'.format, values)


RANGES = {
    "int4": small,
    "int8": signed(60),
    "num": st.decimals(allow_nan=False),
    "date": dates,
    "ts": moments,
    "tstz": moments,
}
VALUES = {
    **dict.fromkeys(["text", "varchar", "bpchar", "name", "char", "refcursor"], text),
    **dict.fromkeys(["oid", "xid", "xid8", "cid"], st.integers(0, 2**32 - 1)),
    **dict.fromkeys(["json", "jsonb"], documents.map(json.dumps) | st.just('{"n": 12345678901234567.890}')),
    **dict.fromkeys(["lseg", "box", "path", "polygon"], st.builds("({},{})".format, point, point)),
    **dict.fromkeys(["bit", "varbit"], bits),
    **dict.fromkeys(["inet", "cidr"], st.ip_addresses()),
    **dict.fromkeys(["int2vector", "oidvector"], st.builds("{} {}".format, st.integers(0, 99), st.integers(0, 99))),
    **dict.fromkeys(["txid_snapshot", "pg_snapshot"], st.builds("3:{}:3".format, st.integers(4, 2**30))),
    **dict.fromkeys(
        map(
            "reg{}".format, "class collation config dictionary namespace oper operator proc procedure role type".split()
        ),
        st.integers(1, 4000),
    ),
    **{f"{name}range": ranges(values) for name, values in RANGES.items()},
    **{f"{name}multirange": ranges(values).map("{{{}}}".format) for name, values in RANGES.items()},
    "bool": st.booleans(),
    "int2": signed(16),
    "int4": signed(32),
    "int8": signed(64),
    "float4": st.floats(width=32),
    "float8": st.floats(),
    "numeric": st.decimals(allow_nan=False) | st.just("NaN"),
    "money": st.decimals(-(10**15), 10**15, places=2),
    "bytea": st.binary().map(lambda octets: rf"\x{octets.hex()}"),
    "uuid": st.uuids(),
    "date": dates,
    "time": times,
    "timetz": st.builds("{}{}".format, times, zones),
    "timestamp": moments,
    "timestamptz": moments,
    "interval": st.builds("{} months {} days {} microseconds".format, small, small, signed(50)),
    "point": point,
    "line": st.builds("{{1,{},{}}}".format, small, small),
    "circle": st.builds("<{},{}>".format, point, st.integers(0, 99)),
    "macaddr": hexadecimal(6),
    "macaddr8": hexadecimal(8),
    "tid": st.builds("({},{})".format, st.integers(0, 2**31), st.integers(0, 999)),
    "pg_lsn": st.builds("{:X}/{:X}".format, st.integers(0, 2**31), st.integers(0, 2**31)),
    "tsvector": st.sampled_from([r"a:1A 'it''s' b\\c", ""]),
    "tsquery": st.sampled_from(["a & !(b <-> 'é')", "x:*"]),
    "jsonpath": text.map(lambda key: f"$.a ? (@ == {json.dumps(key)})"),
    "aclitem": st.sampled_from(["postgres=arwd/postgres", "=r*/postgres"]),
    "xml": text.map(lambda content: f"<a>\t\\{content.encode().hex()}\n</a>"),
}
# Only the server can make a value of these.
INTERNAL = {
    *("pg_node_tree", "pg_ndistinct", "pg_dependencies", "pg_mcv_list", "gtsvector"),
    *("pg_brin_bloom_summary", "pg_brin_minmax_multi_summary"),
}


def test_the_list_is_every_built_in_type(postgres):
    names = postgres.sql(
        "SELECT typname FROM pg_type WHERE oid < 10000 AND typtype IN ('b', 'r', 'm') AND typname !~ '^_'"
    )
    assert {name for (name,) in names} == VALUES.keys() | INTERNAL


@pytest.fixture(scope="module")
def pair(request, connect):
    """A user and a direct connection, to the same server."""
    postgres = request.getfixturevalue(request.param)
    with postgres.connect() as connection:
        yield connect(postgres.url()), connection


def assert_as_copy_prints(api, connection, query):
    with connection.cursor().copy(f"COPY ({query}) TO STDOUT (HEADER)") as copy:
        assert table(api, query) + "\n" == b"".join(copy).decode()
    with connection.cursor().copy(f"COPY ({query}) TO STDOUT") as copy:
        assert api.rows(query) == [list(row) for row in copy.rows()]


# The embedded server is built without XML.
@pytest.mark.parametrize(
    ("pair", "name"),
    [("extended_postgres" if name == "xml" else "postgres", name) for name in VALUES],
    indirect=["pair"],
)
@settings(max_examples=15)
@given(data=st.data())
def test_alone_in_an_array_and_in_a_record(pair, name, data):
    values = data.draw(st.lists(st.none() | VALUES[name].map(str), min_size=1, max_size=3))
    rows = ", ".join(f'({Literal(value).as_string()}::pg_catalog."{name}")' for value in values)
    assert_as_copy_prints(*pair, f"SELECT v, ARRAY[v, v], ROW(v, 1) FROM (VALUES {rows}) t (v)")


@pytest.mark.parametrize("pair", ["postgres"], indirect=True)
def test_values_that_only_the_server_makes(pair):
    assert_as_copy_prints(
        *pair, "SELECT proargdefaults, pg_sleep(0) FROM pg_proc WHERE pronargdefaults > 0 ORDER BY oid LIMIT 5"
    )
