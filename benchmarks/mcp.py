"""One SQL call over MCP, beside MCP Toolbox and DBHub: `uv run python -m benchmarks.mcp`. Needs wrk."""

import argparse
import json
import random
import statistics
import subprocess
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import httpx
import psutil

from benchmarks import peers, sizes
from tests.support.postgres import Postgres
from tests.support.processes import Deployment

SELECT = "SELECT aid, bid, abalance, filler FROM pgbench_accounts"
WORKLOADS = {
    "1 row by key": (f"{SELECT} WHERE aid = KEY", 1),
    "1,000 rows": (f"{SELECT} WHERE aid BETWEEN KEY AND LAST", 1000),
    # Trunkline remembers the parse of a statement whose digits alone change. Here no two statements are alike.
    "1 row, never the same SQL": (f"{SELECT} WHERE aid = KEY -- WORD", 1),
}
CLIENTS = 16
PARTS = ["sizes", "throughput"]
_client = httpx.Client(timeout=120)


class Contender(NamedTuple):
    name: str
    url: str
    pid: int
    last_row: str  # how its reply spells the last row asked for
    token: str = ""

    @property
    def headers(self):
        headers = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}
        return headers | ({"Authorization": f"Bearer {self.token}"} if self.token else {})

    def call(self, tool, arguments):
        if self.url.endswith("/execute"):
            return json.dumps({"name": tool, "input": arguments})
        params = json.dumps({"name": tool, "arguments": arguments})
        return f'{{"jsonrpc":"2.0","id":KEY,"method":"tools/call","params":{params}}}'

    def post(self, body):
        """The reply's text, and the seconds that it took."""
        started = time.perf_counter()
        response = _client.post(self.url, content=body.replace("KEY", "1"), headers=self.headers)
        return response.raise_for_status().text, time.perf_counter() - started

    def query(self, sql, rows=0):
        if self.token:
            return self.call("query_database", {"query": sql} | ({"limit": rows} if rows > 100 else {}))
        return self.call("execute_sql", {"sql": sql})


def load(contender, sql, rows, seconds):
    """Calls per second, and the server's CPU microseconds per call."""
    headers = [f"-H{name}: {value}" for name, value in contender.headers.items()]
    script = Path(__file__).with_name("load.lua")
    arguments = [contender.query(sql, rows), contender.last_row, str(rows), str(random.getrandbits(30))]
    server = psutil.Process(contender.pid)
    cpu = sum(server.cpu_times()[:2])
    command = [
        "wrk",
        "-t1",
        "--timeout=10s",
        f"-c{CLIENTS}",
        f"-d{seconds}s",
        "-s",
        script,
        *headers,
        contender.url,
        "--",
        *arguments,
    ]
    rate, failed = subprocess.check_output(command, text=True).rpartition("RESULT")[2].split()
    if int(failed):
        raise SystemExit(f"{contender.name} got {failed} replies wrong.")
    return float(rate), (sum(server.cpu_times()[:2]) - cpu) / (float(rate) * seconds) * 1e6


def start(stack, postgres, database):
    unlimited = "1000000000/min"  # raised, not bypassed
    deployment = Deployment(
        stack.enter_context(tempfile.TemporaryDirectory()),
        TRUNKLINE_RATE_MCP=unlimited,
        TRUNKLINE_RATE_API=unlimited,
        OPENAI_BASE_URL="http://127.0.0.1:9",  # never called; it keeps the built-in model from downloading
    )
    server = stack.enter_context(deployment.serve())
    deployment.output("adduser", "analyst")
    deployment.output("adddatabase", "bench", postgres.url(database), "--grant", "analyst")
    token, pid = deployment.output("token", "analyst"), server.process.pid
    return [
        Contender("Trunkline, MCP", f"{server.url}/mcp/v1", pid, r"\nLAST\t", token),
        Contender("Trunkline, REST", f"{server.url}/api/v1/tools/execute", pid, '["LAST",', token),
        Contender(
            f"MCP Toolbox {peers.TOOLBOX}", *stack.enter_context(peers.toolbox(postgres, database)), r"\"aid\":LAST,"
        ),
        Contender(f"DBHub {peers.DBHUB}", *stack.enter_context(peers.dbhub(postgres, database)), r"\"aid\": LAST,"),
    ]


def throughput(contenders, rounds, seconds):
    for title, (sql, rows) in WORKLOADS.items():
        for contender in contenders:
            load(contender, sql, rows, 2)  # warms it up
        # Taking turns spreads the machine's slow spells over all of them.
        runs = [[load(contender, sql, rows, seconds) for contender in contenders] for _ in range(rounds)]
        by_contender = [list(zip(*column, strict=True)) for column in zip(*runs, strict=True)]
        best_peer = max(
            statistics.median(rates) for c, (rates, _) in zip(contenders, by_contender, strict=True) if not c.token
        )
        print(f"\n| {title} | Calls/s (median) | Range | To the faster peer | Server CPU per call |")
        print("|---|---|---|---|---|")
        for contender, (rates, cpu) in zip(contenders, by_contender, strict=True):
            rate = statistics.median(rates)
            figures = f"{rate:,.0f} | {min(rates):,.0f}-{max(rates):,.0f} | {rate / best_peer:.2f}x"
            print(f"| {contender.name} | {figures} | {statistics.median(cpu):,.0f} µs |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=int, default=5)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    options = parser.parse_args()
    peers.install()
    with ExitStack() as stack:
        postgres = stack.enter_context(Postgres())
        subprocess.run(
            [postgres.programs / "pgbench", "-i", "-s", "10", postgres.url()], check=True, capture_output=True
        )
        postgres.sql("CHECKPOINT")
        contenders = start(stack, postgres, "postgres")
        if "sizes" in options.parts:
            sizes.report(postgres, contenders)
        if "throughput" in options.parts:
            throughput(contenders, options.rounds, options.seconds)


if __name__ == "__main__":
    main()
