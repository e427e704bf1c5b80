"""Finds the stored values that are nearest to a name. It needs no extension, and stops when its time is up."""

import time

import msgspec

from core import words
from core.errors import Forbidden, Invalid
from databases.errors import SqlError
from databases.results import Match
from databases.runner import Runner
from databases.tables import Table, TableColumn
from databases.values.columns import EXACT, GOOD, NEAR, likeness

MOST_MATCHES = 25
_LARGE, _CANDIDATES, _LONGEST, _MOST_FRAGMENTS = 50_000, 200, 200, 12
_AS_GOOD = 0.05
_TOO_SLOW = ("57014", "55P03")

type Place = tuple[Table, TableColumn]

_STORED = "SELECT {column}::text FROM {table} WHERE {column} = $1 LIMIT 1"
# OFFSET keeps the planner from folding a value again for each fragment. Only what is not ASCII can have accents.
_CANDIDATES_SQL = f"""
    SELECT value FROM (
        SELECT value, lower(CASE WHEN octet_length(value) = length(value) THEN value
            ELSE regexp_replace(normalize(value, NFKD), '[\\u0300-\\u036f]', '', 'g') END COLLATE "default") AS plain
        FROM (SELECT DISTINCT {{column}}::text COLLATE "C" AS value FROM {{table}}) AS stored
        WHERE octet_length(value) <= {2 * _LONGEST} OFFSET 0
    ) AS folded
    ORDER BY {{shared}} DESC, length(value), value LIMIT {_CANDIDATES}
"""


class Found(msgspec.Struct):
    matches: list[Match]  # best first
    unsearched: list[str]  # columns that there was no time for


async def find(runner: Runner, wanted: str, places: list[Place], seconds: float) -> Found:
    """Small tables come first. Views come last, and only if needed, since they repeat what tables hold."""
    deadline, found = time.monotonic() + seconds, Found([], [])
    share = 0.6 if places[1:] else 1  # of the time left, so that one slow column does not take it all
    for table, column in sorted(places, key=lambda place: (place[0].kind == "view", place[0].row_estimate or 0)):
        if table.kind == "view" and any(match.score >= GOOD for match in found.matches):
            break
        try:
            values = column.labels or await _candidates(runner, wanted, table, column, deadline, share)
        except (Invalid, Forbidden, TimeoutError) as error:
            if isinstance(error, TimeoutError) or (isinstance(error, SqlError) and error.sqlstate in _TOO_SLOW):
                found.unsearched.append(f"{table.sql_name}.{column.name}")
            continue
        scored = (Match(table.sql_name, column.name, value, round(likeness(wanted, value), 2)) for value in values)
        found.matches += (match for match in scored if match.score >= NEAR)
    found.matches.sort(key=lambda match: (match.value != wanted, -match.score))
    floor = GOOD if found.matches and found.matches[0].score >= GOOD else NEAR
    found.matches = [match for match in found.matches if match.score >= floor][: MOST_MATCHES + 1]
    return found


def rivals(wanted: str, matches: list[Match]) -> list[Match]:
    """The different values that the name could equally mean. More than one is for the user to settle."""
    if not matches or matches[0].value == wanted:
        return matches[:1]
    least = EXACT if matches[0].score == EXACT else max(GOOD, matches[0].score - _AS_GOOD)
    return list({match.value: match for match in reversed(matches) if match.score >= least}.values())[::-1]


async def _candidates(
    runner: Runner, wanted: str, table: Table, column: TableColumn, deadline: float, share: float
) -> list[str]:
    async def glance(sql: str, share: float, *parameters: str) -> list[str]:
        if (left := deadline - time.monotonic()) <= 0:
            raise TimeoutError
        return [str(value) for (value,) in await runner.glance(sql, left * share, *parameters)]

    names = {"table": table.sql_name, "column": column.name}
    if (table.row_estimate or 0) > _LARGE:  # an index may answer at once
        try:
            if stored := await glance(_STORED.format(**names), 0.25, wanted):
                return stored
        except SqlError as error:
            if error.sqlstate not in _TOO_SLOW:
                raise
    fragments = _fragments(wanted)
    shared = " + ".join(f"(strpos(plain, ${number}) > 0)::int" for number in range(1, len(fragments) + 1))
    return await glance(_CANDIDATES_SQL.format(**names, shared=shared), share, *fragments)


def _fragments(wanted: str) -> list[str]:
    """Runs of three letters, some of which outlive a misspelling; and whole words, which put the right one first."""
    said = words.split(wanted) or [wanted]
    threes = list(dict.fromkeys(word[at : at + 3] for word in said for at in range(len(word) - 2)))
    return [*said[:4], *threes[:: len(threes) // _MOST_FRAGMENTS + 1]]
