"""The one place that runs users' SQL."""

from collections.abc import Sequence
from functools import lru_cache

import msgspec

from accounts.callers import Caller
from core import alarms
from core.errors import Invalid
from databases import guard, statements
from databases.connection import Connection, Flooded
from databases.errors import ConnectionLost, Refused
from databases.page import Page, Row
from databases.pool import Pool
from databases.results import Column, Result
from databases.targets import Target, granted, pick

DEFAULT_ROWS = 100
MAX_ROWS = 1_000
MAX_BYTES = 4_000_000
_MAX_RECEIVED = 2 * MAX_BYTES
_GRACE_SECONDS = 0.5  # for the server's own timeout to be reported

# Advisory locks and prepared statements, which a function can leave behind, outlive ROLLBACK.
_CLEAN_UP = (b"ROLLBACK", b"DISCARD ALL")
_TYPE_NAMES = b"SELECT id, pg_catalog.format_type(id::oid, NULL) FROM pg_catalog.json_array_elements_text($1) AS id"


class _Shared:
    """What this process keeps for one registered database."""

    def __init__(self, target: Target) -> None:
        self.target = target
        self.pool = Pool(target)
        self.guard = guard.Guard(target.extra_functions)
        self.type_names: dict[int, str] = {}
        # The guard's parser and the server must read strings alike. Set only on a server that reports otherwise.
        self.settings = [(b"standard_conforming_strings", b"on"), (b"client_encoding", b"UTF8")]
        if target.time_zone:
            self.settings.append((b"TimeZone", target.time_zone.encode()))
        self.opening: tuple[bytes, ...] = (b"BEGIN READ ONLY", b"SET LOCAL statement_timeout = %d000" % target.timeout)

    def columns(self, page: Page) -> list[Column]:
        return list(map(Column, page.names, map(self.type_names.__getitem__, page.types)))


_shared: dict[str, _Shared] = {}


async def runner_for(caller: Caller, database: str = "") -> "Runner":
    """The only way to a database, so that every use of one is checked."""
    target = pick(granted.peek(caller) or await granted.get(caller), database)
    shared = _shared.get(target.name)
    if shared is None or (shared.target is not target and shared.target != target):
        shared = _shared[target.name] = _Shared(target)
    shared.target = target
    return Runner(caller, shared)


class Runner:
    __slots__ = ("_application", "_caller", "_shared", "target")

    def __init__(self, caller: Caller, shared: _Shared) -> None:
        self._caller, self._shared, self.target = caller, shared, shared.target
        self._application = _application_name(caller.name)

    async def query(self, text: str, limit: int = 0, offset: int = 0) -> Result:
        """Run one statement that a user or a model wrote, and return one page of its result."""
        sql = statements.encode(text)
        statement = statements.recall(sql) or await statements.parse(sql)
        if statement.write:
            raise Refused(f"{statement.write} is not a read, and this call is read-only. Use SELECT, EXPLAIN or SHOW.")
        if guard.concerns(statement):
            await self._shared.guard.check(statement, self.ask)
        limit = min(limit, MAX_ROWS) if limit > 0 else MAX_ROWS if statement.has_limit else DEFAULT_ROWS
        if statement.kind == "SelectStmt":
            # A subquery keeps parallel plans, which a cursor would turn off. The line break ends a trailing comment.
            opening, closing, skip = b"SELECT * FROM (", b"\n) AS page LIMIT %d OFFSET %d" % (limit + 1, offset), 0
        else:
            opening, closing, skip = b"", b"", offset
        capped = opening + sql[statement.span] + closing
        try:
            await self._read(page := Page(skip + limit, MAX_BYTES, _MAX_RECEIVED), capped)
        except Flooded:
            page = await self._read_large_rows(Page(skip + limit, MAX_BYTES, _MAX_RECEIVED, by_row=True), capped)
        if page.error:
            if page.error.position:
                page.error.position += len(sql[: statement.span.start].decode()) - len(opening)
            raise page.error
        if page.truncated and not page.rows:
            raise Invalid(
                f"The first row is too large: a result holds at most {MAX_BYTES:,} bytes. "
                "Select fewer columns, or a part of a long value, such as left(column, 1000)."
            )
        rows = page.rows[skip:] if skip else page.rows
        try:
            columns = self._shared.columns(page)
        except KeyError:
            found = await self.ask(_TYPE_NAMES, msgspec.json.encode(page.types))
            self._shared.type_names.update((int(str(oid)), str(name)) for oid, name in found)
            columns = self._shared.columns(page)
        return Result(self.target.name, text, columns, rows, len(rows), page.truncated, offset)

    async def ask(self, sql: bytes, *parameters: bytes) -> list[Row]:
        """Run a read of Trunkline's own writing, such as a catalog look-up. It is neither guarded nor cut."""
        page = Page()
        await self._read(page, sql, parameters)
        if page.error:
            raise page.error
        return page.rows

    async def _read_large_rows(self, page: Page, sql: bytes) -> Page:
        """The second try at a result that was too large to receive whole: keeps the rows that fit."""
        try:
            await self._read(page, sql)
        except Flooded:
            page.truncated = True
        return page

    async def _read(self, page: Page, sql: bytes, parameters: Sequence[bytes] | None = None) -> None:
        pool, user_id = self._shared.pool, self._caller.id
        while True:
            connection = await pool.acquire(user_id, self._application)
            reused = connection.used
            # The server's timeout is no help if the network has gone, or if a function catches the cancel.
            alarms.start(self.target.timeout + _GRACE_SECONDS, connection.expire)
            try:
                await connection.exchange(page, self._opening(connection), sql, parameters, _CLEAN_UP)
                if page.error:  # which skipped the clean-up
                    cleaned = Page()
                    await connection.exchange(cleaned, _CLEAN_UP[:1], _CLEAN_UP[1], None, ())
                    if cleaned.error:
                        connection.close()
                return
            except ConnectionLost as lost:
                if lost.answered or not reused:
                    raise
                page.error = None  # it died while idle, and a read is safe to send again
            finally:
                alarms.clear(connection.expire)
                pool.release(user_id, connection)

    def _opening(self, connection: Connection) -> tuple[bytes, ...]:
        """Everything is SET LOCAL, so nothing sticks to a server connection that PgBouncer lends to others."""
        opening = self._shared.opening
        for name, value in (*self._shared.settings, (b"application_name", self._application)):
            if connection.setting(name) != value:
                opening += (_set_local(name, value),)
        return opening


@lru_cache(maxsize=4096)
def _application_name(username: str) -> bytes:
    return f"trunkline: {username}".encode("ascii", "backslashreplace")[:63]  # all that PostgreSQL keeps


@lru_cache(maxsize=4096)
def _set_local(name: bytes, value: bytes) -> bytes:
    return b"SET LOCAL %b = E'%b'" % (name, value.replace(b"\\", b"\\\\").replace(b"'", b"''"))
