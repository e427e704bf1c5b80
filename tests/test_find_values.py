"""Stored values: found by name, shown with the schema, and offered when a filter misses."""

import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from accounts import permissions
from tests.support.api import unique
from tests.support.processes import eventually
from tests.support.vendors import Say, sql

TABLES = """
    CREATE TYPE tier AS ENUM ('Gold', 'Silver');
    CREATE TABLE label (name text, city varchar(40), tier tier, api_key text, "Trade Name" text);
    INSERT INTO label VALUES
        ('Sony Music', 'Zürich', 'Gold', 'hunter2', 'O''Brien & Sons'), ('Studio 12', 'Zürich', 'Gold', 'hunter2', ''),
        ('Hi-Fi Harbor', 'São Paulo', 'Silver', 'hunter2', NULL), ('Мелодия', 'Zürich', 'Gold', 'hunter2', NULL),
        ('Straßenklang', 'São Paulo', 'Gold', 'hunter2', NULL), ('Sony Classical', 'Zürich', 'Gold', 'hunter2', NULL);
    CREATE TABLE customer AS SELECT md5(n::text) AS name, (ARRAY['open', 'closed'])[1 + n / 30001] AS state
        FROM generate_series(1, 60000) n;
    INSERT INTO customer VALUES ('Amélie Poulain', 'open');
    CREATE TABLE payroll AS SELECT 'Zürich' AS office FROM generate_series(1, 9);
    ANALYZE;
    GRANT SELECT ON label, customer TO clerk;
"""


@pytest.fixture(scope="module")
def api(connect, postgres):
    postgres.sql(f"CREATE DATABASE {(name := unique('labels'))}")
    postgres.sql(TABLES, name)
    return connect(postgres.url(name, "clerk"))


def found(api, value, **where):
    return [match["value"] for match in api.tool("find_values", value=value, **where)["data"]["matches"]]


@pytest.mark.parametrize(
    ("written", "stored"),
    [
        ("zurich", ["Zürich"]),
        ("SAO PAULO", ["São Paulo"]),
        (unicodedata.normalize("NFD", "Zürich"), ["Zürich"]),
        ("hifi harbour", ["Hi-Fi Harbor"]),
        ("strassenklang", ["Straßenklang"]),
        ("мелодия", ["Мелодия"]),
        ("obrien", ["O'Brien & Sons"]),
        ("Sony", ["Sony Music", "Sony Classical"]),
        ("sony clasical", ["Sony Classical"]),
        ("gold", ["Gold"]),
        ("hunter2", []),
        ("'; DROP TABLE label; --", []),
        ("%", []),
    ],
)
def test_a_name_finds_what_is_stored(api, written, stored):
    assert found(api, written, table="Label") == stored


@settings(max_examples=8)
@given(st.integers(0, 13), st.sampled_from(["", "x"]))
def test_one_slip_anywhere_still_finds_a_name_among_many(api, at, slip):
    name = "amelie poulain"
    assert found(api, name[:at] + slip + name[at + 1 :], table="customer", column="name")[0] == "Amélie Poulain"


def test_only_what_the_role_reads_is_searched(api):
    assert api.text("find_values", value="zurich").endswith("\n\nlabel.city = 'Zürich'")
    assert "no table payroll" in api.tool("find_values", value="zurich", table="payroll")["error"]
    assert "These are: name, city" in api.tool("find_values", value="a", table="label", column="api_key")["error"]


def test_a_slow_column_is_named_and_the_others_are_searched(connect, postgres, own_shop):
    postgres.sql("CREATE VIEW slow AS SELECT pg_sleep(30)::text AS nap", own_shop)
    api = connect(postgres.url(own_shop), timeout=1)
    assert api.tool("find_values", value="nothing like it")["data"]["unsearched"] == ["slow.nap"]
    assert found(api, "P12")[0] == "p12"


def test_values_need_the_right_to_query(api, connect, postgres):
    other = connect(postgres.url(api.database.dbname, "clerk"))
    other.user.user_permissions.add(
        *(permissions.named(f"tools.{one}.use").get() for one in ("find_values", "get_schema_info"))
    )
    other.user.groups.clear()
    eventually(lambda: "tools.query_database.use" in str(other.tool("find_values", value="zurich")["error"]))
    assert "Zürich" not in other.text("get_schema_info")


def test_small_sets_come_with_the_schema(api, vendors):
    vendors.script("Hm.")
    api.ask("What did hifi harbor earn?")
    (request,) = vendors.requests
    for schema in (api.text("get_schema_info"), request["system"][0]["text"]):
        assert "city character varying(40) ('São Paulo', 'Zürich')" in schema
        assert "state text ('closed', 'open', …)" in schema
        assert not any(value in schema for value in ("hunter2", "Sony", "office"))
    assert "label.name = 'Hi-Fi Harbor'" in request["messages"][0]["content"][0]["text"]


@pytest.mark.parametrize(
    ("query", "nearest"),
    [
        ("SELECT name FROM label WHERE city = 'zurich'", "label.city = 'Zürich'"),
        ("SELECT count(*), max(name) FROM public.label l WHERE l.city IN ('Zurich')", "label.city = 'Zürich'"),
        ("SELECT 1 WHERE EXISTS (SELECT FROM label WHERE lower(city) LIKE '%sao%')", "label.city = 'São Paulo'"),
        ("""SELECT 1 FROM label WHERE "Trade Name" ILIKE 'obrien%'""", """label."Trade Name" = 'O''Brien & Sons'"""),
        ("SELECT 1 FROM label WHERE name = 'Zürich'", "label.city = 'Zürich'"),
        ("SELECT 1 FROM label WHERE name = 'Quux'", "nothing like it was found"),
    ],
)
def test_an_empty_result_names_the_nearest_values(api, query, nearest):
    assert nearest in api.text("query_database", query=query)
    assert len(api.query(query)["unmatched"]) == 1


@pytest.mark.parametrize(
    "query",
    [
        "SELECT 1 FROM label WHERE city = 'Zürich' AND name = 'Hi-Fi Harbor'",
        "SELECT 1 FROM label WHERE api_key = 'hunter'",
        "WITH label AS (SELECT 'Bern' AS city) SELECT 1 FROM label WHERE city = 'zurich'",
    ],
)
def test_a_result_that_is_truly_empty_gets_no_note(api, query):
    assert {"note", "unmatched"}.isdisjoint(api.query(query))


def test_several_good_matches_are_put_to_the_user(api, vendors):
    vendors.script(Say(calls=[("find_values", {"value": "sony"})]), "Fine.")
    answer = api.ask("What did Sony earn?", chat := api.new_chat())
    choice = answer.last("selection_required")
    assert (choice["searchTerm"], [item["name"] for item in choice["items"]]) == (
        "sony",
        ["Sony Music", "Sony Classical"],
    )
    steps = api.messages(chat)["data"][1]["thinkingSteps"]
    assert [(step["name"], step["status"]) for step in steps] == [
        ("find_values", "success"),
        ("ask_user_to_choose", "success"),
    ]
    assert api.ask("I mean Sony Music.", chat).text == "Fine."


@pytest.mark.parametrize("given", [{"value": "sony", "all": True}, {"value": "sony music"}, {"value": "Studio 13"}])
def test_the_user_is_not_asked_needlessly(api, vendors, given):
    vendors.script(Say(calls=[("find_values", given)]), "Fine.")
    assert api.ask("Go on.").last("done")["reason"] == "end_turn"


def test_a_strong_model_judges_its_own_empty_result(api, vendors):
    vendors.script(sql("SELECT 1 FROM label WHERE name = 'Sony'"), "Both, then.")
    assert api.ask("Sony?").text == "Both, then."
    assert "label.name = 'Sony Classical'" in str(vendors.requests[1]["messages"][-1])
