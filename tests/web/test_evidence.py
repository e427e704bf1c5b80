import io

import openpyxl
from playwright.sync_api import expect

from tests.support import files
from tests.support.api import sleep
from tests.support.processes import eventually
from tests.support.vendors import Say, sql

EXACT = """SELECT * FROM (VALUES (9007199254740993::numeric, NULL, 'x'), (9007199254740992, '', repeat('long ', 40)),
    (-0.10, 'NULL', 'z'), (NULL, 'b', 'y'), (10.5, 'a', 'x')) AS t(id, note, note)"""


def column(tab, number):
    return tab.locator(f".grid tbody td:nth-child({number})")


def run(tab, query):
    tab.field("SQL").press("Control+a")
    tab.keyboard.insert_text(query)
    with tab.expect_response("**/api/v1/query"):
        tab.keyboard.press("Control+Enter")


def test_the_grid_is_exact_and_sorts(tab, vendors):
    vendors.script(sql("SELECT nonsense"), sql(EXACT), "Five.")
    tab.ask("Show them.")
    tab.get_by_role("button", name="A query failed").click()
    expect(tab.get_by_role("alert")).to_contain_text('column "nonsense" does not exist')
    expect(tab.locator(".evidence pre")).to_have_text(EXACT)
    expect(tab.locator(".toolbar p")).to_contain_text(["5 rows · "])
    expect(column(tab, 2)).to_have_text(["NULL", "empty", "NULL", "b", "a"])
    expect(column(tab, 2).locator(".absent")).to_have_text(["NULL", "empty"])
    ascending = ["-0.10", "10.5", "9007199254740992", "9007199254740993"]
    for order in (ascending, ascending[::-1]):
        tab.button("id").click()
        expect(column(tab, 1)).to_have_text([*order, "NULL"])
    tab.check_access()
    tab.get_by_title("Show the whole value").click()
    expect(tab.get_by_role("dialog").locator("pre")).to_have_text("long " * 40)


def test_sorting_agrees_with_postgresql(tab):
    tab.link("SQL editor").click()
    for kind, values in {
        "float8": "1e21 NaN -Infinity 2e-7 3 -4.5",
        "interval": "P1M P2D PT100H -1 P1Y PT5M",
        "time": "10:00:00.5 10:00:00.25 09:00",
        "uuid": f"9a{'0' * 30} 10{'0' * 30} f{'0' * 31}",
        "money": "-5 1000 999.99 0",
        "timestamptz": "infinity 1970-01-01 2024-03-01T09:00:00.5 2024-03-01T09:00 1969-01-01 -infinity",
    }.items():
        query = f"SELECT v::{kind} FROM unnest(string_to_array('{values}', ' ')) AS v"
        run(tab, query)
        expect(column(tab, 1)).to_have_text([row[0] for row in tab.api.rows(query)])
        tab.button("v").click()
        expect(column(tab, 1)).to_have_text([row[0] for row in tab.api.rows(f"{query} ORDER BY 1")])


def test_truncation_downloads_and_running_again(tab, vendors):
    vendors.script(sql("SELECT n AS id, '=1+1' AS f FROM generate_series(1, 2500) AS n"), "Many.")
    tab.ask("List them.")
    expect(tab.locator(".toolbar p")).to_contain_text("First 100 rows")
    expect(tab.get_by_text("There are more rows than these 100")).to_be_visible()
    assert column(tab, 1).first.bounding_box()["width"] < 150
    tab.locator(".grid").evaluate("(grid) => grid.scrollTo(0, 1e6)")
    expect(column(tab, 1).last).to_have_text("100")
    with tab.expect_download() as saving:
        tab.button("CSV").click()
    assert len(saving.value.path().read_text().splitlines()) == 2501

    tab.excuse(400)
    tab.button("Edit SQL").click()
    run(tab, "SELECT oops")
    expect(tab.get_by_role("alert")).to_contain_text('"oops" does not exist')
    expect(tab.locator(".grid")).to_be_hidden()
    run(tab, "SELECT 'mine' AS whose")
    expect(column(tab, 1)).to_have_text(["mine"])
    expect(tab.get_by_text("These are the rows of your own run")).to_be_visible()
    tab.check_access()
    with tab.expect_download() as saving:
        tab.button("XLSX").click()
    assert [*openpyxl.load_workbook(io.BytesIO(saving.value.path().read_bytes())).active.values] == [
        ("whose",),
        ("mine",),
    ]
    tab.button("Back to the original").click()
    expect(column(tab, 1).first).to_have_text("1")


def test_each_shape_gets_its_chart(tab):
    tab.link("SQL editor").click()
    series, day = "FROM generate_series(1, 12) AS n", "date '2024-01-01' + n"
    for query, chart in {
        f"SELECT {day} AS day, n * 2 AS sales {series}": "A line chart of sales by day",
        f"SELECT 2000 + n AS year, n * 2 AS sales {series}": "A line chart of sales by year",
        f"SELECT n AS store_id, 'Store ' || n AS name, n * 1.5 AS total {series}": "A bar chart of total by name",
        f"SELECT r, {day} AS day, n AS units {series}, unnest(ARRAY['N', 'S']) AS r": "A line chart of units by day",
        f"SELECT n AS customerid, n AS store_number, 'c' || n AS who, n AS paid {series}": "A bar chart of paid by who",
        f"SELECT 'r' || n AS r, n AS sales_this_year, 1 AS shops {series}": "A bar chart of sales_this_year by r",
        f"SELECT n AS rating, 1 AS count {series}": "A bar chart of count by rating",
        f"SELECT 'm' || n AS m, n::money AS fee {series}": "A bar chart of fee by m",
        f"SELECT n * 1.1 AS price, n % 5 AS units {series}": "A scatter chart of units by price",
    }.items():
        run(tab, query)
        expect(tab.get_by_role("img", name=chart)).to_be_visible()
    tab.field("Chart").select_option("bar")
    tab.field("X").select_option(label="units")
    tab.field("Y").select_option(label="price")
    drawing = tab.get_by_role("img", name="A bar chart of price by units")
    expect(drawing).to_be_visible()
    green = """(canvas) => canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height).data
        .filter((value, at, all) => at % 4 === 0 && value === 0x1a && all[at + 1] === 0x85).length"""
    eventually(lambda: drawing.evaluate(green) > 10_000)

    run(tab, "SELECT 12345678901234567890.10 AS total")
    expect(tab.locator(".big-number strong")).to_have_text("12,345,678,901,234,567,890.10")
    run(tab, "SELECT 'x' || n AS name, n AS size FROM generate_series(1, 50) AS n")
    expect(tab.get_by_text("The chart shows 40 of these 50 rows.")).to_be_visible()
    run(tab, f"SELECT n AS id, 'x' || n AS name {series}")
    expect(tab.field("Chart")).to_have_value("none")


def test_a_chart_keeps_each_value_in_its_place(tab):
    tab.link("SQL editor").click()
    run(tab, "SELECT * FROM (VALUES ('A', 'old', 1), ('B', 'old', 2), ('C', 'old', 3), ('C', 'new', 9)) AS t(a, b, v)")
    leftmost_orange = """(canvas) => {
        const { data } = canvas.getContext("2d").getImageData(0, canvas.height / 2, canvas.width, 1);
        return data.findIndex((value, at) => at % 4 === 0 && value === 0xd9 && data[at + 1] === 0x8a) / data.length;
    }"""
    assert eventually(lambda: max(tab.locator("canvas").evaluate(leftmost_orange), 0)) > 2 / 3
    run(tab, "SELECT 2024 + n / 12 AS year, n % 12 + 1 AS month, n AS total FROM generate_series(9, 14) AS n")
    expect(tab.get_by_role("img", name="A line chart of total by month")).to_be_visible()
    expect(tab.field("Series").locator(":checked")).to_have_text("year")


def test_a_query_can_be_cancelled(tab, postgres):
    def running():
        active = "SELECT query FROM pg_stat_activity WHERE state = 'active' AND usename = 'clerk'"
        return query.split()[-1] in str(postgres.sql(active))

    tab.link("SQL editor").click()
    tab.field("SQL").fill(query := sleep())
    tab.button("Run").click()
    eventually(running)
    tab.button("Cancel").click()
    expect(tab.get_by_role("alert")).to_have_text("You cancelled the query.")
    eventually(lambda: not running())


def test_a_citation_opens_its_page(tab, vendors):
    pdf, _ = tab.api.upload({"terms.pdf": files.pdf("Hello.", "Refunds take 14 days."), "faq.txt": "Refunds are free."})
    vendors.script(Say(calls=[("search_knowledgebase", {"query": "refunds"})]), "See terms.pdf, page 2, and faq.txt.")
    tab.ask("Refunds?")
    with tab.context.expect_event("response", lambda response: "/download" in response.url) as opening:
        tab.link("terms.pdf, page 2").click()
    assert opening.value.headers["content-disposition"].startswith("inline")
    expect(tab.link("terms.pdf, page 2")).to_have_attribute("href", f"/api/v1/documents/{pdf['id']}/download#page=2")
    tab.button("faq.txt, page 1").click()
    expect(tab.get_by_role("dialog")).to_contain_text("Refunds are free.")
    tab.keyboard.press("Escape")
    tab.get_by_role("button", name="Searched documents").click()
    expect(tab.locator("blockquote", has_text="Refunds take 14 days.")).to_be_visible()
