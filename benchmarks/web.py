"""The web app in Chromium: the script before its first screen, and its frames while an answer streams."""

import statistics
import threading
import time

from playwright.sync_api import expect

from benchmarks import ours, tables
from tests.support.api import PASSPHRASE, Api
from tests.support.browser import Tab, chromium
from tests.support.vendors import Say, Vendors, sql

_QUERY = "SELECT date '2025-01-01' + n AS day, n * 7 % 31 AS orders, md5(n::text) AS note FROM generate_series(1, 60) n"
_PARAGRAPH = "Orders rose **12%** in `March` in the north, and fell back in April.\n\n- One reason\n- Another\n\n"
_WATCH = """() => {
    window.gaps = [];
    let last = performance.now();
    requestAnimationFrame(function tick() {
        gaps.push(performance.now() - last);
        last = performance.now();
        requestAnimationFrame(tick);
    });
}"""


class _Pause(threading.Event):
    """Holds the scripted model's stream for a moment."""

    def wait(self, timeout=None):
        time.sleep(0.01)
        return True


def main():
    with Vendors() as vendors, ours.trunkline(**vendors.settings()) as (deployment, server, _), chromium() as browser:
        deployment.output("adduser", "reader", "--password-stdin", stdin=PASSPHRASE)
        deployment.output("seed", "--grant", "reader")
        api, tab = Api(server.url, deployment.output("token", "reader")), Tab(browser, server.url)
        tab.goto("/")
        tab.sign_in("reader")
        expect(tab.locator(".starter").first).to_be_visible()
        loaded = tab.evaluate("performance.getEntriesByType('resource').map((one) => [one.name, one.encodedBodySize])")
        script = sum(size for name, size in loaded if name.endswith(".js"))
        print(f"Gzipped script before the first screen: {script / 1e3:.0f} kB")

        tables.heading("Messages on the page", "Opening", "Frames a second", "Frame: p95, worst")
        for turns in (1, 250):
            chat = api.new_chat(database="demo")
            for number in range(turns):
                vendors.script(sql(_QUERY), _PARAGRAPH)
                api.ask(f"Question {number}?", chat)
            started = time.perf_counter()
            tab.goto(f"/c/{chat}")
            expect(tab.locator(".prose strong").last).to_be_in_viewport()
            opening = time.perf_counter() - started
            while (shown := tab.locator(".answer").count()) < turns:
                tab.locator(".messages .more").click()
                expect(tab.locator(".answer")).not_to_have_count(shown)
            tables.row(turns * 2, f"{opening:.1f} s", *_streaming(tab, vendors))
        assert not tab.problems


def _streaming(tab, vendors):
    """A hundred words a second, for eight seconds."""
    words = [piece for word in (_PARAGRAPH * 45).split(" ") for piece in (f"{word} ", _Pause())]
    vendors.script(Say(words))
    tab.locator("textarea").fill("And at length?")
    tab.wait_for_timeout(1_000)
    tab.evaluate(_WATCH)
    with tab.expect_request_finished(lambda request: request.url.endswith("/stream"), timeout=60_000):
        tab.keyboard.press("Enter")
    gaps = tab.evaluate("gaps")
    expect(tab.locator(".answer").last.locator("strong")).to_have_count(45)
    return f"{1000 / statistics.mean(gaps):.0f}", f"{statistics.quantiles(gaps, n=20)[-1]:.0f}, {max(gaps):.0f} ms"


if __name__ == "__main__":
    main()
