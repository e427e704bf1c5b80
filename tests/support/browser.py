"""A person at a real browser."""

import re
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import expect, sync_playwright

from tests.support.api import PASSPHRASE
from tests.support.processes import program

_AXE = Path(__file__).parents[2] / "frontend/node_modules/axe-core/axe.min.js"
_QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
expect.set_options(timeout=15_000)


@contextmanager
def chromium():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program("chromium"), args=_QUIET)


class Tab:
    """Playwright's page, which keeps every console error and every request to another host in `problems`."""

    def __init__(self, browser, url, **options):
        self.context = browser.new_context(base_url=url, permissions=["clipboard-read", "clipboard-write"], **options)
        self.context.set_default_timeout(15_000)
        self.page, self.problems, self._excused = self.context.new_page(), [], []
        self.page.on("pageerror", lambda error: self.problems.append(str(error)))
        self.page.on("console", self._note)
        self.context.route(
            re.compile(r"^https?://(?!127\.0\.0\.1)"),
            lambda route: (self.problems.append(route.request.url), route.abort()),
        )

    def __getattr__(self, name):
        return getattr(self.page, name)

    def _note(self, message):
        excused = message.text.startswith("Failed to load resource") and any(
            one in message.text for one in self._excused
        )
        if message.type == "error" and not excused:
            self.problems.append(f"{message.text} ({message.location['url']})")

    def excuse(self, *failures):
        """Chromium logs each refused request by itself. A test that provokes one names its status."""
        self._excused += map(str, failures)

    def sign_in(self, name, password=PASSPHRASE):
        self.field("Name").fill(name)
        self.field("Password").fill(password)
        self.keyboard.press("Enter")

    def field(self, label):
        return self.get_by_label(label, exact=True)

    def button(self, name):
        return self.get_by_role("button", name=name, exact=True)

    def link(self, name):
        return self.get_by_role("link", name=name, exact=True)

    def menu(self, button, item):
        self.get_by_role("button", name=button).click()
        self.get_by_role("menuitem", name=item).click()

    def ask(self, question, *, wait=True):
        before = self.answers.count()
        self.field("Question").fill(question)
        expect(self.button("Send")).to_be_enabled()
        self.keyboard.press("Enter")
        expect(self.answers).to_have_count(before + 1)
        if wait:
            self.answered()

    def answered(self):
        expect(self.answers.last.get_by_label("Suggested questions")).to_be_visible()

    @property
    def answers(self):
        return self.get_by_role("article", name="Answer")

    def drop(self, selector, event="drop", **files):
        self.locator(selector).evaluate(
            """(element, [kind, files]) => {
                const data = new DataTransfer();
                for (const [name, text] of Object.entries(files)) data.items.add(new File([text], name));
                element.dispatchEvent(kind === "paste"
                    ? new ClipboardEvent(kind, { clipboardData: data, bubbles: true })
                    : new DragEvent(kind, { dataTransfer: data, bubbles: true, cancelable: true }));
            }""",
            [event, files],
        )

    def clipboard(self):
        return self.evaluate("navigator.clipboard.readText()")

    def check_access(self):
        """No serious finding of axe's, and nothing wider than the window."""
        self.evaluate(f"() => {{ if (!window.axe) {{ {_AXE.read_text()} }} }}")
        found = self.evaluate("axe.run({ preload: false })")["violations"]
        serious = [one for one in found if one["impact"] in ("serious", "critical")]
        assert [
            (one["id"], node["html"][:200], node["failureSummary"]) for one in serious for node in one["nodes"]
        ] == []
        too_wide = (
            "[...document.querySelectorAll('html, .scroller')].filter((one) => one.scrollWidth > one.clientWidth)"
        )
        assert self.evaluate(f"{too_wide}.length") == 0
