"""Streams behind nginx with its default buffering, gzip, and a read timeout shorter than their silences."""

import subprocess
import threading

import pytest

from tests.support.api import Api
from tests.support.dialects import MODELS, OPENAI
from tests.support.processes import accepts, eventually, free_port, program
from tests.support.vendors import Say, sql


@pytest.fixture(scope="module")
def behind_nginx(root, server, tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("nginx"), free_port()
    paths = "".join(f"{kind}_temp_path {folder};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    (folder / "nginx.conf").write_text(
        f"""daemon off; master_process off; pid {folder}/pid; events {{}}
        http {{ access_log off; {paths} gzip on; gzip_types *;
            server {{ listen 127.0.0.1:{port}; location / {{ proxy_pass {server.url}; proxy_read_timeout 3s; }} }} }}"""
    )
    with subprocess.Popen([program("nginx"), "-e", "stderr", "-c", folder / "nginx.conf"]) as nginx:
        eventually(lambda: accepts(port))
        yield Api(f"http://127.0.0.1:{port}", root.token)
        nginx.terminate()


def test_a_turn_outlasts_a_slow_query(behind_nginx, vendors):
    vendors.script(sql("SELECT pg_sleep(5)"), "Done.")
    answer = behind_nginx.ask("Wait.")
    assert (answer.text, answer.names[-1]) == ("Done.", "done")


def test_a_proxied_stream_outlasts_a_slow_provider_and_is_not_held_back(behind_nginx, vendors):
    slow, seen = threading.Event(), threading.Event()
    vendors.script(Say(["First", seen, " second"], hold=slow))
    threading.Timer(5, slow.set).start()
    with behind_nginx.stream("POST", OPENAI.path(True), json=OPENAI.body(MODELS["gemini"], "Hi", True)) as response:
        lines = response.iter_lines()
        next(line for line in lines if "First" in line)
        assert next(line for line in lines if line) == ": heartbeat"
        seen.set()
        assert "data: [DONE]" in list(lines)
