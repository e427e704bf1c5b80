"""Questions to begin with, made from a schema's names and keys."""

import re
from collections.abc import Iterator

from databases.tables import Table

_NUMBERS = ("smallint", "integer", "bigint", "numeric", "real", "double", "money")
_MONEY = re.compile(r"amount|total|revenue|gross|sales|cost|price|value|usd|eur")
_COUNTED = re.compile(r"quantity|qty|units|count|duration|score")
_GROUPING = re.compile(r"(^| )(status|type|kind|category|region|country|city|channel|genre|name)$")


def of(tables: list[Table]) -> list[str]:
    """From the tables that have something to add up and much to group it by, one of each kind of question."""
    found: dict[str, str] = {}
    for table in sorted(tables, key=_promise, reverse=True)[:10]:
        for kind, question in _questions(table):
            found.setdefault(kind, question)
    return list(found.values()) or [f"How many rows does {table.name} have?" for table in tables[:1]]


def _promise(table: Table) -> tuple[bool, int, int]:
    return bool(_measures(table)), len(_groups(table)) + len(table.referenced_by), table.row_estimate or 0


def _questions(table: Table) -> Iterator[tuple[str, str]]:
    name, measures, groups = _spoken(table.name), _measures(table), _groups(table)
    dates = [_spoken(one.name) for one in table.columns if one.type.startswith(("date", "timestamp"))]
    measure = _phrase(measures[0], name) if measures else ""
    if measure and groups:
        yield "top", f"Which five {_plural(groups[0])} have the highest {measure}?"
    if measure and dates:
        yield "trend", f"What was the {measure} in each year?"
    elif dates:
        yield "trend", f"How many rows does {name} have for each year of {dates[0]}?"
    if measure and groups[1:]:
        yield "split", f"What is the {measure} for each {groups[-1]}?"
    elif groups:
        yield "split", f"How many rows does {name} have for each {groups[-1]}?"
    if name.endswith("s"):
        yield "count", f"How many {name} are there?"


def _phrase(measure: str, table: str) -> str:
    bare = re.sub(r" (usd|eur|gbp|chf|cents)$", "", measure)
    if bare in ("gross", "net", "total"):
        return f"{bare} {table}" if _MONEY.search(table) else f"{table} {bare}"
    return (
        f"{'average' if re.search('price|duration|score', bare) else 'total'} {bare.removeprefix('total ')} in {table}"
    )


def _measures(table: Table) -> list[str]:
    keys = {*table.primary_key, *(name for key in table.foreign_keys for name in key.columns)}
    names = [_spoken(one.name) for one in table.columns if one.type.startswith(_NUMBERS) and one.name not in keys]
    return [name for kind in (_MONEY, _COUNTED) for name in names if kind.search(name) and not name.endswith(" id")]


def _groups(table: Table) -> list[str]:
    named = [_spoken(one.name) for one in table.columns if one.labels or _GROUPING.search(_spoken(one.name))]
    joined = [_spoken(key.columns[0]) for key in table.foreign_keys]
    return [re.sub(r" (id|name)$", "", name) for name in (*named, *joined) if name != "name"]


def _spoken(name: str) -> str:
    return re.sub(r"[\W_]+|(?<=[a-z])(?=[A-Z])", " ", name).strip().lower()


def _plural(word: str) -> str:
    return re.sub(r"(?<=[^aeiou])y$", "ie", word) + ("es" if word.endswith(("s", "x", "ch", "sh")) else "s")
