"""Loads contenders with wrk, and compares them."""

import argparse
import random
import statistics
import subprocess
from pathlib import Path
from typing import NamedTuple

from benchmarks.meter import Meter, settle

_SCRIPTS = Path(__file__).parent


class Run(NamedTuple):
    calls: int
    rate: float
    used: Meter


class Runs(list):
    """One contender's runs of one workload."""

    @property
    def rate(self):
        return statistics.median(run.rate for run in self)

    def cells(self, peer_rate):
        """The median rate, its range, its ratio to a peer's, and the server's CPU per call."""
        rates = [run.rate for run in self]
        cpu = statistics.median(run.used.cpu / run.calls for run in self)
        ratio = f"{self.rate / peer_rate:.2f}x" if peer_rate else ""
        return f"{self.rate:,.0f}", f"{min(rates):,.0f}-{max(rates):,.0f}", ratio, f"{cpu * 1e6:,.0f} µs"


def parser(description, parts):
    options = argparse.ArgumentParser(description=description)
    options.add_argument("--rounds", type=int, default=5)
    options.add_argument("--seconds", type=int, default=5)
    options.add_argument("--parts", nargs="+", choices=parts, default=parts)
    return options


def run(contender, url, clients, seconds, body, script, *arguments):
    """Posts `body` as the workload's `script` varies it, and exits unless every reply is right."""
    headers = [f"-H{name}: {value}" for name, value in contender.headers.items()]
    options = ["-t1", "--timeout=10s", f"-c{clients}", f"-d{seconds}s", "-s", _SCRIPTS / "load.lua", *headers]
    command = ["wrk", *options, url, "--", str(random.getrandbits(30)), _SCRIPTS / script, *arguments]
    with Meter(contender.pid) as used:
        output = subprocess.check_output(command, input=body, text=True, errors="replace")
    settle(contender.pid)
    calls, duration, failed, example = output.partition("RESULT")[2].split(maxsplit=3)
    if int(failed):
        raise SystemExit(f"{contender.name} got {failed} of {calls} replies wrong: {example}")
    if not int(calls):
        raise SystemExit(f"{contender.name} answered nothing in {seconds} s.")
    return Run(int(calls), int(calls) / float(duration), used)


def take_turns(load, contenders, rounds, seconds, warm_up=2):
    """Each contender's runs of `load(contender, seconds)`. Turns spread the machine's slow spells over all of them."""
    for contender in contenders:
        load(contender, warm_up)
    turns = [[load(contender, seconds) for contender in contenders] for _ in range(rounds)]
    return list(zip(contenders, map(Runs, zip(*turns, strict=True)), strict=True))
