"""Finds indexes that would make a query cheaper, by planning it against hypothetical ones. Nothing is built or run."""

import re
from typing import NamedTuple

import msgspec
from psycopg.sql import Literal

from databases import catalog, plans
from databases.dba import extensions
from databases.errors import SqlError
from databases.runner import Runner

_MOST_INDEXES = 3
_MOST_COLUMNS = 3
_MOST_CANDIDATES = 30
_WORTHWHILE = 0.9  # an index, or one more column in it, has to save a tenth of the cost
_CLAUSES = ("Filter", "Index Cond", "Recheck Cond", "Hash Cond", "Merge Cond", "Join Filter", "Sort Key", "Group Key")
_NO_OPERATOR_CLASS = "42704"
_INSTALL = "Install it on the server (on Debian, the package postgresql-<version>-hypopg)"


class _Index(NamedTuple):
    table: str
    columns: tuple[str, ...]

    @property
    def definition(self) -> str:
        return f"CREATE INDEX ON {self.table} ({', '.join(self.columns)})"


class Suggestion(msgspec.Struct, rename="camel"):
    """Each is costed with those before it in place."""

    definition: str
    size: str
    cost_before: float
    cost_after: float


class Advice(msgspec.Struct):
    database: str
    cost: float
    indexes: list[Suggestion]
    untried: list[str]  # tables that the plan reaches and the role may not read itself, as behind a view

    def text(self) -> str:
        lines = [
            f"{index.definition}; -- cost {index.cost_before:.2f} -> {index.cost_after:.2f}, about {index.size}"
            for index in self.indexes
        ]
        verdict = (
            "Costs are the planner's estimates, each with the indexes above it in place. Nothing was built."
            if lines
            else f"No B-tree index on this query's columns lowers its estimated cost of {self.cost:.2f} by a tenth."
        )
        if self.untried:
            verdict += f" Not tried, since this role may not read them: {', '.join(self.untried)}."
        return "\n".join([f"Database: {self.database}\n", *lines, verdict])


class _Planner:
    def __init__(self, runner: Runner, query: str, schema: str) -> None:
        self._runner, self._query, self._schema = runner, query, schema
        # Hypothetical indexes live in the backend's memory, where neither ROLLBACK nor DISCARD reaches them.
        self._undo = (f"SELECT {schema}.hypopg_reset()".encode(),)

    def _creating(self, index: _Index) -> str:
        return f"FROM {self._schema}.hypopg_create_index({Literal(index.definition).as_string()})"

    async def plan(self, indexes: list[_Index]) -> plans.Node:
        before = tuple(f"SELECT {self._creating(index)}".encode() for index in indexes)
        explained = await self._runner.plan(self._query, "VERBOSE,", before=before, undo=self._undo)
        return plans.load(explained)["Plan"]  # type: ignore[no-any-return]

    async def best(self, chosen: list[_Index], candidates: list[_Index], cost: float) -> tuple[float, _Index] | None:
        costs = []
        for candidate in candidates:
            try:
                costs.append(((await self.plan([*chosen, candidate]))["Total Cost"], candidate))
            except SqlError as error:
                if error.sqlstate != _NO_OPERATOR_CLASS:  # as for json, which has no B-tree
                    raise
        return min(costs) if costs and min(costs)[0] < cost * _WORTHWHILE else None

    async def size(self, index: _Index) -> str:
        sql = f"SELECT pg_size_pretty({self._schema}.hypopg_relation_size(indexrelid)) {self._creating(index)}"
        return str((await self._runner.ask(sql.encode(), undo=self._undo))[0][0])


async def suggest(runner: Runner, query: str) -> Advice:
    """Greedy: takes the best column, widens that index while it pays, and starts again."""
    planner = _Planner(runner, query, await extensions.schema_of(runner, "hypopg", _INSTALL))
    plan = await planner.plan([])
    candidates, untried = await _candidates(runner, plan)
    advice = Advice(runner.target.name, cost := plan["Total Cost"], [], untried)
    chosen: list[_Index] = []
    while len(chosen) < _MOST_INDEXES and (best := await planner.best(chosen, candidates, cost)):
        while len((index := best[1]).columns) < _MOST_COLUMNS:
            others = [c.columns for c in candidates if c.table == index.table and c.columns[0] not in index.columns]
            wider = [_Index(index.table, c) for other in others for c in (index.columns + other, other + index.columns)]
            if not (better := await planner.best(chosen, wider, best[0])):
                break
            best = better
        chosen.append(best[1])
        advice.indexes.append(Suggestion(best[1].definition, await planner.size(best[1]), cost, cost := best[0]))
    return advice


async def _candidates(runner: Runner, plan: plans.Node) -> tuple[list[_Index], list[str]]:
    """One for each column that the plan filters, joins, sorts or groups by."""
    tables = {(table.schema, table.name): table for table in await catalog.tables(runner)}
    clauses = " ".join(str(node[key]) for node in plans.nodes(plan) for key in _CLAUSES if key in node)
    candidates, untried = [], set()
    for node in plans.nodes(plan):
        if "Relation Name" not in node or node["Node Type"] == "Foreign Scan":
            continue
        if (table := tables.get((node["Schema"], node["Relation Name"]))) is None:
            untried.add(f"{node['Schema']}.{node['Relation Name']}")
        else:
            alias = rf'(?<![\w"])"?{re.escape(node["Alias"])}"?\.'
            candidates += [
                _Index(table.partition_of or table.sql_name, (column.name,))
                for column in table.columns
                if re.search(rf"{alias}{re.escape(column.name)}(?!\w)", clauses)
            ]
    return list(dict.fromkeys(candidates))[:_MOST_CANDIDATES], sorted(untried)[:_MOST_CANDIDATES]
