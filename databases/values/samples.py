"""A few thousand rows of each table, kept for a while: its small sets of values, and the names in a question."""

import time
from collections import defaultdict
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from core import words
from core.errors import Forbidden, Invalid
from databases import lookup
from databases.results import Match
from databases.runner import Runner
from databases.tables import Table, TableColumn
from databases.values import columns

FRESH_SECONDS = 300
_SECONDS, _SECONDS_EACH = 1, 0.3
_ROWS, _MOST_COLUMNS, _MOST_KEPT, _LONGEST = 5_000, 40, 1_000, 60
_SMALL_SET, _SMALL_SET_CHARACTERS = 20, 240
_MOST_WORDS, _MOST_MENTIONS = 6, 8
_FREE_TEXT = lookup.words("text body comment description note remark")

_SAMPLE = f"""
    SELECT place, count(*), sum(times), json_agg(value ORDER BY value) FILTER (WHERE rank <= {_MOST_KEPT})
    FROM (
        SELECT place, value, count(*) AS times, row_number() OVER (PARTITION BY place ORDER BY count(*) DESC) AS rank
        FROM (SELECT ARRAY[{{cells}}] AS cells FROM {{source}} LIMIT {_ROWS}) AS head,
             unnest(cells) WITH ORDINALITY AS cell(value, place)
        GROUP BY place, value
    ) AS counted
    GROUP BY place
"""


class _Sample(NamedTuple):
    fresh_until: float
    names: list[str]  # of the columns that were read
    sets: dict[str, list[str]]
    partial: bool
    by_key: dict[str, list[tuple[str, str]]]  # columns and values


async def put_on(tables: list[Table], runner: Runner) -> list[Table]:
    """With the values of each column that has only a few."""

    def shown(column: TableColumn, sample: _Sample) -> TableColumn:
        values = sample.sets.get(column.name)
        return replace(column, values=values, more_values=sample.partial) if values and not column.labels else column

    found = await _of(tables, runner)
    return [
        replace(table, columns=[shown(column, sample) for column in table.columns])
        if (sample := found.get(table.sql_name)) and sample.sets
        else table
        for table in tables
    ]


async def mentioned(tables: list[Table], runner: Runner, question: str) -> list[list[Match]]:
    """For each name in the question, where it is stored. The longest phrase wins."""
    found, said = await _of(tables, runner), words.split(question)
    names: list[list[Match]] = []
    start = 0
    while start < len(said):
        end = min(start + _MOST_WORDS, len(said))
        while end > start and not (places := _places(found, said[start:end], question)):
            end -= 1
        names += [places] if end > start and places not in names else []
        start = max(end, start + 1)
    return names[:_MOST_MENTIONS]


def _places(found: dict[str, _Sample], phrase: list[str], question: str) -> list[Match]:
    key = "".join(phrase)

    def is_meant(column: str, value: str) -> bool:
        as_stored = value in question[1:] and not value.islower()
        if len(key) <= 3:  # a code, such as IN or IT, is also a small word
            return len(key) > 1 and as_stored
        # In free text, a lone word such as "average" is there by chance.
        return as_stored or len(phrase) > 1 or not lookup.words(column) & _FREE_TEXT

    return [
        Match(table, column, value, columns.EXACT)
        for table, sample in found.items()
        for column, value in sample.by_key.get(key, ())
        if is_meant(column, value)
    ]


async def _of(tables: list[Table], runner: Runner) -> dict[str, _Sample]:
    """What there is no time for is read by the next call."""
    kept: dict[str, _Sample] = runner.memo.setdefault("samples", {})
    started, found = time.monotonic(), {}
    for table in tables:
        names = [column.name for column in columns.searchable(table)[:_MOST_COLUMNS]]
        sample = kept.get(table.sql_name)
        is_due = not sample or sample.fresh_until < started or sample.names != names
        if is_due and names and table.kind != "foreign table" and time.monotonic() < started + _SECONDS:
            sample = kept[table.sql_name] = await _read(runner, table, names)
        if sample and sample.names == names:
            found[table.sql_name] = sample
    for name in [name for name, one in kept.items() if one.fresh_until < started and name not in found]:
        del kept[name]
    return found


async def _read(runner: Runner, table: Table, names: list[str]) -> _Sample:
    source, large = table.sql_name, (table.row_estimate or 0) > _ROWS
    if large:  # the first rows of a large table are often all alike
        source += f" TABLESAMPLE SYSTEM ({90 * _ROWS / (table.row_estimate or 1):.9f}) REPEATABLE (0)"
    cells = ", ".join(f'left({name}::text, {_LONGEST + 1}) COLLATE "C"' for name in names)
    try:
        rows = await runner.glance(_SAMPLE.format(cells=cells, source=source), _SECONDS_EACH)
    except (Invalid, Forbidden):  # slow, locked or guarded
        rows = []
    sets, by_key = {}, defaultdict(list)
    for place, distinct, read, listed in rows:
        name, large = names[int(str(place)) - 1], large or int(str(read)) == _ROWS
        values = [value for value in msgspec.json.decode(str(listed)) if value is not None]
        plain = [value for value in values if len(value) <= _LONGEST and value.isprintable()]
        # Values that never repeat are records, not categories. A large view's first rows say nothing of the rest.
        is_set = int(str(distinct)) <= min(_SMALL_SET, 0.7 * int(str(read))) and not (large and table.kind == "view")
        is_key = "id" in lookup.words(name)
        if is_set and not is_key and plain == values and sum(map(len, values)) <= _SMALL_SET_CHARACTERS:
            sets[name] = values
        for value in plain:
            if not (key := columns.key(value)).isdecimal():
                by_key[key].append((name, value))
    return _Sample(time.monotonic() + FRESH_SECONDS, names, sets, large, dict(by_key))
