"""Usage over time, by user and by model, for the admin."""

import json
from collections import Counter, defaultdict
from datetime import timedelta
from typing import Any

from django.db.models import Count, Q, QuerySet, Sum
from django.db.models.functions import TruncDate

from llmproxy import budgets
from llmproxy.models import ModelCall

_COLOURS = ["#1a8573", "#d98a1f", "#4a6fb5", "#b8506b", "#7a9a3a", "#8a5fb0"]
_OTHERS, _OTHERS_COLOUR = "all others", "#9ca3af"
_MOST_DAYS, _MOST_ROWS = 366, 200
_SUMMED = ("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens")


def of(calls: QuerySet[ModelCall]) -> dict[str, Any]:
    sums = {f"all_{name}": Sum(name, default=0) for name in (*_SUMMED, "cost", "latency_ms")}
    counts = {
        "calls": Count("*"),
        "unpriced": Count("pk", filter=Q(cost=None)),
        "failed": Count("pk", filter=Q(outcome="error")),
    }
    rows: list[Any] = list(
        calls.order_by().values("username", "provider", "model", day=TruncDate("at")).annotate(**sums, **counts)
    )
    for row in rows:
        row["model"] = f"{row['provider']}/{row['model']}"
        row["tokens"] = int(row["all_input_tokens"] + row["all_output_tokens"])
    charts = {"Tokens a day, by user": _chart(rows, "username"), "Tokens a day, by model": _chart(rows, "model")}
    return {"charts": charts if rows else {}, "table": _table(rows, [*sums, *counts, "tokens"])}


def _chart(rows: list[dict[str, Any]], by: str) -> str:
    if not rows:
        return ""
    last = max(row["day"] for row in rows)
    span = min(max((last - min(row["day"] for row in rows)).days + 1, 7), _MOST_DAYS)
    days = [last - timedelta(back) for back in reversed(range(span))]
    totals = Counter[str]()
    for row in rows:
        totals[row[by]] += row["tokens"]
    colours = dict(zip([name for name, _ in totals.most_common()], _COLOURS, strict=False))
    series: dict[str, Counter[Any]] = {name: Counter() for name in colours}
    for row in rows:
        series.setdefault(row[by] if row[by] in colours else _OTHERS, Counter())[row["day"]] += row["tokens"]
    datasets = [
        {"label": name, "data": [tokens[day] for day in days], "backgroundColor": colours.get(name, _OTHERS_COLOUR)}
        for name, tokens in series.items()
    ]
    return json.dumps({"labels": [f"{day:%b} {day.day}" for day in days], "datasets": datasets})


def _table(rows: list[dict[str, Any]], summed: list[str]) -> dict[str, Any]:
    totals = defaultdict[tuple[str, str], Counter[str]](Counter)
    for row in rows:
        totals[row["username"], row["model"]].update({name: row[name] for name in summed})
    largest = sorted(totals.items(), key=lambda item: -item[1]["tokens"])
    cells = [
        [
            *who,
            *(f"{total[name]:,}" for name in ("calls", "failed", *(f"all_{name}" for name in _SUMMED))),
            _cost(total),
            f"{total['all_latency_ms'] / total['calls']:,.0f} ms",
        ]
        for who, total in largest[:_MOST_ROWS]
    ]
    headers = [
        "User",
        "Model",
        "Calls",
        "Failed",
        "Input",
        "Output",
        "Cache reads",
        "Cache writes",
        "Cost",
        "Mean time",
    ]
    return {"headers": headers, "rows": cells, "left_out": len(largest) - len(cells)}


def _cost(total: Counter[str]) -> str:
    if total["unpriced"] == total["calls"]:
        return "unknown"
    return ("at least " if total["unpriced"] else "") + budgets.amount(total["all_cost"], "cost")
