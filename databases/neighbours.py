"""The rows of a user's table that are nearest to a vector, through its pgvector index where it has one."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from typing import Any, NamedTuple

import msgspec

from core.errors import Invalid
from databases.page import Row
from databases.runner import Runner
from databases.tables import quoted
from databases.vectors import VectorColumn, VectorTable, comparable
from llmproxy import embedding

OPERATORS = {"cosine": "<=>", "l2": "<->", "inner_product": "<#>"}  # in order of preference
_LONGEST_TEXT, _ALL_TEXT = 50_000, 800_000  # characters, of one value and of one search
_LEAST_EF_SEARCH, _MOST_EF_SEARCH, _LEAST_PROBES = 100, 1_000, 10


class DimensionMismatch(Invalid):
    def __init__(self, table: VectorTable, held: dict[str, object], given: int) -> None:
        columns = " and ".join(f"{table.name}.{name} has {dimensions}" for name, dimensions in held.items())
        super().__init__(
            f"Embedding dimension mismatch: the embedding model gives {given} dimensions, but {columns}. "
            "An administrator can set TRUNKLINE_EMBEDDING_MODEL to the model that filled the table."
        )


class Neighbour(NamedTuple):
    distance: float
    key: dict[str, str]
    texts: dict[str, str]


class Neighbours(NamedTuple):
    rows: list[Neighbour]  # the nearest first
    column: VectorColumn
    metric: str
    indexes: list[str]  # empty if every row was compared
    cut_at: int | None  # the characters read of each text, if one had more


@dataclass
class _Query:
    """One way to ask. An index serves only the metric and the type that it was built for."""

    table: VectorTable
    column: VectorColumn
    metric: str
    cast: str
    vector: list[float]
    limit: int
    texts: list[str]

    @property
    def longest(self) -> int:
        return min(_LONGEST_TEXT, _ALL_TEXT // (self.limit * max(len(self.texts), 1)))

    def sql(self, *, exact: bool = False) -> str:
        table, column, dimensions = self.table, quoted(self.column.name), len(self.vector)
        kind = f"{table.schema}.{self.cast}({dimensions})"
        # As a subquery, the vector is not repeated in the plan of every partition.
        distance = (
            f"{column}::{kind} OPERATOR({table.schema}.{OPERATORS[self.metric]}) "
            f"(SELECT '{embedding.literal(self.vector)}'::{kind})"
        )
        usable = f"{column} IS NOT NULL" if self.column.dimensions else f"{_length(table, column)} = {dimensions}"
        inner = [f"({distance}) + 0" if exact else distance, *map(quoted, [*table.key, *self.texts])]
        names = [f"c{number}" for number in range(len(inner))]
        # Cut outside the LIMIT, so that only the chosen rows' text is read.
        first_text = 1 + len(table.key)
        outer = [*names[:first_text], *(f"left({name}::text, {self.longest + 1})" for name in names[first_text:])]
        return (
            f"SELECT {', '.join(outer)} FROM (SELECT {', '.join(inner)} FROM {table.name} "
            f"WHERE {usable} ORDER BY 1 LIMIT {self.limit}) AS nearest ({', '.join(names)})"
        )

    def result(self, rows: list[Row], indexes: list[str]) -> Neighbours:
        found, first_text = [], 1 + len(self.table.key)
        for row in rows:
            if math.isfinite(distance := float(str(row[0]))):  # a zero vector has no cosine distance
                key = dict(zip(self.table.key, map(str, row[1:first_text]), strict=True))
                texts = zip(self.texts, row[first_text:], strict=True)
                found.append(Neighbour(distance, key, {name: text[: self.longest] for name, text in texts if text}))
        found.sort(key=lambda row: row.distance)  # an iterative scan is only roughly in order
        cut = any(len(text or "") > self.longest for row in rows for text in row[first_text:])
        return Neighbours(found, self.column, self.metric, indexes, self.longest if cut else None)


async def nearest(
    runner: Runner,
    table: VectorTable,
    columns: list[VectorColumn],
    vector: list[float],
    *,
    metric: str | None,
    limit: int,
    with_text: bool,
) -> Neighbours:
    """Searches one of `columns`. Where the column or the metric is left open, an index decides."""
    queries = [
        _Query(table, column, by, cast, vector, limit, table.texts_beside(column) if with_text else [])
        for column in comparable(columns, len(vector))
        for by, cast in product([metric] if metric else OPERATORS, _casts(table, column))
    ]
    if not queries:
        raise DimensionMismatch(table, {column.name: column.dimensions for column in columns}, len(vector))
    settings = _settings(table, limit)
    for query in queries:
        # The planner sees through views and partitions. Asking it also puts the statement past the guard.
        plan = msgspec.json.decode(await runner.plan(sql := query.sql(), before=settings))
        if indexes := list(_ordering_indexes(plan[0]["Plan"], OPERATORS[query.metric])):
            found = query.result(await runner.ask(sql.encode(), before=settings), indexes)
            if len(found.rows) == limit:
                return found
            # An approximate scan can give up early, as under a view's filter.
            exact = await _compare_all(runner, query)
            return exact if len(exact.rows) > len(found.rows) else found
    return await _compare_all(runner, queries[0])


async def _compare_all(runner: Runner, query: _Query) -> Neighbours:
    rows = (await runner.query(query.sql(exact=True), query.limit)).rows
    if not rows and not query.column.dimensions:
        table, column = query.table, quoted(query.column.name)
        sample = f"SELECT {_length(table, column)} FROM {table.name} WHERE {column} IS NOT NULL LIMIT 1"
        if held := (await runner.query(sample)).rows:
            raise DimensionMismatch(table, {query.column.name: held[0][0]}, len(query.vector))
    return query.result(rows, [])


def _length(table: VectorTable, column: str) -> str:
    return f"{table.schema}.vector_dims({column})"


def _casts(table: VectorTable, column: VectorColumn) -> list[str]:
    """A domain, or a column with no dimensions or over 2,000, is indexed through a cast. A needless one is dropped."""
    return ["vector", "halfvec"] if column.type == "vector" and table.since(0, 7) else [column.type]


def _settings(table: VectorTable, limit: int) -> tuple[bytes, ...]:
    def at_least(least: int, configured: str | None) -> int:
        return max(least, int(configured)) if configured and configured.isdecimal() else least

    settings = {
        # Long vectors are stored out of line, which makes reading them all look cheaper than it is.
        "enable_sort": "off",
        "jit": "off",  # before PostgreSQL 18, a disabled sort inflates the cost enough to set it off
        # pgvector's defaults stop at 40 rows, and look in one list.
        "hnsw.ef_search": min(at_least(max(_LEAST_EF_SEARCH, 2 * limit), table.ef_search), _MOST_EF_SEARCH),
        "ivfflat.probes": at_least(_LEAST_PROBES, table.probes),
    }
    if table.since(0, 8):
        settings |= dict.fromkeys(["hnsw.iterative_scan", "ivfflat.iterative_scan"], "relaxed_order")
    return tuple(f"SET LOCAL {name} = {value}".encode() for name, value in settings.items())


def _ordering_indexes(node: dict[str, Any], operator: str) -> Iterator[str]:
    if operator in node.get("Order By", ""):
        yield node["Index Name"]
    for child in node.get("Plans", []):
        yield from _ordering_indexes(child, operator)
