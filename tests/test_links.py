"""Links to the records that a query returns."""

import asyncio

import pytest
from django.core.exceptions import ValidationError
from django.core.management import call_command

from accounts.cache import propagated
from accounts.callers import caller_for
from databases import links
from databases.links import Link
from databases.models import RecordLink
from mcpgateway.tool import Call
from mcpgateway.tools.queries import Query, query_database
from tests.support.api import unique
from tests.support.processes import eventually
from tests.test_exports import run

SCHEMA = """
    CREATE TABLE account (id integer PRIMARY KEY, name text, parent_id integer REFERENCES account);
    INSERT INTO account VALUES (1, 'Acme', NULL), (2, 'Bolt', 1), (3, NULL, NULL);
    CREATE TABLE payment (payer integer REFERENCES account, payee integer REFERENCES account, amount integer);
    INSERT INTO payment VALUES (1, 2, 10), (1, NULL, 20);
    CREATE VIEW big AS SELECT id AS number, name FROM account WHERE id = 1;
    CREATE TABLE "Page" (slug text, "Full Name" text);
    INSERT INTO "Page" VALUES ('a/b?c#d é%', '{slug}'), ('..', 'up'), ('.', 'here'), ('', 'empty'), ('...', 'dots');
    CREATE TABLE tag (word text);
    INSERT INTO tag VALUES ('..');
    CREATE SCHEMA old;
    CREATE TABLE old.account AS TABLE account;
    CREATE TABLE old.bin AS SELECT 4 AS aisle, 5 AS shelf;
"""
TEMPLATES = [
    ("account", "https://crm.example/{id}", "{name}"),
    ("big", "/big/{number}", "Big: {name}"),
    ("Page", "/{slug}/view", "{Full Name}"),
    ("tag", "/tags?q={word}", ""),
    ("old.bin", "/bins/{aisle}/{shelf}", ""),
]
ACME, BOLT = Link("https://crm.example/1", "Acme", ["1", "Acme"]), Link("https://crm.example/2", "Bolt", ["2", "Bolt"])
ONE, TWO, THREE = (Link(f"https://crm.example/{n}", f"account {n}", [n]) for n in "123")


@pytest.fixture(scope="module")
def crm_url(postgres):
    postgres.sql(f"CREATE DATABASE {(name := unique('crm'))}")
    postgres.sql(SCHEMA, name)
    return postgres.url(name)


@pytest.fixture(scope="module")
def crm(connect, crm_url):
    api = connect(crm_url)
    for table, url, title in TEMPLATES:
        api.database.record_links.create(table=table, url=url, title=title)
    asyncio.run(propagated())
    return api


def linked(api, query, wanted=True, **arguments):
    async def work(_):
        call = Call(await caller_for.get(api.user.pk), "chat", linked=[] if wanted else None)
        assert (await query_database(call, Query(query=query, **arguments))).rows
        return call.linked

    return run(api, work)


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("SELECT * FROM account ORDER BY id", [ACME, BOLT, THREE]),
        ("SELECT name AS id, id AS n FROM account a WHERE id = 1", [ACME]),
        ("SELECT id, name FROM account WHERE id = (SELECT min(id) FROM account)", [ACME]),
        ("WITH a AS (SELECT * FROM account) SELECT id, name FROM a WHERE id = 2", [BOLT]),
        ("SELECT id FROM account WHERE id = 1", [ONE]),
        ("SELECT name, id + 0 AS id FROM account", []),
        ("SELECT 1 AS id", []),
        ("TABLE old.account", []),
        ("TABLE big", [Link("/big/1", "Big: Acme", ["1", "Acme"])]),
        ("TABLE old.bin", [Link("/bins/4/5", "bin 4, 5", ["4", "5"])]),
        ("SELECT aisle FROM old.bin", []),
        # Foreign keys
        ("TABLE payment", [ONE, TWO]),
        ("SELECT payer, name, sum(amount) FROM payment JOIN account a ON payer = a.id GROUP BY 1, 2", [ACME]),
        ("SELECT p.payer, p.payee, name FROM payment p, account a WHERE a.id = p.payee AND amount > 0", [ONE, BOLT]),
        ("WITH t AS (TABLE payment) SELECT t.payer, name FROM t JOIN account ON account.id = t.payer", [ACME]),
        # The name could be another record's
        ("SELECT payer, name FROM payment JOIN account ON id = payee", [ONE]),
        ("SELECT payer, name FROM payment JOIN account ON id = payer OR id = payee", [ONE]),
        (
            "SELECT p.payer, a.name FROM payment p JOIN account a ON a.id = p.payee "
            "JOIN (SELECT number AS id FROM big) b ON b.id = p.payer",
            [ONE],
        ),
        ("SELECT parent_id, name FROM account WHERE id = 2", [ONE]),
        ("SELECT a.id, b.name FROM account a JOIN account b ON b.id = a.parent_id", [TWO]),
        ("WITH c AS (TABLE account) SELECT a.id, b.name FROM c a JOIN c b ON b.id = a.parent_id", [TWO]),
        ("SELECT a.aisle, b.shelf FROM old.bin a, old.bin b", []),
        # Values stay values
        (
            'TABLE "Page"',
            [
                Link("/a%2Fb%3Fc%23d%20%C3%A9%25/view", "{slug}", ["a/b?c#d é%", "{slug}"]),
                Link("/%2E%2E%2E/view", "dots", ["...", "dots"]),
            ],
        ),
        ("TABLE tag", [Link("/tags?q=%2E%2E", "tag ..", [".."])]),
    ],
)
def test_records(crm, caplog, query, expected):
    assert linked(crm, query) == expected
    assert not caplog.records


def test_only_the_returned_page(crm):
    assert linked(crm, "SELECT id, name FROM account ORDER BY id", limit=1, offset=1) == [BOLT]


def test_nothing_is_looked_up_unless_links_are_wanted_and_set(crm, connect, crm_url, monkeypatch):
    monkeypatch.setattr(links, "find", None)
    assert linked(crm, "TABLE account", wanted=False) is None
    assert linked(connect(crm_url), "TABLE account") == []


@pytest.mark.parametrize("name", ["_templates", "_PLACES"])
def test_a_failure_leaves_the_query_alone(crm, monkeypatch, caplog, name):
    monkeypatch.setattr(links, name, b"broken")
    assert linked(crm, "TABLE account") == []
    assert "record links" in caplog.text


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        *(
            (url, "Start with")
            for url in ("javascript:{id}", "//x.example/{id}", "{id}://x", "https:///{id}", "a/{id}")
        ),
        *((url, "in the host") for url in ("https://{id}.example/", "https://x.example{id}", "http://x:{id}/")),
        *((url, "backslashes") for url in ("/\\x.example/{id}", "/\t/x.example/{id}")),
        *((url, "in pairs") for url in ("/{id", "/{}", "/{{id}}")),
        ("/accounts", "Name the column"),
    ],
)
def test_bad_urls(url, cause):
    with pytest.raises(ValidationError, match=cause):
        RecordLink(table="account", url=url).clean_fields(exclude=["database"])


def test_staff_edit_links_on_the_databases_page(staff, connect, crm_url):
    api = connect(crm_url)
    page = f"/admin/databases/database/{api.database.pk}/change/"
    form = {name: value for name, value in staff.get(page).context["adminform"].form.initial.items() if value}

    def post(**link):
        fields = {"TOTAL_FORMS": 1, "INITIAL_FORMS": 0} | {f"0-{name}": value for name, value in link.items()}
        return staff.post(page, form | {f"record_links-{name}": value for name, value in fields.items()})

    assert linked(api, "TABLE account") == []
    assert "no table or view Account" in post(table="Account", url="/{id}").text
    assert "no column name.__class__" in post(table="account", url="/{id}", title="{name.__class__}").text
    assert "in the host" in post(table="account", url="https://{id}/").text
    assert post(table="public.account", url="https://crm.example/{id}", title="{name}").status_code == 302
    assert eventually(lambda: linked(api, "TABLE account")) == [ACME, BOLT, THREE]


def test_the_migrations_match_the_models():
    call_command("makemigrations", "databases", check=True, dry_run=True)
