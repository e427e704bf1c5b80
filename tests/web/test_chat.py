import re
import threading

from playwright.sync_api import expect

from tests.support.api import PASSPHRASE
from tests.support.vendors import Say, sql


def test_signing_in_and_out_and_changing_the_password(new_tab, new_user):
    tab, name = new_tab(), new_user(password=PASSPHRASE).user.username
    tab.excuse(400, 401)
    tab.sign_in(name, "wrong")
    expect(tab.get_by_role("alert")).to_have_text("The name or the password is wrong.")
    tab.check_access()
    tab.sign_in(name)
    expect(tab.get_by_text("You have no database yet. An administrator can grant you one")).to_be_visible()
    tab.menu(name, "Tokens, usage and password")
    for old, new, told in [
        ("wrong", "x", "current password is wrong"),
        (PASSPHRASE, "x", "too short"),
        (PASSPHRASE, "a new phrase", "is changed"),
    ]:
        for label, text in {"Current password": old, "New password": new, "New password again": new}.items():
            tab.field(label).fill(text)
        tab.button("Change the password").click()
        expect(tab.get_by_text(told)).to_be_visible()
    tab.link("Documents").click()
    expect(tab.get_by_text("No documents yet")).to_be_visible()
    tab.menu(name, "Sign out")
    tab.sign_in(name, "a new phrase")
    expect(tab.field("Question")).to_be_visible()

    tab.context.clear_cookies()
    tab.link("Documents").click()
    expect(tab.button("Sign in")).to_be_visible()


def test_an_answer_streams_and_a_reload_rejoins_it(tab, vendors, postgres):
    query, text = threading.Event(), threading.Event()
    thinking = Say(
        ["Let me look.", query],
        calls=[("query_database", {"query": "SELECT count(*) AS n FROM retired"})],
        thinking=[("Count them.", "s")],
    )
    vendors.script(thinking, Say(["There is **one**", text, " order:\n\n- a\n- b"]), title="Orders")
    tab.ask("How many?", wait=False)
    answer = tab.answers.last
    expect(answer).to_contain_text("Let me look.")
    with postgres.connect("shop") as holder, holder.transaction():
        holder.execute("LOCK retired")  # the query runs until it has been seen to
        query.set()
        expect(tab.get_by_role("button", name="Running a query")).to_be_visible()
    expect(answer.locator("strong", has_text="one")).to_be_visible()
    tab.reload()
    expect(tab.button("Stop")).to_be_visible()
    text.set()
    tab.answered()
    expect(answer.locator(".prose")).to_have_text("Let me look. There is one order: a b", use_inner_text=True)
    expect(answer.get_by_role("region", name="Query")).to_have_count(1)
    expect(tab.get_by_text("Count them.")).to_be_hidden()
    tab.button("Reasoning").click()
    expect(tab.get_by_text("Count them.")).to_be_visible()
    expect(tab.link("Orders")).to_have_attribute("aria-current", "page")
    tab.button("Copy the answer").click()
    assert tab.clipboard().endswith("There is **one** order:\n\n- a\n- b")


def test_stop_regenerate_edit_and_versions(tab, vendors):
    vendors.script(Say(["Half of", threading.Event()]), "All of it.", "Another matter.", "Because.")
    tab.drop(".chat", **{"notes.txt": "the secret word"})
    tab.ask("First?", wait=False)
    expect(tab.answers).to_contain_text("Half of")
    tab.button("Stop").click()
    expect(tab.answers).to_contain_text("You stopped this answer.")
    tab.button("Regenerate").click()
    expect(tab.answers).to_contain_text("All of it.")
    assert "the secret word" in str(vendors.requests[1])
    tab.answered()
    tab.button("Edit the question").click()
    tab.field("Edited question").fill("Second?")
    tab.keyboard.press("Enter")
    expect(tab.answers).to_contain_text("Another matter.")
    expect(tab.locator(".versions")).to_have_text("3 of 3")
    tab.answered()
    tab.button("Previous version").click()
    expect(tab.answers).to_contain_text("All of it.")
    expect(tab.button("Previous version")).to_be_focused()
    tab.button("Why?").click()
    expect(tab.answers.nth(1)).to_contain_text("Because.")
    assert "Second?" not in str(vendors.requests[-1])
    tab.reload()
    expect(tab.locator(".question h2")).to_have_text(["First?", "Why?"])
    with tab.expect_download() as saving:
        tab.get_by_role("button", name="notes.txt").click()
    assert saving.value.path().read_text() == "the secret word"


def test_pickers_attachments_and_starters(tab, connect, postgres, vendors):
    first = tab.api.database.name
    second = connect(postgres.url("postgres"), tab.api).database.name
    tab.reload()
    tab.field("Database").select_option(first)
    tab.field("Model").select_option(label="Claude Haiku 4.5")
    vendors.script("Tables.", "Read.")
    tab.locator(".starter").first.click()
    tab.answered()
    assert (vendors.requests[0]["model"], f"Database: {first}" in str(vendors.requests[0])) == (
        "claude-haiku-4-5",
        True,
    )

    tab.field("Database").select_option(second)
    tab.drop(".chat", **{"dropped.txt": "by drop", "unwanted.txt": "no"})
    tab.button("Remove unwanted.txt").click()
    tab.drop("textarea", "paste", **{"pasted.txt": "by paste", "third.txt": "no"})
    expect(tab.get_by_text("A question takes 2 files")).to_be_visible()
    tab.ask("Read these.")
    assert all(text in str(vendors.requests[1]) for text in ("by drop", "by paste", f"Database: {second}"))
    expect(tab.get_by_label("Files").get_by_role("button")).to_have_count(2)


def test_choices_and_feedback(tab, vendors):
    items = [{"id": "7", "name": "Ada Ltd", "description": "Bern"}, {"id": "9", "name": "Ada Inc"}]
    vendors.script(Say(calls=[("ask_user_to_choose", {"search_term": "Ada", "items": items})]), "Twelve.")
    tab.ask("Orders of Ada?", wait=False)
    expect(tab.get_by_role("group", name="Which “Ada” do you mean?")).to_be_visible()
    tab.reload()
    tab.get_by_role("button", name="Ada Inc").click()
    tab.answered()
    assert "Ada Inc (id 9)" in str(vendors.requests[1])
    expect(tab.get_by_role("button", name="Ada Ltd")).to_be_disabled()

    tab.button("Bad answer").last.click()
    tab.button("Add a comment").click()
    tab.field("Comment").fill("It is thirteen.")
    tab.check_access()
    tab.button("Save").click()
    expect(tab.button("Edit your comment")).to_be_visible()
    chat = tab.url.rpartition("/")[2]
    assert tab.api.messages(chat)["data"][-1]["feedback"] == {"rating": False, "comment": "It is thirteen."}
    tab.button("Bad answer").last.click()
    expect(tab.button("Edit your comment")).to_be_hidden()


def test_no_text_becomes_markup(tab, vendors):
    markup = "<img src=https://elsewhere.example/x onerror=alert(1)><script>alert(1)</script>"
    links = "![chart](https://elsewhere.example/p.png) ![own](/health) [run](javascript:alert(1)) [out](https://elsewhere.example)"
    vendors.script(
        sql(f"SELECT '{markup}' AS \"<b>\", 1 AS n"),
        f"{markup}\n\n{links} ~5 to ~7",
        title="<i>T</i>",
        suggestions=markup,
    )
    tab.drop(".chat", **{"<u>.txt": "x"})
    tab.ask(markup)
    expect(tab.locator(".prose")).to_have_text(
        f"{markup} [Picture not shown: chart] [Picture not shown: own] run out ~5 to ~7", use_inner_text=True
    )
    expect(tab.link("<i>T</i>")).to_be_visible()
    expect(tab.locator(".prose a")).to_have_text(["https://elsewhere.example/x", "out"])
    assert tab.locator("#app :is(img:not(.brand *), script, b, i, u)").count() == 0

    # And if markup ever did get in, the policy would stop it.
    blocked = tab.evaluate(
        """(markup) => new Promise((resolve) => {
            const seen = [];
            document.onsecuritypolicyviolation = (event) => seen.push(event.effectiveDirective) === 2 && resolve(seen);
            document.body.insertAdjacentHTML("beforeend", markup);
        })""",
        markup,
    )
    assert sorted(blocked) == ["img-src", "script-src-attr"]
    tab.problems[:] = [one for one in tab.problems if "Content Security Policy" not in one]


def test_failures_lose_nothing(tab, vendors):
    tab.excuse(404, "ERR_INTERNET_DISCONNECTED", "ERR_NETWORK_CHANGED")
    vendors.script(Say("No such key", status=400), "Fine now.", "Back again.")
    tab.ask("Hello?", wait=False)
    expect(tab.get_by_role("alert")).to_contain_text("No such key")
    tab.button("Try again").click()
    tab.answered()

    tab.context.set_offline(True)
    expect(tab.get_by_text("You are offline")).to_be_visible()
    tab.field("Question").fill("Still there?")
    tab.keyboard.press("Enter")
    expect(tab.get_by_role("alert")).to_contain_text("cannot be reached")
    tab.check_access()
    tab.context.set_offline(False)
    expect(tab.get_by_text("You are offline")).to_be_hidden()
    tab.reload()
    expect(tab.field("Question")).to_have_value("Still there?")
    tab.field("Question").fill("x" * 2001)
    expect(tab.get_by_role("alert")).to_contain_text("1 over the limit")
    expect(tab.button("Send")).to_be_disabled()

    tab.goto(re.sub(r"\w{12}$", "0" * 12, tab.url))
    expect(tab.get_by_text("This chat is not there")).to_be_visible()


def test_a_broken_stream_is_rejoined_where_it_broke(tab, vendors):
    vendors.script("One two three four.")

    def cut_short(route):
        whole = route.fetch().text()
        route.fulfill(body=whole[: whole.index("three")], content_type="text/event-stream")

    tab.route("**/stream", cut_short, times=1)
    tab.ask("Count.")
    expect(tab.locator(".prose")).to_have_text("One two three four.")


def test_a_follow_up_stays_on_the_branch_and_a_regenerated_answer_on_its_database(tab, connect, postgres, vendors):
    first, second = tab.api.database.name, connect(postgres.url("postgres"), tab.api).database.name
    tab.reload()
    tab.field("Database").select_option(first)
    vendors.script(sql("SELECT 1"), "Paris.", "Madrid.", "The same.", "Paris again.")
    tab.ask("About France?")
    tab.api.ask("About Spain?", tab.url.rpartition("/")[2], parentId=None)
    tab.field("Database").select_option(second)

    def type_meanwhile(route):
        tab.keyboard.type(" Next")
        route.continue_()

    tab.route("**/stream", type_meanwhile, times=1)
    tab.ask("And last year?")
    assert ("France" in str(vendors.requests[-1]), "Spain" in str(vendors.requests[-1])) == (True, False)
    expect(tab.field("Question")).to_have_value("Next")
    tab.button("Regenerate").first.click()
    expect(tab.answers).to_have_text([re.compile("Paris again")])
    assert f"Database: {first}." in str(vendors.requests[-1])
    expect(tab.field("Question")).to_be_focused()


def test_the_next_user_of_a_browser_finds_nothing(tab, new_user, vendors):
    vendors.script("A private answer.")
    tab.ask("A private question?")
    tab.field("Question").fill("A private draft")
    tab.excuse(404)
    other = tab.context.new_page()
    other.goto("/")
    other.get_by_role("button", name=tab.api.user.username).click()
    other.get_by_role("menuitem", name="Sign out").click()
    expect(tab.button("Sign in")).to_be_visible()
    tab.sign_in(new_user(password=PASSPHRASE).user.username)
    expect(tab.get_by_text("This chat is not there")).to_be_visible()
    assert "private" not in tab.content() + tab.evaluate("JSON.stringify([sessionStorage, localStorage])")


def test_a_long_chat_opens_at_its_end(tab):
    said = [{"role": ("user", "assistant")[at % 2], "content": f"Message {at}"} for at in range(80)]
    chat = tab.api.post("/api/conversations", json={"messages": said}).json()["id"]
    tab.goto(f"/c/{chat}")
    expect(tab.get_by_text("Message 79")).to_be_in_viewport()
    tab.button("Show earlier messages").click()
    expect(tab.answers).to_have_count(40)
    expect(tab.get_by_text("Message 50")).to_be_in_viewport()
    tab.button("Go to the end").click()
    expect(tab.get_by_text("Message 79")).to_be_in_viewport()


def test_the_sidebar(tab):
    for number in range(120):
        tab.api.new_chat(title=f"Topic {number}")
    tab.reload()
    rows = tab.locator(".chat-row")
    expect(rows).to_have_count(50)
    for count in (100, 120):
        rows.last.scroll_into_view_if_needed()
        tab.locator(".chat-list").evaluate("(list) => list.scrollBy(0, 200)")
        expect(rows).to_have_count(count)

    tab.menu("Actions for Topic 0", "Star")
    expect(tab.get_by_role("region", name="Starred")).to_contain_text("Topic 0")
    tab.menu("Actions for Topic 119", "Rename")
    tab.field("Title").fill("Zürich sales")
    tab.keyboard.press("Enter")
    expect(tab.link("Zürich sales")).to_be_visible()
    tab.field("Search chats").fill("zurich")
    expect(rows).to_have_text(["Zürich sales"])
    tab.field("Search chats").fill("")

    tab.link("Topic 118").click()
    tab.button("Select chats").click()
    for name in ("Topic 118", "Topic 0"):
        tab.field(name).check()
    tab.button("Delete 2 selected").click()
    expect(rows).to_have_count(118)
    expect(tab.get_by_role("heading", level=1)).to_have_text("New chat")
    assert len(tab.api.get("/api/v1/chats/deleted").json()["ids"]) == 2
    tab.check_access()
    tab.button("Undo").click()
    expect(rows).to_have_count(120)
    expect(tab.get_by_role("heading", level=1)).to_have_text("Topic 118")
