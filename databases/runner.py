"""The one place that runs users' SQL."""

import asyncio
import sys
from collections.abc import Sequence
from functools import lru_cache

import msgspec

from accounts.callers import Caller
from core.errors import Invalid, Unavailable
from databases import statements
from databases.connection import Connection, Flooded, Page, Row
from databases.errors import ConnectionLost, Refused
from databases.guard import Guard
from databases.pool import Pool
from databases.results import Column, Result
from databases.targets import Target, granted, pick

DEFAULT_ROWS = 100
MAX_ROWS = 1_000
MAX_CHARACTERS = 4_000_000
_MAX_RECEIVED = 32 * 2**20
_GRACE_SECONDS = 0.5  # for the server's own timeout to be reported

# Advisory locks and prepared statements, which a function can leave behind, outlive ROLLBACK.
_CLEAN_UP = (b"ROLLBACK", b"DISCARD ALL")
_TYPE_NAMES = b"SELECT id, pg_catalog.format_type(id::oid, NULL) FROM pg_catalog.json_array_elements_text($1) AS id"


class _Shared:
    """What this process keeps for one registered database."""

    def __init__(self, target: Target) -> None:
        self.target = target
        self.pool = Pool(target)
        self.guard = Guard(target.extra_functions)
        self.type_names: dict[int, str] = {}
        # The guard's parser and the server must read strings alike. Set only on a server that reports otherwise.
        self.settings = {b"standard_conforming_strings": b"on", b"client_encoding": b"UTF8"}
        if target.time_zone:
            self.settings[b"TimeZone"] = target.time_zone.encode()


_shared: dict[str, _Shared] = {}


async def runner_for(caller: Caller, database: str = "") -> "Runner":
    """The only way to a database, so that every use of one is checked."""
    target = pick(await granted.get(caller), database)
    shared = _shared.get(target.name)
    if shared is None or (shared.target is not target and shared.target != target):
        shared = _shared[target.name] = _Shared(target)
    shared.target = target
    return Runner(caller, shared)


class Runner:
    __slots__ = ("_caller", "_shared", "target")

    def __init__(self, caller: Caller, shared: _Shared) -> None:
        self._caller, self._shared, self.target = caller, shared, shared.target

    async def query(self, text: str, limit: int = 0, offset: int = 0) -> Result:
        """Run one statement that a user or a model wrote, and return one page of its result."""
        statement = await statements.parse(text)
        if write := statement.write():
            raise Refused(f"{write} is not a read, and this call is read-only. Use SELECT, EXPLAIN or SHOW.")
        await self._shared.guard.check(statement, self.ask)
        limit = min(limit, MAX_ROWS) if limit > 0 else MAX_ROWS if statement.has_limit else DEFAULT_ROWS
        if statement.kind == "SelectStmt":
            # A subquery keeps parallel plans, which a cursor would turn off. The line break ends a trailing comment.
            opening, closing, skip = b"SELECT * FROM (", b"\n) AS page LIMIT %d OFFSET %d" % (limit + 1, offset), 0
        else:
            opening, closing, skip = b"", b"", offset
        page = Page(skip + limit, MAX_CHARACTERS)
        try:
            await self._read(page, opening + statement.sql + closing, None, _MAX_RECEIVED)
        except Flooded:
            page.truncated = True
        if page.error:
            if page.error.position:
                page.error.position += statement.skipped - len(opening)
            raise page.error
        if page.truncated and not page.rows:
            raise Invalid(
                f"The rows are too large: a result holds at most {MAX_CHARACTERS:,} characters. "
                "Select fewer columns, a part of a long value such as left(column, 1000), or a smaller limit."
            )
        rows = page.rows[skip:] if skip else page.rows
        columns = list(map(Column, page.names, await self._type_names(page.types)))
        return Result(self.target.name, text, columns, rows, len(rows), page.truncated, offset)

    async def ask(self, sql: bytes, *parameters: bytes) -> list[Row]:
        """Run a read of Trunkline's own writing, such as a catalog look-up. It is neither guarded nor cut."""
        page = Page()
        await self._read(page, sql, parameters, sys.maxsize)
        if page.error:
            raise page.error
        return page.rows

    async def _read(self, page: Page, sql: bytes, parameters: Sequence[bytes] | None, allowance: int) -> None:
        pool, user_id = self._shared.pool, self._caller.id
        while True:
            connection = await pool.acquire(user_id)
            reused = connection.used
            # The server's timeout is no help if the network has gone, or if a function catches the cancel.
            timer = asyncio.get_running_loop().call_later(
                self.target.timeout + _GRACE_SECONDS, self._expire, connection
            )
            try:
                await connection.exchange(page, self._opening(connection), sql, parameters, _CLEAN_UP, allowance)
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
                timer.cancel()
                pool.release(user_id, connection)

    def _opening(self, connection: Connection) -> tuple[bytes, ...]:
        """Everything is SET LOCAL, so nothing sticks to a server connection that PgBouncer lends to others."""
        opening = _opening(self.target.timeout, self._caller.name)
        for name, value in self._shared.settings.items():
            if connection.setting(name) != value:
                opening += (_set_local(name, value),)
        return opening

    def _expire(self, connection: Connection) -> None:
        connection.fail(Unavailable(f"The query was stopped at this connection's timeout of {self.target.timeout} s."))

    async def _type_names(self, types: list[int]) -> list[str]:
        known = self._shared.type_names
        if unknown := set(types).difference(known):
            found = await self.ask(_TYPE_NAMES, msgspec.json.encode(unknown))
            known.update((int(str(oid)), str(name)) for oid, name in found)
        return [known[oid] for oid in types]


@lru_cache(maxsize=4096)
def _opening(timeout: int, username: str) -> tuple[bytes, ...]:
    return (
        b"BEGIN READ ONLY",
        b"SET LOCAL statement_timeout = %d" % (timeout * 1000),
        # PostgreSQL keeps only ASCII here, and this is sent before the encoding is certain.
        _set_local(b"application_name", f"trunkline: {username}".encode("ascii", "backslashreplace")[:63]),
    )


def _set_local(name: bytes, value: bytes) -> bytes:
    return b"SET LOCAL %b = E'%b'" % (name, value.replace(b"\\", b"\\\\").replace(b"'", b"''"))
