"""Starting and stopping, each test on a data folder of its own."""

import re
import signal
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import httpx
import psutil
import pytest

from accounts.models import AuditEvent
from tests.support.api import Answer, Api, call, events, sleep, unique
from tests.support.processes import Deployment, eventually
from tests.support.vendors import Say


@pytest.fixture
def fresh(tmp_path, vendors):
    # Too long for a socket's path, with awkward characters, and under a folder that only its owner may enter.
    return Deployment(tmp_path / ("données, 'd' " * 7) / "data", **vendors.settings())


def postmaster(deployment):
    with suppress(FileNotFoundError):
        return psutil.Process(int((deployment.folder / "postgres/18/postmaster.pid").read_text().split()[0]))


def test_the_first_run(fresh):
    with fresh.serve() as server, httpx.Client(follow_redirects=True) as browser:
        assert f"serving {server.url} " in server.log
        (link,) = re.findall(r"http://\S+/api/auth/link/\S+", server.log)
        assert httpx.get(link[:-1] + "x").status_code == 403
        assert "Choose a password" in browser.get(link).text
        assert httpx.get(link).status_code == 403
        form = dict.fromkeys(["new_password1", "new_password2"], "a long test passphrase")
        form["csrfmiddlewaretoken"] = browser.cookies["csrftoken"]
        assert browser.post(f"{server.url}/api/auth/first-password", data=form).url.path == "/"
        assert browser.get(f"{server.url}/api/auth/first-password").url.path == "/"
        assert postmaster(fresh).uids().effective != 0
        assert not postmaster(fresh).net_connections("inet")
    assert (fresh.folder / "secret.key").stat().st_mode & 0o077 == 0
    with fresh.serve() as server:
        assert "/api/auth/link/" not in server.log


@pytest.mark.parametrize("kind", ["uvicorn", "daphne"])
def test_a_signal_stops_everything(fresh, kind):
    for number in (signal.SIGINT, signal.SIGTERM):
        server = fresh.serve("--server", kind)
        assert postmaster(fresh)
        assert server.stop(number) == 0
        assert postmaster(fresh) is None
        assert len(server.log.splitlines()) == 2, server.log


def test_postgres_stops_only_when_its_last_user_has_gone(fresh):
    with ThreadPoolExecutor() as executor:  # started together, they also initialise and migrate once
        first, second = executor.map(lambda _: fresh.serve(), range(2))
    with second:
        first.stop()
        fresh.output("adduser", "analyst")
        assert httpx.get(f"{second.url}/health/ready").json() == {"status": "ready"}
    assert postmaster(fresh) is None


@pytest.mark.parametrize("postgres_too", [False, True])
def test_nothing_is_lost_to_kill_9(fresh, vendors, postgres_too):
    fresh.output("adduser", "analyst")
    token = fresh.output("token", "analyst")
    server = fresh.serve()
    api = Api(server.url, token)
    chat = api.new_chat()
    vendors.script("Kept.", Say([never := threading.Event()]), "Back.")
    api.ask("First", chat)
    with api.pending(f"/api/v1/chats/{chat}/stream", {"query": "Second"}):
        eventually(lambda: len(vendors.requests) == 2)
        server.stop(signal.SIGKILL)
    never.set()
    if postgres_too:
        for process in [postmaster(fresh), *postmaster(fresh).children()]:
            with suppress(psutil.NoSuchProcess):
                process.kill()
    with fresh.serve() as server:
        api = api.at(server)
        api.ask("Third", chat)
        assert [message["text"] for message in api.messages(chat)["data"]] == [
            *("First", "Kept."),
            *("Second", ""),
            *("Third", "Back."),
        ]
    assert postmaster(fresh) is None


def test_a_postgres_that_crashes_is_started_again(fresh):
    with fresh.serve() as server:
        postmaster(fresh).kill()
        eventually(lambda: (fresh.folder / "postgres.log").read_text().count("ready to accept") == 2)
        eventually(lambda: httpx.get(f"{server.url}/health/ready", timeout=20).is_success)
    assert postmaster(fresh) is None


@pytest.mark.parametrize("kind", ["uvicorn", "daphne"])
def test_stopping_saves_turns_cancels_queries_and_stores_the_audit(deployment, root, postgres, vendors, kind):
    server = deployment.serve("--server", kind)
    api, query = root.at(server), sleep()
    chat = api.new_chat()
    vendors.script(Say(["So far", never := threading.Event()]))
    with (
        server,
        socket.create_connection(("127.0.0.1", server.port)),  # open, and idle
        api.pending("/mcp/v1", call(query)),
        api.stream("POST", f"/api/v1/chats/{chat}/stream", json={"query": "Go"}) as response,
    ):
        stream = events(response)
        next(name for name, _ in stream if name == "chunk")
        eventually(lambda: postgres.running(query))
        assert server.stop() == 0
        assert kind == "daphne" or "shutting down" in Answer(stream).last("error")["message"]
    never.set()
    eventually(lambda: not postgres.running(query), 5)
    assert root.messages(chat)["data"][1]["text"] == "So far"
    assert AuditEvent.objects.get(arguments__contains=query).outcome == "cancelled"
    assert "Traceback" not in server.log


def test_an_outside_database_and_a_dotenv_file(fresh, postgres):
    name = unique("own")
    postgres.sql(f"CREATE DATABASE {name}")
    (fresh.folder / ".env").write_text(f"TRUNKLINE_DATABASE_URL={postgres.url(name)}\nTRUNKLINE_RATE_API=\n")
    with fresh.serve("--demo") as server:
        api = Api(server.url, fresh.output("token", "admin"))
        assert api.rows("SELECT current_user, count(*) FROM stores") == [[f"{name}_demo", "8"]]
    assert not (fresh.folder / "postgres").exists()
    assert postgres.sql(f"SELECT has_table_privilege('{name}_demo', 'accounts_user', 'SELECT')", name) == [(False,)]


def test_runserver(deployment, root):
    with deployment.serve("--noreload", command="runserver") as server:
        assert root.at(server).rows("SELECT 1") == [["1"]]
        assert httpx.get(f"{server.url}/health").headers["Server"] == "daphne"
