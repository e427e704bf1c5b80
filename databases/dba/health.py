"""Runs the checks of health.sql."""

import re
from pathlib import Path
from typing import Literal

import msgspec

from databases.errors import SqlError
from databases.runner import IMPATIENT, Runner

_MOST_FINDINGS = 10
_, *_parts = re.split(r"-- check: (\w+)\n", Path(__file__).with_suffix(".sql").read_text())
CHECKS = dict(zip(_parts[::2], _parts[1::2], strict=True))


class Check(msgspec.Struct):
    name: str
    status: Literal["ok", "warning", "unknown"]
    findings: list[str]


class Report(msgspec.Struct):
    database: str
    checks: list[Check]

    def text(self) -> str:
        checks = ("\n  ".join([f"{check.name}: {check.status}", *check.findings]) for check in self.checks)
        return "\n".join([f"Database: {self.database}\n", *checks])


async def report(runner: Runner, names: list[str]) -> Report:
    return Report(runner.target.name, [await _run(runner, name) for name in dict.fromkeys(names or CHECKS)])


async def _run(runner: Runner, name: str) -> Check:
    try:
        rows = await runner.ask(CHECKS[name].encode(), before=IMPATIENT)
    except SqlError as error:
        return Check(name, "unknown", [f"Could not be checked: {error.message}."])
    verdicts = {problem for problem, _ in rows}
    findings = [str(finding) for _, finding in rows[:_MOST_FINDINGS]]
    if left_out := len(rows[_MOST_FINDINGS:]):
        findings.append(f"And {left_out} more.")
    return Check(name, "warning" if "t" in verdicts else "unknown" if None in verdicts else "ok", findings)
