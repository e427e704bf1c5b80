"""Django's own pages."""

import json
import re

import pytest
from playwright.sync_api import expect

from llmproxy.models import Budget, ModelCall, ModelEntry, ProviderEntry
from tests.support.api import unique
from tests.support.dialects import OPENAI
from tests.support.processes import eventually
from tests.support.vendors import KEY, Say, sql

PROVIDERS, MODELS = "/admin/llmproxy/providerentry/", "/admin/llmproxy/modelentry/"


@pytest.fixture
def tidied():
    yield
    ModelEntry.objects.all().delete()
    ProviderEntry.objects.all().delete()


def test_the_debug_page_shows_events_timing_the_prompt_and_usage(admin_tab, vendors):
    page = admin_tab
    page.goto("/debug/chat")
    markup = "<img src=/nowhere onerror=alert(1)>"
    vendors.script(sql(f"SELECT count(*), '{markup}' FROM stores"), f"Eight. {markup}")
    page.get_by_label("Database").select_option("demo")
    page.get_by_label("Question").fill("How many stores?")
    page.get_by_role("button", name="Ask").click()
    expect(page.locator(".answer")).to_have_text(f"Eight. {markup}")
    expect(page.locator("#conversation pre")).to_contain_text(f"8 | {markup}")
    expect(page.locator("#usage")).to_contain_text("220 tokens in, 14 out")
    expect(page.locator("#events summary").last).to_have_text(re.compile(r"\d+ ms +done "))
    page.get_by_text("debug_prompt").first.click()
    expect(page.locator("#events details[open] pre").first).to_contain_text("TABLE statement_lines")
    assert page.locator("img").count() == 0

    page.get_by_label("Question").fill("And then?")
    page.keyboard.press("Enter")
    expect(page.locator(".error")).to_contain_text("the script has run out")


def test_the_api_browser_and_the_admin_load_from_this_server(admin_tab):
    page = admin_tab
    page.goto("/api/docs")
    expect(page.get_by_text("Run one tool").or_(page.locator('[data-path="/api/v1/tools/execute"]'))).to_be_visible()
    page.goto("/admin/")
    expect(page.get_by_role("link", name="Audit events").last).to_be_visible()


def test_the_admin_has_the_apps_look_and_theme(admin_tab):
    look = (
        "[getComputedStyle(document.body).fontFamily, getComputedStyle(document.querySelector('%s')).backgroundColor]"
    )
    for theme in ("auto", "light"):
        admin_tab.get_by_role("button", name=f"Theme: {theme}").click()
    in_the_app = admin_tab.evaluate(look % "html")
    admin_tab.menu(admin_tab.api.user.username, "Admin")
    admin_tab.wait_for_url("**/admin/")
    expect(admin_tab.locator("html")).to_contain_class("dark")
    assert admin_tab.evaluate(look % "#main") == in_the_app


def act(page, name):
    page.get_by_role("row").filter(has_text=name).get_by_role("checkbox").check()
    page.locator("select[name=action]").select_option("test")
    page.get_by_role("button", name="Run").click()


def test_staff_add_and_test_a_provider_and_a_model(admin_tab, server, vendors, tidied):
    page, member, name = admin_tab, admin_tab.api, unique("lab")
    page.goto(f"{server.url}{PROVIDERS}add/")
    page.get_by_label("Name").fill(name)
    page.get_by_label("Kind").select_option("openai")
    page.get_by_label("Base URL").fill(f"{vendors.url}/v1")
    page.locator("#id_key").fill("sk-wrong")
    page.locator("[name=_save]").click()
    act(page, name)
    expect(page.get_by_text("refused the server's API key")).to_be_visible()
    page.get_by_role("link", name=name).last.click()
    page.locator("#id_key").fill(f" {KEY} ")
    page.get_by_label("Passed fields").fill("best_of")
    page.locator("[name=_save]").click()
    act(page, name)
    expect(page.get_by_text(f"{name} answers.")).to_be_visible()

    page.goto(f"{server.url}{MODELS}add/")
    page.get_by_label("Provider").select_option(name)
    page.get_by_label("Name").fill("house")
    page.get_by_label("Fallback").fill("claude-sonnet-4-6")
    page.get_by_label("Vendor's id").fill("org/big-70b")
    page.locator("[name=_save]").click()
    eventually(lambda: "house" in member.get("/v1/models").text)
    vendors.script("<b>OK</b>", Say("No such model", status=403), "From the fallback.")
    act(page, "house")
    expect(page.get_by_text("answered “<b>OK</b>”")).to_be_visible()
    assert vendors.requests[0]["model"] == "org/big-70b"
    act(page, "house")
    expect(page.get_by_text("No such model")).to_be_visible()


def test_usage_is_charted_and_tabled(server, new_user, vendors, admin_tab, one_day):
    api = new_user()
    Budget.objects.create(user=api.user, limit=10**6)
    vendors.script(*["Hi."] * 3)
    for name in ("claude-sonnet-4-6", "claude-sonnet-4-6", "scripted-gpt"):
        OPENAI.ask(api, name)
    eventually(lambda: ModelCall.objects.filter(username=api.user.username).count() == 3)
    page = admin_tab
    page.goto(f"/admin/llmproxy/budget/?q={api.user.username}")
    expect(page.get_by_text("351 tokens")).to_be_visible()
    page.goto(f"{server.url}/admin/llmproxy/modelcall/?q={api.user.username}")
    rows = [row.get_by_role("cell").all_inner_texts()[1:-1] for row in page.locator("#usage-report .data-row").all()]
    assert [[cell.strip() for cell in row] for row in rows] == [
        ["anthropic/claude-sonnet-4-6", "2", "0", "220", "14", "120", "80", "$0.0006"],
        ["openai/scripted-gpt", "1", "0", "110", "7", "60", "0", "unknown"],
    ]
    drawn = (
        "JSON.stringify(Object.values(Chart.instances).map(c => c.data.datasets.map(d => [d.label, d.data.at(-1)])))"
    )
    page.wait_for_function("Object.keys(Chart.instances).length == 2")
    assert json.loads(page.evaluate(drawn)) == [
        [[api.user.username, 351]],
        [["anthropic/claude-sonnet-4-6", 234], ["openai/scripted-gpt", 117]],
    ]
