"""Adds the right names to an error about a wrong one."""

import re
from contextlib import suppress

from core.errors import TrunklineError
from databases import catalog, lookup, statements
from databases.errors import SqlError
from databases.runner import Runner
from databases.tables import Table

NO_SUCH_TABLE, _NO_SUCH_COLUMN = "42P01", "42703"
_MOST_TABLES, _MOST_COLUMNS = 4, 40
_FIGURES = lookup.words("average count duration name number percent percentage proportion ratio total")  # computed


async def add(error: SqlError, runner: Runner, query: str) -> None:
    if error.hint or error.sqlstate not in (NO_SUCH_TABLE, _NO_SUCH_COLUMN):
        return
    with suppress(TrunklineError):
        tables = await catalog.tables(runner)
        relations = (await statements.parse(query.encode())).relations
        used = [table for table in tables if table.name in relations]
        # The message is in the server's language, but the name at the error's position is not.
        written = re.match(r'(?:(?:"[^"]+"|\w+)\.)*(?:"([^"]+)"|(\w+))', query[max(0, error.position - 1) :])
        if not written or not error.position:
            return
        name = written[1] or written[2].lower()
        if not written[1] and not re.search(rf"(?i)\bAS\s+{name}\b", query):  # else a misquoted value, or an alias
            error.unknown_name = name
        if error.sqlstate == _NO_SUCH_COLUMN:
            error.hint = _about_column(name, used, tables)
        elif name in relations and (near := lookup.nearest(tables, name)):
            error.hint = f"The nearest table names are: {', '.join(near)}."


def asks_for_what_is_not_held(question: str, error: SqlError, tables: list[Table], notes: str) -> bool:
    """The name that failed has a word of the question's which no table, column, comment or note has."""
    asked = lookup.words(question) - lookup.FILLER - _FIGURES
    wanted = lookup.words(error.unknown_name) & (asked - lookup.words(notes))
    is_missing = any(len(word) > 2 and not lookup.search(tables, word) for word in wanted)
    return is_missing and bool(lookup.search(tables, " ".join(asked)))  # else it is in another language than the schema


def _about_column(name: str, used: list[Table], tables: list[Table]) -> str:
    sentences = []
    for table in used[:_MOST_TABLES]:
        names = [column.name for column in table.columns]
        more = ", …" if names[_MOST_COLUMNS:] else ""
        sentences.append(f"The columns of {table.sql_name} are: {', '.join(names[:_MOST_COLUMNS])}{more}.")
    holders = [
        table.sql_name
        for table in tables
        if not table.partition_of and any(column.name.strip('"') == name for column in table.columns)
    ]
    if holders:
        sentences.append(f"There is a column {name} in: {', '.join(holders[:_MOST_TABLES])}.")
    else:
        sentences.append(f"No table has a column {name}.")
    return " ".join(sentences)
