"""Explains an empty result whose filter names a value that is not stored."""

import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from msgspec import UNSET

from core.errors import TrunklineError
from databases import catalog, statements
from databases.joins import names_of, nodes_of
from databases.results import Result, Unmatched
from databases.runner import Runner
from databases.tables import Table
from databases.values import columns, search

_SECONDS, _MOST_FILTERS, _LONGEST = 2, 6, 200
_OPERATORS = {"=": "=", "~~": "LIKE", "~~*": "ILIKE"}


class _Filter(NamedTuple):
    qualifier: str
    column: str
    function: str
    operator: str
    values: tuple[str, ...]  # any of which will do


async def explain(runner: Runner, result: Result) -> None:
    """A count or a sum of no rows is empty too."""
    is_empty = not result.rows or (result.row_count == 1 and all(cell in (None, "0") for cell in result.rows[0]))
    if is_empty and "'" in result.query and not (result.command or result.offset):
        result.unmatched = await _unmatched(runner, result.query) or UNSET
        result.note = " ".join(one.text() for one in result.unmatched) if result.unmatched else result.note


async def _unmatched(runner: Runner, query: str) -> list[Unmatched]:
    """Whatever goes wrong here, the result stands as it is."""
    deadline, missing = time.monotonic() + _SECONDS, []
    with suppress(TrunklineError, RecursionError):
        nodes = list(nodes_of(await statements.syntax_tree(query.encode()), subqueries=True))
        filters = list(dict.fromkeys(one for node in nodes for one in _filters(node.get("A_Expr"))))
        sources = _sources(nodes, await catalog.tables(runner)) if filters else []
        for one in filters[:_MOST_FILTERS]:
            places = {
                table.sql_name: (table, column)
                for alias, table in sources
                for column in columns.searchable(table)
                if one.qualifier in ("", alias) and column.name.strip('"') == one.column and not column.labels
            }
            if len(places) == 1 and not await _is_stored(runner, one, place := places.popitem()[1], deadline):
                for value in one.values:
                    wanted = value if one.operator == "=" else value.replace("%", " ").strip()
                    missing.append(await _nearest(runner, wanted, place, sources, deadline))
    return missing


def _sources(nodes: list[dict[str, Any]], tables: list[Table]) -> list[tuple[str, Table]]:
    ctes = {node["ctename"] for node in nodes if "ctename" in node}
    return [
        (source.get("alias", {}).get("aliasname", table.name), table)
        for source in (node["RangeVar"] for node in nodes if "RangeVar" in node)
        for table in tables
        if table.name == source["relname"] not in ctes
        and (
            table.schema == source["schemaname"] if "schemaname" in source else table.sql_name.strip('"') == table.name
        )
    ]


def _filters(test: dict[str, Any] | None) -> Iterator[_Filter]:
    if not test or test["kind"] not in ("AEXPR_OP", "AEXPR_IN", "AEXPR_LIKE", "AEXPR_ILIKE"):
        return
    operator, left, function = _OPERATORS.get(names_of(test["name"])[-1]), test.get("lexpr", {}), ""
    if (call := left.get("FuncCall")) and names_of(call["funcname"]) in (["lower"], ["upper"]) and call.get("args"):
        function, left = names_of(call["funcname"])[0], call["args"][0]
    if operator and (path := names_of(left.get("ColumnRef", {}).get("fields", []))):
        listed = test["rexpr"].get("List", {}).get("items", [test["rexpr"]])
        values = tuple(one.get("A_Const", {}).get("sval", {}).get("sval", "") for one in listed)
        if len(values) <= _MOST_FILTERS and all(0 < len(value) <= _LONGEST for value in values):
            yield _Filter(["", *path][-2], path[-1], function, operator, values)


async def _is_stored(runner: Runner, one: _Filter, place: search.Place, deadline: float) -> bool:
    tests = (f"{one.function}({place[1].name}) {one.operator} ${at + 1}" for at in range(len(one.values)))
    query = f"SELECT 1 FROM {place[0].sql_name} WHERE {' OR '.join(tests)} LIMIT 1"
    return bool(await runner.glance(query, deadline - time.monotonic(), *one.values))


async def _nearest(
    runner: Runner, wanted: str, place: search.Place, sources: list[tuple[str, Table]], deadline: float
) -> Unmatched:
    found = await search.find(runner, wanted, [place], deadline - time.monotonic())
    if not search.rivals(wanted, found.matches):  # the right value, perhaps, in the wrong column
        others = [(table, column) for _, table in sources for column in columns.searchable(table)]
        elsewhere = await search.find(runner, wanted, others, min(deadline - time.monotonic(), _SECONDS / 4))
        found.matches = search.rivals(wanted, elsewhere.matches) or found.matches
    return Unmatched(place[0].sql_name, place[1].name, wanted, found.matches, not found.unsearched)
