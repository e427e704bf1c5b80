"""Notes and verified queries in the web app."""

import pytest
from playwright.sync_api import expect

from tests.support.curation import curating, tools
from tests.support.processes import eventually
from tests.support.vendors import Say, sql


@pytest.fixture
def tab(new_tab, analyst):
    with curating(analyst):
        yield new_tab(analyst)


def test_a_note_is_written_edited_and_deleted(tab):
    tab.goto("/schema?table=product")
    tab.button("Add a note on price").click()
    tab.field("Note").fill("<b>Wholesale</b>")
    tab.button("Save").click()
    expect(tab.get_by_role("row", name="price").locator(".note")).to_contain_text(
        f"<b>Wholesale</b>{tab.api.user.username}"
    )
    expect(tab.get_by_role("dialog")).to_have_count(0)
    tab.check_access()
    tab.get_by_role("tab", name="Notes").click()
    expect(tab.locator(".note")).to_contain_text("On product.price")
    tab.button("Edit the note").click()
    tab.field("Note").fill("Retail")
    tab.button("Save").click()
    expect(tab.locator(".note")).to_contain_text("RetailOn product.price")
    tab.button("Delete the note").click()
    tab.button("Delete").click()
    expect(tab.get_by_text("No notes yet")).to_be_visible()


def test_an_answer_is_promoted_given_a_parameter_and_then_badged(tab, vendors):
    tab.excuse(400)
    vendors.script(sql("SELECT label FROM product WHERE id = 7"), "p7.")
    tab.ask("What is product 7 called?")
    expect(tab.locator(".verified")).to_have_count(0)
    tab.button("Save as a verified query").click()
    expect(tab.get_by_text("Saved as a verified query.")).to_be_visible()
    chat = tab.url
    tab.goto("/schema?view=verified")
    tab.button("Edit the query").click()
    tab.field("SQL").fill("SELECT label FROM product WHERE id = $1")
    tab.button("Save").click()
    expect(tab.get_by_role("alert")).to_contain_text("It uses $1, of 0 declared")
    tab.button("Add a parameter").click()
    for label, text in {
        "Name of $1": "id",
        "Example": "7",
        "Tool name": "name_of",
        "Tool description": "A label.",
    }.items():
        tab.field(label).fill(text)
    tab.field("Type").select_option("integer")
    tab.check_access()
    tab.button("Save").click()
    expect(tab.get_by_role("article")).to_contain_text("Published as the tool name_of")

    eventually(lambda: "name_of" in tools(tab.api))
    vendors.script(Say(calls=[("name_of", {"id": 8})]), "p8.")
    tab.goto(chat)
    expect(tab.answers).to_have_count(1)
    tab.ask("And 8?")
    badge = f"“What is product 7 called?” Verified by {tab.api.user.username}"
    expect(tab.answers.last.locator(".verified")).to_contain_text(badge)
    tab.reload()
    expect(tab.answers.last.locator(".verified")).to_contain_text(badge)
    expect(tab.answers.last.locator(".grid tbody")).to_contain_text("p8")
