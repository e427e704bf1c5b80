"""Single calls on large inputs: a million rows, a thousand tables, a heavy aggregate."""

import itertools
import statistics
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import psutil

from tests.support.api import Api, call, sleep
from tests.support.processes import eventually

AGGREGATE = "SELECT bid, count(DISTINCT aid % 1000), avg(sqrt(aid::numeric)) FROM pgbench_accounts GROUP BY bid"
PARALLEL_AGGREGATE = "SELECT bid, avg(sqrt(aid::numeric)) FROM pgbench_accounts GROUP BY bid"
AREAS = ["billing", "crm", "hr", "ops", "sales", "stock", "support", "tax", "travel", "web"]
THINGS = ["account", "batch", "contract", "customer", "device", "invoice", "order", "payment", "shipment", "ticket"]
KINDS = ["archive", "audit", "detail", "event", "history", "item", "note", "rule", "status", "summary"]


def report(postgres, contenders):
    ours = [contender for contender in contenders if contender.token]
    _million_rows(contenders)
    _aggregates(postgres, ours)
    _wide_schema(postgres, ours)
    _stopping(postgres, ours[0])
    print("\n| `tools/list` | Bytes |\n|---|---|")
    for contender in contenders:
        if not contender.url.endswith("/execute"):
            print(
                f"| {contender.name} | {len(contender.post('{"jsonrpc":"2.0","id":1,"method":"tools/list"}')[0]):,} |"
            )


def _million_rows(contenders):
    print("\n| `select *` of 1M rows, default settings | Time | More memory |\n|---|---|---|")
    for contender in contenders:
        contender.post(contender.query("SELECT 1"))
        process = psutil.Process(contender.pid)
        before = peak = process.memory_info().rss
        with ThreadPoolExecutor() as executor:
            pending = executor.submit(contender.post, contender.query("SELECT * FROM pgbench_accounts"))
            while not pending.done():
                time.sleep(0.002)
                peak = max(peak, process.memory_info().rss)
        text, seconds = pending.result()
        assert contender.last_row.replace("LAST", "100") in text
        print(f"| {contender.name} | {seconds * 1000:,.0f} ms | {(peak - before) / 1e6:,.1f} MB |")


def _aggregates(postgres, ours):
    def in_psql(sql):
        command = [postgres.programs / "psql", "-XAt", "-c", r"\timing", "-c", sql, postgres.url()]
        return float(subprocess.check_output(command, text=True).rpartition("Time: ")[2].split()[0]) / 1000

    def through(contender, sql):
        text, seconds = contender.post(contender.query(sql))
        assert "Results (10 rows)" in text or '"rowCount":10' in text
        return seconds

    print(f"\n| Heavy aggregate | psql | {' | '.join(contender.name for contender in ours)} |\n|---|---|---|---|")
    for title, sql in {"Serial plan": AGGREGATE, "Parallel plan": PARALLEL_AGGREGATE}.items():
        runs = [[in_psql(sql), *(through(contender, sql) for contender in ours)] for _ in range(7)]
        psql, *others = map(statistics.median, zip(*runs, strict=True))
        print(f"| {title} | {psql * 1000:,.0f} ms | {' | '.join(f'{seconds / psql:.2f}x' for seconds in others)} |")


def _wide_schema(postgres, ours):
    names = list(map("_".join, itertools.product(AREAS, THINGS, KINDS)))
    columns = ", ".join(f"{column} text" for column in ("code", "title", "state", "owner", "source", "remark"))
    with postgres.connect() as connection:
        connection.execute("CREATE SCHEMA wide")
        for number, name in enumerate(names):
            parents = {names[number // 2], names[number // 3]} - {name}
            keys = "".join(f", {parent}_id int REFERENCES wide.{parent}" for parent in sorted(parents))
            connection.execute(f"CREATE TABLE wide.{name} (id int PRIMARY KEY, {columns}, made timestamptz{keys})")
        connection.execute("ANALYZE")
    wanted = "wide.crm_invoice_history"
    print("\n| 1,000 tables: a vague name to columns and all joins | Calls | Bytes | Time |\n|---|---|---|---|")
    for contender in ours:
        time.sleep(3)  # so that each reads the catalog afresh
        found, first = contender.post(contender.call("get_schema_info", {"search": "past CRM invoices histories"}))
        assert found.index("wide.") == found.index(wanted)
        described, second = contender.post(contender.call("get_schema_info", {"table_name": wanted}))
        assert all(names[child] in described for child in (77, 51, 308, 309, 462, 463, 464))
        print(f"| {contender.name} | 2 | {len(found) + len(described):,} | {(first + second) * 1000:,.0f} ms |")
    for name in reversed(names):
        postgres.sql(f"DROP TABLE wide.{name}")
    postgres.sql("VACUUM")


def _stopping(postgres, contender):
    api = Api(contender.url.removesuffix("/mcp/v1"), contender.token)
    cancel = {"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 1}}
    ways = {
        "Hang-up": lambda connection: connection.close(),
        "`notifications/cancelled`": lambda _: api.post("/mcp", json=cancel),
        "The 30 s timeout, counted from its end": lambda _: time.sleep(30),
    }
    print("\n| Stopping a query | Gone from the server within |\n|---|---|")
    for title, stop in ways.items():
        query = sleep()
        with api.pending("/mcp", call(query)) as connection:
            eventually(lambda query=query: postgres.running(query))
            stop(connection)
            started = time.perf_counter()
            eventually(lambda query=query: not postgres.running(query))
            print(f"| {title} | {(time.perf_counter() - started) * 1000:,.0f} ms |")
