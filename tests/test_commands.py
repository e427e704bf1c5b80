"""Commands that cannot do their job say why in one line."""

import io

import pytest
from django.core.management import call_command

from core.errors import TrunklineError
from databases.models import Database
from tests.support.api import unique
from tests.support.postgres import PASSWORD
from tests.support.processes import Deployment, free_port
from tests.support.vendors import Say, sql


def one_line(done):
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (1, "", 1), done.stderr
    return done.stderr


def refusal(*arguments):
    with pytest.raises(TrunklineError) as caught:
        call_command(*arguments)
    return str(caught.value)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("TRUNKLINE_RATE_API", "fast"),
        ("TRUNKLINE_RATE_MCP", "0/min"),
        ("TRUNKLINE_DEFAULT_PROVIDER", "nobody"),
        ("TRUNKLINE_DATABASE_URL", "mysql://root:hunter2@localhost/x"),
        ("TRUNKLINE_DATA_DIR", "/dev/null/data"),
        ("TRUNKLINE_DATA_DIR", "~absent/data"),
        ("OPENAI_BASE_URL", "localhost:8080"),
        ("ANTHROPIC_API_KEY", "sk-hunter2 oops"),
    ],
)
def test_a_bad_setting(deployment, name, value):
    line = one_line(deployment.run("serve", "--port", "0", **{name: value}))
    assert name in line
    assert "hunter2" not in line


def test_a_default_provider_without_its_key(deployment):
    done = deployment.run("serve", TRUNKLINE_DEFAULT_PROVIDER="anthropic", ANTHROPIC_API_KEY="")
    assert "ANTHROPIC_API_KEY" in one_line(done)


def test_text_in_the_wrong_encoding(tmp_path):
    deployment = Deployment(tmp_path)
    assert "not valid text" in one_line(deployment.run("token", "caf\udce9"))
    (tmp_path / ".env").write_text("TRUNKLINE_RATE_API=5/min", "utf-16")
    assert "Cannot read .env" in one_line(deployment.run("token", "admin"))


def test_a_busy_port(deployment, server):
    assert "Address already in use" in one_line(deployment.run("serve", "--port", str(server.port)))


def test_an_unreachable_own_database(deployment, postgres):
    line = one_line(deployment.run("serve", "--port", "0", TRUNKLINE_DATABASE_URL=postgres.url(port=free_port())))
    assert "Cannot reach Trunkline's own database" in line
    assert PASSWORD not in line


def test_users_and_tokens(root, monkeypatch):
    assert "already exists" in refusal("adduser", root.user.username)
    assert "valid username" in refusal("adduser", "two words")
    assert "no user 'absent'" in refusal("token", "absent")
    monkeypatch.setattr("sys.stdin", io.StringIO("\n"))
    assert "too short" in refusal("adduser", unique("user"), "--password-stdin")


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ((PASSWORD, "hunter2"), "password authentication failed"),
        ((PASSWORD, "a@hunter2"), "%40"),
        ((PASSWORD, "1/hunter2"), "%2F"),
        ((PASSWORD, "hunter2%"), "%25"),
        (("/shop", "/absent"), 'database "absent" does not exist'),
        (("/shop", "/shop?sslmode=sure"), "sslmode"),
        (("postgresql", "mysql"), "must look like"),
    ],
)
def test_adddatabase_tests_the_url_and_never_repeats_its_password(postgres, change, cause):
    name = unique("db")
    message = refusal("adddatabase", name, postgres.url("shop").replace(*change))
    assert cause in message
    assert "hunter2" not in message
    assert PASSWORD not in message
    assert not Database.objects.filter(name=name).exists()


def test_adddatabase_checks_names(postgres, root):
    assert "already exists" in refusal("adddatabase", root.database.name, postgres.url())
    assert "letters, digits" in refusal("adddatabase", "a.b", postgres.url())
    assert "no user" in refusal("adddatabase", unique("db"), postgres.url(), "--grant", "absent")


@pytest.mark.parametrize(("options", "rights"), [([], {"query"}), (["--allow-writes"], {"query", "write"})])
def test_adddatabase_grants(postgres, new_user, options, rights):
    name, user = unique("db"), new_user().user
    call_command("adddatabase", name, postgres.url(), "--grant", user.username, *options)
    assert user.get_user_permissions() == {f"databases.{name}.{right}" for right in rights}
    assert PASSWORD not in str(Database.objects.filter(name=name).values().get())


def test_ask_shows_the_sql_the_rows_and_the_answer(deployment, server, vendors):
    vendors.script(sql("SELECT count(*) FROM stores"), "There are \x1b[2J8 stores.")
    done = deployment.run("ask", "How many stores?", "--database", "demo")
    shown = "SQL: SELECT count(*) FROM stores\nResults (1 rows):\ncount\n8\n\nThere are \ufffd[2J8 stores.\n"
    assert (done.returncode, done.stdout, done.stderr) == (0, shown, "")


def test_ask_fails_in_one_line(deployment, server, vendors):
    assert "Access denied to database 'absent'" in one_line(deployment.run("ask", "?", "--database", "absent"))
    vendors.script(Say("Out of credit", status=402))
    assert "Out of credit" in one_line(deployment.run("ask", "?", "--database", "demo"))
