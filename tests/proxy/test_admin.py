"""Providers, models, budgets and usage in the admin."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from django.contrib.auth.models import Permission

from llmproxy.models import ModelEntry, ProviderEntry
from tests.support.api import unique
from tests.support.dialects import OPENAI
from tests.support.processes import eventually
from tests.support.vendors import AWS_KEY_ID, AWS_SECRET, KEY

PROVIDERS, MODELS = "/admin/llmproxy/providerentry/", "/admin/llmproxy/modelentry/"


@pytest.fixture(autouse=True)
def tidy_up(member, settings):
    settings.PROVIDERS = {
        name: {} for name in ("openai", "gemini", "bedrock", "local")
    }  # for forms run in this process
    yield
    ModelEntry.objects.all().delete()
    ProviderEntry.objects.all().delete()
    eventually(lambda: len(member.get("/api/llm/v1/providers").json()["providers"]) == 5)
    eventually(lambda: member.get("/v1/models").json()["first_id"] == "claude-sonnet-4-6")


def errors(response):
    return str(response.context["errors"]) if response.status_code == 200 else ""


@pytest.mark.parametrize("kind", ["anthropic", "openai", "gemini", "ollama", "bedrock"])
def test_an_added_provider_serves_members_until_it_is_deleted(staff, vendors, member, kind):
    name = unique("lab")
    form = {"name": name, "kind": kind, "base_url": vendors.url + "/v1" * (kind == "openai"), "key": KEY}
    aws = {"key_id": AWS_KEY_ID, "key": AWS_SECRET, "region": "us-east-1"} if kind == "bedrock" else {}
    assert not errors(staff.post(f"{PROVIDERS}add/", form | aws))
    entry = ProviderEntry.objects.get(name=name)
    assert KEY not in entry.encrypted_key + staff.get(f"{PROVIDERS}{entry.pk}/change/").text
    vendors.script("Hi.")
    eventually(lambda: OPENAI.post(member, f"{name}/some.model").status_code == 200)
    assert vendors.calls[0].vendor == kind
    staff.post(f"{PROVIDERS}{entry.pk}/delete/", {"post": "yes"})
    eventually(lambda: OPENAI.post(member, f"{name}/some.model", made_up=1).status_code == 404)
    assert not Permission.objects.filter(codename=f"{name}.use").exists()


def test_staff_choose_more_fields_to_pass_on(staff, vendors, member):
    form = {"name": "passing", "kind": "ollama", "base_url": vendors.url, "passed_fields": "num_gpu, num_thread"}
    staff.post(f"{PROVIDERS}add/", form)
    vendors.script("Hi.")
    eventually(lambda: OPENAI.post(member, "passing/m", num_thread=3).status_code == 200)
    assert vendors.requests[0]["options"]["num_thread"] == 3


def test_a_stored_key_is_never_sent_somewhere_new(staff, vendors):
    form = {"name": "kept", "kind": "gemini", "base_url": vendors.url}
    staff.post(f"{PROVIDERS}add/", form | {"key": KEY})
    url = f"{PROVIDERS}{(entry := ProviderEntry.objects.get()).pk}/change/"
    assert "Enter the key again" in errors(staff.post(url, form | {"base_url": f"{vendors.url}/other"}))
    assert not errors(staff.post(url, form | {"passed_fields": "a"}))
    assert ProviderEntry.objects.get().encrypted_key == entry.encrypted_key


@pytest.mark.parametrize(
    ("url", "form", "cause"),
    [
        (PROVIDERS, {"name": "openai", "kind": "ollama"}, "belongs to a provider of the environment"),
        (PROVIDERS, {"name": "a/b", "kind": "ollama"}, "lower-case"),
        (PROVIDERS, {"name": "a", "kind": "gemini"}, "needs a key"),
        (PROVIDERS, {"name": "a", "kind": "gemini", "key": "a b"}, "Copy the key again"),
        (PROVIDERS, {"name": "a", "kind": "bedrock"}, "needs a region"),
        (PROVIDERS, {"name": "a", "kind": "bedrock", "region": "r", "base_url": "http://127.0.0.1:9"}, "needs a key"),
        (PROVIDERS, {"name": "a", "kind": "ollama", "base_url": "http://127.0.0.1:port"}, "URL"),
        (MODELS, {"provider": "openai", "name": "m", "fallback": "absent"}, "There is no model"),
        (MODELS, {"provider": "openai", "name": "m", "input_price": 1}, "The input price needs this one"),
        (MODELS, {"provider": "openai", "name": "m", "embeds": "on", "fallback": "x"}, "cannot have a fallback"),
        (MODELS, {"provider": "openai", "name": "m", "context": 2000, "max_output": 2000}, "less than the context"),
        ("/admin/llmproxy/budget/", {"limit": 1, "unit": "cost", "period": "day"}, "Choose a user or a group"),
    ],
)
def test_bad_forms_name_the_cause(staff, url, form, cause):
    assert cause in errors(staff.post(f"{url}add/", form))


def test_the_default_moves(staff, root, vendors):
    for provider, name in [("gemini", "gemini-3-scripted"), ("bedrock", "claude-haiku-4-5")]:
        assert not errors(staff.post(f"{MODELS}add/", {"provider": provider, "name": name, "is_default": "on"}))
        eventually(lambda name=name: root.get("/v1/models").json()["first_id"] == name)
        vendors.script("Hi.")
        assert (root.ask("Hi").last("message_start")["model"], vendors.calls[0].vendor) == (name, provider)
    assert vendors.calls[0].model == "us.anthropic.claude-haiku-4-5-20251001-v1:0"


@pytest.mark.parametrize("kind", ["anthropic", "openai", "gemini", "ollama", "bedrock"])
def test_a_url_that_serves_a_web_page_is_a_clear_failure(staff, member, web_page, kind):
    staff.post(f"{PROVIDERS}add/", {"name": "astray", "kind": kind, "base_url": web_page, "key": KEY, "region": "r"})
    eventually(lambda: "astray" in member.get("/api/llm/v1/providers").text)
    assert member.get("/api/llm/v1/health").json()["providers"]["astray"]["status"] == "down"
    assert member.get("/api/llm/v1/models?provider=astray").json() == {"models": []}
    assert OPENAI.post(member, "astray/m").status_code == 502


@pytest.fixture(scope="module")
def web_page():
    class Page(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"] or 0))
            self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n<html>\n<p>Welcome, caf\xe9.</p>\n</html>\n")

        do_GET = do_POST

    with ThreadingHTTPServer(("127.0.0.1", 0), Page) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()
