"""Links to the records in a result, from the templates that staff set per table."""

import logging
from collections.abc import Iterator
from pathlib import Path

import msgspec
import psycopg

from accounts.cache import Cached
from core.errors import Invalid
from databases import placeholders, statements
from databases.joins import Joins
from databases.models import Database, RecordLink
from databases.page import Origin, Row
from databases.results import Result
from databases.runner import Runner
from databases.targets import Target

logger = logging.getLogger(__name__)

_LONGEST_TITLE = 200
_PLACES = Path(__file__).with_suffix(".sql").read_bytes()
_COLUMNS = """
    SELECT ARRAY(SELECT attname::text FROM pg_catalog.pg_attribute
                 WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped ORDER BY attnum)
    FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
    WHERE c.relkind IN ('r', 'p', 'v', 'm', 'f')
      AND (n.nspname || '.' || c.relname = %(table)s OR c.relname = %(table)s AND pg_table_is_visible(c.oid))
"""


class Link(msgspec.Struct):
    href: str
    title: str
    mentions: list[str]  # the key's and the title's values, by which an answer would name the record


class _Place(msgspec.Struct):
    """A column of a table."""

    oid: int
    schema: str
    table: str
    on_path: bool
    column: str


class _Traced(msgspec.Struct):
    position: int
    places: list[_Place]  # where a result's column comes from, then what that refers to


class _Record(msgspec.Struct):
    """Where each row holds one record of a linked table."""

    table: str
    template: RecordLink
    keys: dict[str, int]
    titles: dict[str, int]  # empty unless the row has all the title's columns, and surely this record's

    def link(self, row: Row) -> tuple[Link, bool] | None:
        """And whether it has the template's title."""
        keys, titles = _values(row, self.keys), _values(row, self.titles)
        if not keys or not (href := placeholders.fill_url(self.template.url, keys)):
            return None
        title = placeholders.fill(self.template.title, titles) if titles else f"{self.table} {', '.join(keys.values())}"
        return Link(href, title[:_LONGEST_TITLE], list(dict.fromkeys((keys | titles).values()))), bool(titles)


@Cached
def _templates(database: str) -> dict[str, RecordLink]:
    return {template.table: template for template in RecordLink.objects.filter(database__name=database)}


async def exist(runner: Runner) -> bool:
    try:
        return bool(await _templates.get(runner.target.name))
    except Exception:
        logger.exception("Could not load the record links of %s", runner.target.name)
        return False


async def find(runner: Runner, result: Result, origins: list[Origin]) -> list[Link]:
    """One link for each distinct record, in the rows' order. They are an extra, so a failure only leaves them out."""
    if not result.rows or not any(table for table, _ in origins):
        return []
    try:
        described = await runner.ask(_PLACES, msgspec.json.encode(origins))
        columns = [msgspec.json.decode(str(text), type=_Traced) for (text,) in described]
        joins = Joins(await statements.syntax_tree(result.query.encode()))
        return _distinct(list(_records(columns, await _templates.get(runner.target.name), joins)), result.rows)
    except Exception:
        logger.exception("Could not find the record links of a query on %s", runner.target.name)
        return []


def try_out(template: RecordLink) -> None:
    """Raise `Invalid` if the database lacks the table or a column. While it is down, any names pass."""
    # As saved: a form may hold a new host, to which the stored password must not be sent.
    target = Target.of(Database.objects.get(pk=template.database_id))
    try:
        with psycopg.connect(target.conninfo()) as connection:
            found = connection.execute(_COLUMNS, {"table": template.table}).fetchone()
    except psycopg.Error:
        return
    if found is None:
        raise Invalid(f"There is no table or view {template.table}. Check its letter case, or add its schema.")
    for name in placeholders.names(template.url + template.title):
        if name not in found[0]:
            raise Invalid(f"{template.table} has no column {name}. Its columns are: {', '.join(found[0])}.")


def _records(columns: list[_Traced], templates: dict[str, RecordLink], joins: Joins) -> Iterator[_Record]:
    for column in columns:
        own = column.places[0]
        for place in column.places:
            bare = templates.get(place.table) if place.on_path else None
            template = templates.get(f"{place.schema}.{place.table}", bare)
            if not template or place.column not in (keys := placeholders.names(template.url)):
                continue
            if place is own:
                is_one_record = joins.reads_once(place.table)
            else:
                is_one_record = joins.equates((own.table, own.column), (place.table, place.column))
            beside = {other.places[0].column: other.position for other in columns if other.places[0].oid == place.oid}
            known = (beside if is_one_record else {}) | {place.column: column.position}
            if positions := _positions(keys, known):
                yield _Record(place.table, template, positions, _positions(placeholders.names(template.title), known))


def _distinct(records: list[_Record], rows: list[Row]) -> list[Link]:
    links: dict[str, Link] = {}
    for row in rows:
        for link, is_titled in filter(None, [record.link(row) for record in records]):
            if is_titled or link.href not in links:
                links[link.href] = link
    return list(links.values())


def _positions(names: list[str], known: dict[str, int]) -> dict[str, int]:
    """Of all these columns, or of none."""
    return {name: known[name] for name in names} if all(name in known for name in names) else {}


def _values(row: Row, positions: dict[str, int]) -> dict[str, str]:
    """All of them, or none if one is NULL or empty."""
    values = {name: value for name, position in positions.items() if (value := row[position])}
    return values if len(values) == len(positions) else {}
