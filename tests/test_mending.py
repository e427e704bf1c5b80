"""A small model's slips are mended, right queries are left right, and figures that it made up are withdrawn."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from chats import figures
from llmproxy.models import ModelEntry
from tests.support.api import unique
from tests.support.processes import eventually
from tests.support.vendors import sql

TABLES = """
    CREATE TABLE poets (id int PRIMARY KEY, name text, born int);
    CREATE TABLE book (book_id int, title text, year int, pages int, sold int, bought_on date);
    CREATE TABLE wrote (poet_id int, book_id int);
    CREATE TABLE port (id int PRIMARY KEY, port_name text);
    CREATE TABLE trip (miles int, origin int REFERENCES port, goal int REFERENCES port);
    INSERT INTO poets VALUES (1, 'Sappho', -630), (2, 'Ovid', -43), (3, 'Homer', NULL);
    INSERT INTO book VALUES (1, 'Amores', 2001, 15, 2, '2020-05-01'), (2, 'Fasti', 2002, 27, 4, '2021-05-01');
    INSERT INTO wrote VALUES (2, 1), (2, 2);
    INSERT INTO port VALUES (1, 'Ostia'), (2, 'Tomis');
    INSERT INTO trip VALUES (900, 1, 2);
"""


@pytest.fixture(scope="module")
def ask(connect, postgres, vendors):
    postgres.sql(f"CREATE DATABASE {(name := unique('poetry'))}")
    postgres.sql(TABLES, name)
    api, aids = connect(postgres.url(name)), dict.fromkeys(["must_query", "lean_tools", "mend_sql"], True)
    entry = ModelEntry.objects.create(provider="openai", name=unique("small"), **aids)
    eventually(lambda: entry.name in api.get("/v1/models").text)

    def ask(query, answer="Done.", question="Well?", model=entry.name, chat=None):
        vendors.script(sql(query), sql("SELECT 'again'") if answer is None else answer, "Done.")
        return api.ask(question, chat, model=model)

    ask.api, ask.vendors = api, vendors
    yield ask
    entry.delete()


@pytest.mark.parametrize(
    ("slip", "rows"),
    [
        ("SELECT p.name, count(*) FROM poets p JOIN book b ON p.id = b.book_id GROUP BY p.name", [["Ovid", "2"]]),
        ("SELECT p.name, count(*) FROM poets p JOIN book b ON p.id = b.poet GROUP BY p.name", [["Ovid", "2"]]),
        ("SELECT count(*) FROM book WHERE poets.name = 'Ovid'", [["2"]]),
        ("SELECT x.name FROM poets p WHERE born = -43", [["Ovid"]]),
        ("SELECT poet_name FROM poets WHERE born = -43", [["Ovid"]]),
        ("SELECT sum(pages) FROM book JOIN years ON years.id = book.year", [["42"]]),
        ("SELECT max(book_id) FROM book JOIN wrote ON book.book_id = wrote.book_id", [["2"]]),
        ("SELECT count(*) FROM book b WHERE sold = 2 JOIN wrote w ON w.book_id = b.book_id;", [["1"]]),
        ("SELECT round(sum(sold) / count(*) / 2, 1) FROM book", [["1.5"]]),
        ("SELECT max(EXTRACT(YEAR FROM year)), max(year(bought_on)) FROM book", [["2002", "2021"]]),
        ("SELECT pages FROM book ORDER BY pages DESC LIMIT 1", [["Fasti", "27"]]),
        ("SELECT sum(sold) FROM book GROUP BY year ORDER BY year", [["2001", "2"], ["2002", "4"]]),
    ],
)
def test_a_slip_is_mended_and_the_step_shows_what_ran(ask, slip, rows):
    (step,) = ask(slip).steps
    assert step["result"]["rows"] == rows == ask.api.rows(step["result"]["query"])


@pytest.mark.parametrize(
    "query",
    [
        "SELECT name, count(book_id) FROM poets LEFT JOIN wrote ON poet_id = id GROUP BY name ORDER BY 2",
        "SELECT title, pages / 10 AS bucket FROM book WHERE sold IN ((sold + 1) / 2, sold)",
        "SELECT count(*) FROM poets p JOIN book b ON p.id > b.book_id",
        "SELECT pages AS title FROM book ORDER BY title",
        "SELECT a.name FROM poets a JOIN poets b ON a.id = b.id + 1",
        "SELECT name FROM poets p WHERE NOT EXISTS (SELECT FROM wrote WHERE poet_id = p.id AND born < 0)",
        "WITH book AS (SELECT 1 AS n) SELECT n FROM book",
        "SELECT title, sold AS born FROM book ORDER BY born",
        "SELECT count(*) FROM pg_class JOIN book ON relpages = pages",
        "SELECT title FROM book UNION SELECT name FROM poets",
    ],
)
def test_a_right_query_runs_as_it_was_written(ask, query):
    assert ask(query).steps[0]["result"]["query"] == query


@pytest.mark.parametrize(
    "query",
    [
        "SELECT port.port_name FROM trip",
        "SELECT book.name FROM book",
        "SELECT (",
        "SELECT sum(pages) FROM leaflet",
        "SELECT count(*) FROM poets p JOIN prize z ON z.poet_id = p.id",
        "SELECT count(*) FROM poets p WHERE p.sold > 1",
        "SELECT 1 FROM poets p JOIN book b ON b.book_id = w.book_id JOIN wrote w ON w.poet_id = p.id AND p.born > 0",
    ],
)
def test_what_could_be_mended_in_two_ways_goes_back_to_the_model(ask, query):
    assert [step["status"] for step in ask(query, None).steps] == ["error", "success"]


def test_a_strong_models_query_is_its_own(ask):
    assert ask("SELECT 1 / 2", model="scripted-gpt").steps[0]["result"]["rows"] == [["0"]]


def test_a_column_that_the_question_asks_for_and_no_table_has_is_declined(ask):
    assert "doesn't hold that" in ask("SELECT isbn FROM book", question="List the books' ISBNs.").text
    for slip, question in [
        ("SELECT isbn FROM book", "List the books."),
        ("SELECT seiten FROM book", "Wie viele Seiten?"),
        ('SELECT id FROM poets WHERE name = "Ovid"', "Is Ovid a poet?"),
        ("SELECT sum(sold) AS earned FROM book HAVING earned > 1", "Have the books earned anything?"),
    ]:
        assert ask(slip, None, question).text == "Done."


def test_a_small_model_is_not_pushed_from_a_true_zero_to_another_value(ask):
    assert ask("SELECT count(*) FROM book WHERE title = 'Unfasti'", "None.").text == "None."
    assert ask.vendors.requests[1].get("tool_choice", "auto") == "auto"


def test_an_invented_figure_is_withdrawn(ask):
    answer = ask("SELECT title, pages FROM book", "They have 52 pages in all.", chat=(chat := ask.api.new_chat()))
    assert "clear" in answer.names
    assert ask.api.messages(chat)["data"][1]["text"].startswith("The answer is in the query's rows.")
    assert ask("SELECT sum(pages) FROM book", "They have 42 pages in all.").text == "They have 42 pages in all."


@settings(max_examples=200)
@given(st.decimals(100, 10**9, places=4), st.integers(0, 4), st.sampled_from([",.", ".,", "\u2019.", " ,"]))
def test_a_figure_is_known_however_it_is_rounded_and_written(number, places, marks):
    written = f"{number:,.{places}f}".translate(str.maketrans(",.", marks))
    assert figures.are_grounded(f"It is ${written}.", f"total\n{number}")
    assert not figures.are_grounded(f"It is ${number * 3 + 7:.2f}.", f"total\n{number}")
