from datetime import date

import psycopg
import pytest
from django.conf import settings

from config.demo import business
from databases.models import Database
from databases.targets import Target
from tests.support.processes import eventually


@pytest.fixture(scope="module")
def analyst(deployment, new_user):
    api = new_user()
    deployment.output("seed", "--grant", api.user.username)  # the server has seeded it once already
    eventually(lambda: "empty" in api.error(""))
    return api


def test_three_years_of_revenue_seeded_once(analyst):
    ((lines, months, early),) = analyst.rows("""
        SELECT count(*), count(DISTINCT month), count(*) FILTER (WHERE month < date_trunc('month', released_on))
        FROM statement_lines JOIN releases USING (release_id)
    """)
    assert (round(int(lines), -3), months, early) == (200_000, "36", "0")
    assert analyst.rows("SELECT count(*) FROM accounts WHERE account_name LIKE 'Northlight%'") == [["3"]]


def test_it_has_keys_comments_an_enum_and_a_view(analyst):
    schema = analyst.text("get_schema_info")
    for sign in (
        "REFERENCES artists(artist_id)",
        "-- First day of the month",
        "('single', 'ep', 'album')",
        "VIEW revenue",
    ):
        assert sign in schema


def test_its_role_can_only_read_the_demo(server):
    conninfo = Target.of(Database.objects.get(name="demo")).conninfo()
    with psycopg.connect(conninfo, autocommit=True) as connection:
        for statement in ("DELETE FROM stores", "CREATE TABLE t ()", "CREATE TEMP TABLE t ()", "TABLE pg_authid"):
            with pytest.raises(psycopg.errors.InsufficientPrivilege):
                connection.execute(statement)
    with pytest.raises(psycopg.OperationalError, match="permission denied for database"):
        psycopg.connect(conninfo, dbname=settings.OWN_DATABASE["dbname"])
    with pytest.raises(psycopg.OperationalError, match="password authentication failed"):
        psycopg.connect(conninfo, user=settings.OWN_DATABASE["user"])


@pytest.mark.parametrize("today", [date(2028, 2, 29), date(2031, 12, 31)])
def test_it_can_be_generated_on_any_day(today):
    tables = business.generate(today)
    releases = next(rows for name, rows in tables if name == "releases")
    assert max(release[-1] for release in releases) < today
