"""The tool that matches a name to what is stored."""

from typing import Annotated

import msgspec

from core.errors import Invalid
from databases import catalog, lookup
from databases.results import Match
from databases.values import columns, search
from mcpgateway.tool import Call, OnDatabase, Tool, about

SECONDS = 3
_MOST_NAMED = 20


class Finding(OnDatabase):
    value: Annotated[str, msgspec.Meta(min_length=1, max_length=200)]
    table: Annotated[str, msgspec.Meta(max_length=200)] = ""
    column: Annotated[str, msgspec.Meta(max_length=200)] = ""
    all: Annotated[bool, about("Every match is meant, not one.")] = False


class Values(msgspec.Struct):
    database: str
    value: str
    matches: list[Match]
    ambiguous: bool
    truncated: bool
    unsearched: list[str]

    def text(self) -> str:
        lines = [match.text() for match in self.matches] or ["No stored value is like it."]
        if self.ambiguous:
            lines.append("Several match equally. Ask the user which they mean.")
        if self.truncated:
            lines.append("More match than are shown.")
        if self.unsearched:
            more = " and more" if len(self.unsearched) == _MOST_NAMED else ""
            lines.append(f"There was no time to search {', '.join(self.unsearched)}{more}, so it may be there.")
        return "\n".join([f"Database: {self.database}", "", *lines])


async def find_values(call: Call, arguments: Finding) -> Values:
    call.caller.require(columns.PERMISSION)  # or this would be a way round it
    runner = await call.runner(arguments.database)
    tables = everything = await catalog.tables(runner)
    if not arguments.table:
        tables = [table for table in tables if not table.partition_of and table.kind != "foreign table"]
    elif not (tables := lookup.named(tables, arguments.table)):
        near = ", ".join(lookup.nearest(everything, arguments.table))
        raise Invalid(f"There is no table {arguments.table}.{near and f' The nearest names are: {near}.'}")
    places = [(table, column) for table in tables for column in columns.searchable(table)]
    if name := arguments.column.strip('"').lower():
        names = ", ".join(list(dict.fromkeys(column.name for _, column in places))[:40]) or "none"
        if not (places := [place for place in places if place[1].name.strip('"').lower() == name]):
            raise Invalid(f"{arguments.column} is not a text column that can be searched. These are: {names}.")
    found = await search.find(runner, arguments.value, places, SECONDS)
    shown = found.matches[: search.MOST_MATCHES]
    call.rows, ambiguous = len(shown), not arguments.all and len(search.rivals(arguments.value, shown)) > 1
    return Values(
        runner.target.name, arguments.value, shown, ambiguous, shown != found.matches, found.unsearched[:_MOST_NAMED]
    )


FIND_VALUES = Tool(
    "find_values",
    "Find how a name is stored and spelt, to filter by it.",
    Finding,
    find_values,
)
