"""Describes as much of a schema as fits, and says what was left out."""

from collections.abc import Callable, Iterable
from itertools import accumulate
from typing import Any

import msgspec
from msgspec.structs import replace

from databases import catalog, lookup, verified
from databases.errors import SqlError
from databases.notes import of_database
from databases.runner import IMPATIENT, Runner
from databases.tables import Table
from databases.values import samples

BUDGET = 24_000  # characters
_ONE_TABLE_BUDGET = 100_000
_VERIFIED_BUDGET = 3_000
_LOOSELY_ALIKE = 0.3  # a search is often a word or two, not a whole question
_SEARCH_RESULTS = 6
_SEARCH_COLUMNS = 3
_VECTOR_TYPES = ("vector", "halfvec", "sparsevec")

# Deparsing these is slow and locks the table, so it is done for one table at a time.
_DETAILS = b"""
    SELECT quote_ident(a.attname), CASE
        WHEN a.attidentity <> '' THEN 'GENERATED ' || CASE a.attidentity WHEN 'a' THEN 'ALWAYS' ELSE 'BY DEFAULT' END
            || ' AS IDENTITY'
        WHEN a.attgenerated <> '' THEN 'GENERATED ALWAYS AS ' || pg_get_expr(d.adbin, d.adrelid)
        ELSE 'DEFAULT ' || pg_get_expr(d.adbin, d.adrelid) END
    FROM pg_catalog.pg_attribute a
    LEFT JOIN pg_catalog.pg_attrdef d ON d.adrelid = a.attrelid AND d.adnum = a.attnum
    WHERE a.attrelid = to_regclass($1) AND (a.atthasdef OR a.attidentity <> '')
      AND (a.attgenerated = '' OR has_table_privilege(a.attrelid, 'SELECT'))
    UNION ALL
    SELECT NULL, regexp_replace(pg_get_indexdef(indexrelid), '^CREATE (.*?) ON .*? USING ', '\\1 ')
        || CASE WHEN indisvalid THEN '' ELSE ' INVALID' END
    FROM pg_catalog.pg_index
    WHERE indrelid = to_regclass($1) AND NOT indisprimary AND has_table_privilege(indrelid, 'SELECT')
"""


class Schema(msgspec.Struct, rename="camel"):
    database: str
    tables: list[Table]
    truncated: bool = False
    note: str = ""
    database_notes: list[str] = []
    verified_queries: list[str] = []

    def text(self) -> str:
        about = "\n".join([f"Database: {self.database}", *(f"-- {' '.join(n.split())}" for n in self.database_notes)])
        return "\n\n".join(filter(None, [about, self.listing(), "\n".join(self.verified_queries)]))

    def listing(self) -> str:
        return "\n".join(filter(None, [*(table.text() for table in self.tables), self.note]))


async def describe(
    runner: Runner,
    *,
    schema_name: str = "",
    table_name: str = "",
    search: str = "",
    compact: bool = False,
    vector_tables_only: bool = False,
    include_partitions: bool = False,
    with_values: bool = False,
) -> Schema:
    database = runner.target.name
    everything = await catalog.tables(runner)
    written = await of_database(runner)
    offered = [] if table_name or vector_tables_only else await _verified_queries(runner, search, compact)
    tables = [table for table in everything if schema_name in ("", table.schema)]
    if vector_tables_only:
        tables = [table for table in tables if any(_is_vector(column.type) for column in table.columns)]
    if table_name:
        tables = lookup.named(tables, table_name)
    elif not include_partitions:
        tables = [table for table in tables if not table.partition_of]
    if search and not table_name:
        tables = lookup.search(tables, search)
    if not tables:
        found = Schema(database, [], note=_nothing_found(everything, table_name))
    elif table_name:
        partitions = [t for t in everything if include_partitions and t.partition_of == tables[0].sql_name]
        found = await _in_full(runner, tables, partitions)
    elif search:
        found = _matches(database, tables, search)
    else:
        found = overview(database, tables, BUDGET - sum(map(len, written + offered)), compact=compact)
    if with_values and not search:
        found.tables = await with_small_sets(runner, found.tables, _ONE_TABLE_BUDGET if table_name else BUDGET)
    return replace(found, database_notes=written, verified_queries=offered)


async def with_small_sets(runner: Runner, tables: list[Table], budget: int) -> list[Table]:
    """As many tables get their columns' values as there is room for."""
    fuller = await samples.put_on(tables, runner)
    ends = accumulate((len(one.text()) - len(bare.text()) for one, bare in zip(fuller, tables, strict=True)))
    room = budget - sum(len(table.text()) + 1 for table in tables)
    return [one if end <= room else bare for one, bare, end in zip(fuller, tables, ends, strict=True)]


async def _verified_queries(runner: Runner, search: str, compact: bool) -> list[str]:
    """Those like the search in full. Without one, all in full if they fit, else as many of their questions as do."""
    if search:
        return [one.text() for one in await verified.similar(runner, search, least=_LOOSELY_ALIKE)]
    queries = await verified.working(runner)
    whole = [one.text() for one in queries]
    if not whole or (not compact and sum(map(len, whole)) <= _VERIFIED_BUDGET):
        return whole
    headings = [] if compact else [one.heading() for one in queries]
    shown = fitting(headings, _VERIFIED_BUDGET, str)
    return [*shown, f"Verified queries: {len(queries)}. Use search with a question for the SQL of those like it."]


def overview(database: str, tables: list[Table], budget: int = BUDGET, *, compact: bool = False) -> Schema:
    """Whole definitions if they fit, else names with comments, else as many bare names as fit."""
    if not compact and len(whole := fitting((replace(t, referenced_by=[]) for t in tables), budget)) == len(tables):
        return Schema(database, whole)
    note = "Columns are left out: call get_schema_info with table_name for a table, or with search to find one."
    if len(shown := fitting(map(_outline, tables), budget)) < len(tables):
        shown = fitting(
            (replace(_outline(table), comment="", note="", row_estimate=None) for table in tables), budget // 4
        )
        schemas = sorted({table.schema for table in tables})
        listed = ", ".join(schemas[:50]) + (f" and {len(schemas) - 50} more" if schemas[50:] else "")
        note = f"Showing {len(shown)} of {len(tables)} tables, from the schemas {listed}. {note}"
    return Schema(database, shown, truncated=not compact or len(shown) < len(tables), note=note)


async def _in_full(runner: Runner, tables: list[Table], partitions: list[Table]) -> Schema:
    first, *namesakes = sorted(tables, key=lambda table: len(table.sql_name))  # the one on the search path first
    try:
        details, notes = await runner.ask(_DETAILS, first.sql_name.encode(), before=IMPATIENT), []
    except SqlError as error:
        details, notes = [], [f"Defaults and indexes are left out: {error.message}."]
    defaults = {name: text or "" for name, text in details}
    table = replace(
        first,
        columns=[replace(column, default=defaults.get(column.name, "")) for column in first.columns],
        indexes=sorted(str(text) for name, text in details if name is None),
    )
    while len(table.text()) > _ONE_TABLE_BUDGET:
        part = max(("referenced_by", "indexes", "columns"), key=lambda part: len(repr(getattr(table, part))))
        kept = getattr(table, part)[: len(getattr(table, part)) * 3 // 4]
        table = replace(table, **{part: kept})
        notes = [f"Cut to {len(table.columns)} of {len(first.columns)} columns, {len(table.indexes)} indexes and "
                 f"{len(table.referenced_by)} of {len(first.referenced_by)} incoming keys."]  # fmt: skip
        if not kept:
            break
    others = [*namesakes, *partitions]
    shown = fitting(map(_outline, others), BUDGET)
    if len(shown) < len(others):
        notes.append(f"Showing {len(shown)} of {len(others)} partitions and tables of the same name.")
    return Schema(runner.target.name, [table, *shown], truncated=bool(notes), note=" ".join(notes))


def _matches(database: str, tables: list[Table], phrase: str) -> Schema:
    shown = []
    for table in tables[:_SEARCH_RESULTS]:
        columns = [c for c in table.columns if lookup.mentions(f"{c.name} {c.comment} {c.note}", phrase)]
        shown.append(replace(_outline(table), columns=columns[:_SEARCH_COLUMNS]))
    note = f"The best {len(shown)} of {len(tables)} matches, with matching columns only. Use table_name for the rest."
    return Schema(database, shown, truncated=len(shown) < len(tables), note=note)


def _nothing_found(tables: list[Table], table_name: str) -> str:
    note = "No tables found matching your criteria."
    if table_name and (near := lookup.nearest(tables, table_name)):
        return f"{note} The nearest names are: {', '.join(near)}."
    schemas = sorted({table.schema for table in tables})[:50]
    return f"{note} Schemas: {', '.join(schemas)}." if schemas else f"{note} This connection's role can read none."


def _outline(table: Table) -> Table:
    return replace(table, columns=[], primary_key=[], unique_keys=[], foreign_keys=[], referenced_by=[])


def fitting[T](items: Iterable[T], budget: int, text: Callable[[Any], str] = Table.text) -> list[T]:
    """The first ones, as far as their lines fit."""
    kept = []
    for item in items:
        budget -= len(text(item)) + 1
        if budget < 0:
            break
        kept.append(item)
    return kept


def _is_vector(type_name: str) -> bool:
    return type_name.partition("(")[0].rpartition(".")[2] in _VECTOR_TYPES
