"""What a model is given, what a small one is helped with, and how either declines."""

import pytest

from llmproxy.models import ModelEntry
from tests.support.api import unique
from tests.support.curation import curating, parameter, verify
from tests.support.processes import eventually
from tests.support.vendors import Say, sql

FILLER = "".join(
    f"CREATE TABLE filler_{n} (id int, {', '.join(f'measurement_{m} numeric' for m in range(20))});" for n in range(40)
)
LIBRARY = """
    CREATE TABLE poet (id int PRIMARY KEY, name text);
    CREATE TABLE anthology (id int PRIMARY KEY, title text);
    CREATE TABLE x1 (p int REFERENCES poet, a int REFERENCES anthology);
    CREATE TABLE ship (ship_id int);  CREATE TABLE port (port_id int);  CREATE TABLE x2 (ship_id int, port_id int);
    INSERT INTO poet VALUES (1, 'Emily Brontë'), (2, 'Anne Brontë');
"""


@pytest.fixture(scope="module")
def library(connect, postgres):
    postgres.sql(f"CREATE DATABASE {(name := unique('library'))}")
    postgres.sql(FILLER + LIBRARY, name)
    return connect(postgres.url(name))


@pytest.fixture(scope="module")
def small(root):
    aids = {"must_query": True, "lean_tools": True, "mend_sql": True}
    entry = ModelEntry.objects.create(provider="openai", name=unique("small"), context=8192, max_output=600, **aids)
    eventually(lambda: entry.name in root.get("/v1/models").text)
    yield entry.name
    entry.delete()


def said(request):
    return str(request["messages"][-1]["content"])


@pytest.mark.parametrize(
    ("question", "tables"),
    [("Which poets are in no anthologies?", ["poet", "anthology", "x1"]), ("Ships by port", ["ship", "port", "x2"])],
)
def test_a_schema_too_large_gives_the_questions_tables_and_what_joins_them(library, vendors, small, question, tables):
    vendors.script(*[sql("SELECT 1"), "One."] * 2)
    library.ask(question, chat := library.new_chat(), model=small)
    library.ask("And last year?", chat, model=small)
    first, follow_up = vendors.requests[0], vendors.requests[2]
    assert first["messages"][0] == follow_up["messages"][0]  # so that it stays cached
    assert "measurement" not in str(first)
    for request in (first, follow_up):
        assert all(f"TABLE {table}\\n" in said(request).replace("\n", "\\n") for table in tables)


def test_notes_are_in_the_cached_part_and_similar_queries_with_the_question(connect, postgres, vendors, small):
    with curating(connect(postgres.url("shop"))) as api:
        api.post(api.notes, json={"text": "Cheap means under 4 francs."}).raise_for_status()
        cheap = "SELECT label FROM product WHERE price < $1"
        verify(api, "Which products are cheap?", cheap, parameter("below", "numeric", "4"))
        vendors.script("A.", "B.", sql(cheap.replace("$1", "3")), "C.")
        api.ask("List the cheap products.")
        api.ask("How many employees are there?")
        badged = api.ask("List the cheap products.", model=small)
    alike, unlike, for_small, _ = vendors.requests
    assert "Cheap means under 4 francs." in alike["system"][0]["text"] == unlike["system"][0]["text"]
    assert (cheap in said(alike), cheap in said(unlike), "price < 4" in said(for_small)) == (True, False, True)
    assert badged.steps[0]["result"]["verified"]["question"] == "Which products are cheap?"


def test_a_small_model_must_query_again_when_a_name_is_stored_otherwise(library, vendors, small):
    count = "SELECT count(*) FROM poet WHERE name = '{}'".format
    vendors.script(sql(count("emily bronte")), sql(count("Emily Brontë")), "One.")
    assert library.ask("How many?", model=small).text == "One."
    assert [request.get("tool_choice", "auto") for request in vendors.requests] == ["required", "required", "auto"]
    assert {tool["function"]["name"] for tool in vendors.requests[0]["tools"]} == {"query_database", "decline"}


def test_the_user_is_asked_on_a_small_models_behalf(library, vendors, small):
    vendors.script(sql("SELECT id FROM poet WHERE name = 'Bronte'"))
    items = library.ask("Which id?", model=small).last("selection_required")["items"]
    assert {item["name"] for item in items} == {"Emily Brontë", "Anne Brontë"}


@pytest.mark.parametrize(
    ("given", "text"), [({}, "This database doesn't hold that."), ({"message": "Das fehlt."}, "Das fehlt.")]
)
def test_declining_ends_the_turn_with_a_plain_sentence(root, vendors, given, text):
    vendors.script(Say(calls=[("decline", given)]), "Yes.")
    answer = root.ask("What is the weather?", chat := root.new_chat())
    assert (answer.text, answer.last("done")["reason"], len(vendors.requests)) == (text, "end_turn", 1)
    assert root.messages(chat)["data"][1]["text"] == text
    assert root.ask("Sure?", chat).text == "Yes."


@pytest.mark.parametrize(
    ("query", "told"),
    [
        ("SELECT generate_series(1, 1234);", "The result has 1234 rows."),
        ("SELECT 1 / (500 - n) FROM generate_series(1, 600) n WHERE 1 / (500 - n) = 0", "count them in SQL"),
    ],
)
def test_a_page_is_never_passed_off_as_the_total(root, vendors, query, told):
    vendors.script(sql(query), "Many.")
    root.ask("How many?")
    assert (told in said(vendors.requests[1]), "100 rows" in said(vendors.requests[1])) == (True, False)
