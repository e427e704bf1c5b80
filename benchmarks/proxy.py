"""The LLM proxy, beside Portkey and LiteLLM: `uv run python -m benchmarks.proxy`. Needs wrk."""

import itertools
import json
import resource
from typing import NamedTuple

import httpx

from benchmarks import compaction, conversations, streams, tables, wrk
from benchmarks.contenders import LITELLM, NAMES, PORTKEY, started
from benchmarks.meter import megabytes, resident
from benchmarks.upstream import BLANK, pieces

CLIENTS = 64
WARM_UP = 6  # seconds; Portkey starts at a third of its speed, until Node has compiled it
PARTS = ["throughput", "streams", "memory", "compaction"]


class Workload(NamedTuple):
    title: str
    chunks: int
    stream: bool
    history: list = []

    def request(self, contender):
        """The URL, and a body with a blank for the key."""
        question = f"How did sales go last month? mock:{self.chunks}:{len(self.history) + 1}:{BLANK}"
        body = contender.dialect.body([*self.history, ("user", question)], self.stream)
        return contender.url + contender.dialect.path(self.stream), json.dumps(body)

    def clients(self, contender):
        # Four saturate it. With 64, each stream takes longer than a whole run.
        return 4 if self.stream and contender.name == LITELLM else CLIENTS

    def check(self, contender):
        """wrk checks both ends of every reply; this checks all the text of one."""
        (url, body), key = self.request(contender), "1" * len(BLANK)
        reply = httpx.post(url, content=body.replace(BLANK, key), headers=contender.headers, timeout=60)
        if not reply.is_success or contender.dialect.text(reply.text, self.stream) != "".join(pieces(self.chunks, key)):
            raise SystemExit(f"{contender.name} got {self.title!r} wrong: {reply.status_code} {reply.text[-1000:]}")

    def load(self, contender, seconds):
        url, body = self.request(contender)
        ending = contender.dialect.stream_ending if self.stream else contender.dialect.ending
        return wrk.run(contender, url, self.clients(contender), seconds, body, "proxy.lua", BLANK, ending)


WORKLOADS = [
    Workload("Short, not streamed", 10, stream=False),
    Workload("Stream of 200 chunks", 200, stream=True),
    Workload("The same after 100 KB of history", 200, stream=True, history=conversations.history(100, 100_000)),
]


def throughput(contenders, rounds, seconds):
    for workload, contender in itertools.product(WORKLOADS, contenders):
        workload.check(contender)
    for workload in WORKLOADS:
        results = wrk.take_turns(workload.load, contenders, rounds, seconds, WARM_UP)
        portkey = next((runs.rate for contender, runs in results if contender.name == PORTKEY), None)
        speed = "Calls/s (median)", "Range", "To Portkey", "Server CPU per call"
        tables.heading(workload.title, "Clients", *speed, "Peak RSS", "With child processes")
        for contender, runs in results:
            peaks = max(run.used.rss for run in runs), max(run.used.tree_rss for run in runs)
            tables.row(contender.name, workload.clients(contender), *runs.cells(portkey), *map(megabytes, peaks))


def memory(contender):
    """The workloads take turns of a second, each of which ends with every client hanging up in mid-call."""
    tables.heading(f"{contender.name}: calls so far", "RSS", "With child processes")
    calls, workloads = 0, itertools.cycle(WORKLOADS)
    for mark in 0, 10_000, 50_000, 100_000:
        while calls < mark:
            calls += next(workloads).load(contender, 1).calls
        own, others = resident(contender.pid)
        tables.row(f"{calls:,}", megabytes(own), megabytes(own + others))


def main():
    parser = wrk.parser(__doc__, PARTS)
    parser.add_argument("--only", nargs="+", choices=NAMES, default=NAMES, help="the contenders to run")
    options = parser.parse_args()
    # A stream holds two sockets in a proxy. The servers inherit the limit.
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (16_384 if most == resource.RLIM_INFINITY else most, most))
    # Each part has fresh servers, so that its memory is its own.
    if "throughput" in options.parts:
        with started(options.only) as contenders:
            throughput(contenders, options.rounds, options.seconds)
    if "streams" in options.parts and (names := [name for name in options.only if name in ("trunkline", "mock")]):
        with started(names) as contenders:
            streams.report(contenders, options.seconds)
    if "memory" in options.parts and "trunkline" in options.only:
        with started(["trunkline"]) as [trunkline]:
            memory(trunkline)
    if "compaction" in options.parts and "trunkline" in options.only:
        with started(["trunkline"]) as [trunkline]:
            compaction.report(trunkline, options.rounds)


if __name__ == "__main__":
    main()
