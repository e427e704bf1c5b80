"""One libpq connection in pipeline mode, driven by the event loop: several statements, one round trip."""

import asyncio
import os
from collections.abc import Sequence
from contextlib import suppress

import psycopg
from psycopg import pq
from psycopg.adapt import Transformer
from psycopg.errors import Diagnostic
from psycopg.pq import DiagnosticField as Field
from psycopg.pq.abc import PGresult

from core.conninfo import reason
from core.errors import Unavailable
from databases.errors import ConnectionLost, SqlError
from databases.meter import Meter
from databases.page import SMALL, Page

_MOST_NOTICES = 10
_LONGEST_MESSAGE = 2_000  # an error can quote a value of any size
_COMMAND_OK, _ERROR, _SYNC = (int(pq.ExecStatus[name]) for name in ("COMMAND_OK", "FATAL_ERROR", "PIPELINE_SYNC"))
_ANSWERS = {int(pq.ExecStatus[name]) for name in ("COMMAND_OK", "TUPLES_OK", "SINGLE_TUPLE", "TUPLES_CHUNK")}
_IDLE = int(pq.TransactionStatus.IDLE)
_NO_PAGE = Page()  # stands in between exchanges, so that an idle connection holds no rows


class Flooded(Exception):
    """Far more arrived than a page can keep."""


class Connection:
    def __init__(self, connection: psycopg.AsyncConnection, *, has_timeout: bool) -> None:
        self.has_timeout = has_timeout
        self._connection = connection
        self._pg = connection.pgconn
        self._loader = Transformer()
        self._loop = asyncio.get_running_loop()
        self._done: asyncio.Future[None] = self._loop.create_future()
        self._done.set_result(None)
        self._page = _NO_PAGE
        self._statement = self._main = 0
        self.setting = self._pg.parameter_status
        self.busy = self.closed = self.used = self._has_grown = False
        self.idle_since = 0.0
        # libpq closes its own descriptor without notice, so the loop watches a copy. Watching it while
        # idle too means that a connection which the server has closed is never handed out.
        self._socket = os.dup(self._pg.socket)
        self._meter = Meter(self._pg, self._socket)
        self._loop.add_reader(self._socket, self._receive)
        connection.add_notice_handler(self._note)
        self._pg.enter_pipeline_mode()

    def exchange(
        self,
        page: Page,
        before: Sequence[bytes],
        sql: bytes,
        parameters: Sequence[bytes | None] | None,
        after: Sequence[bytes],
        types: Sequence[int] | None = None,
    ) -> asyncio.Future[None]:
        """Send all the statements at once. `page` gets the rows of `sql`, or the first error, which skips the rest.

        Each goes by the extended protocol, under which the server itself refuses a second statement.
        """
        self._page, self._statement, self._main = page, 0, len(before)
        self._done = self._loop.create_future()
        self.busy = True
        send = self._pg.send_query_params
        try:
            for statement in before:
                send(statement, None)
            send(sql, parameters, types)
            for statement in after:
                send(statement, None)
            self._pg.pipeline_sync()
            if self._pg.flush():
                self._loop.add_writer(self._socket, self._flush)
        except psycopg.Error as error:
            self._lose(error)
        return self._done

    @property
    def in_transaction(self) -> bool:
        return self._pg.transaction_status != _IDLE

    def expire(self) -> None:
        self._fail(Unavailable("The query was stopped: the database did not answer within this connection's timeout."))

    def _fail(self, error: Exception) -> None:
        """End the wait for an exchange. The connection stays busy, so it will be abandoned."""
        if not self._done.done():
            self._done.set_exception(error)

    async def abandon(self) -> None:
        """Stop the running statement on the server, and close. Closing alone would leave it running."""
        self._page = Page(rows=0, allowance=2**20)
        with suppress(psycopg.Error, OSError):
            # A cancel that arrives between two statements is ignored, so it may take another.
            for _ in range(3):
                if self.busy and not self.closed:
                    await self._connection.cancel_safe(timeout=2)
                    await asyncio.sleep(0.05)
        self.close()

    def close(self) -> None:
        if not self.closed:
            self.closed = True
            self._loop.remove_reader(self._socket)
            self._loop.remove_writer(self._socket)
            os.close(self._socket)
            self._meter.close()
            self._pg.finish()

    def _flush(self) -> None:
        try:
            if not self._pg.flush():
                self._loop.remove_writer(self._socket)
        except psycopg.Error as error:
            self._lose(error)

    def _receive(self) -> None:
        pg = self._pg
        try:
            if self._statement or self._has_grown:
                page = self._page
                page.received += self._meter.consume()
                self._has_grown |= page.received > SMALL // 2  # libpq's buffer, which never shrinks
                if page.received > page.allowance:
                    raise Flooded
            else:  # the first read, the only one for a small result, takes no more than libpq's buffer holds
                pg.consume_input()
            while self.busy and not pg.is_busy():
                result = pg.get_result()
                if result is None:
                    self._statement += 1
                    if self._page.by_row and self._statement == self._main and not self._page.error:
                        self._page.ration(pg)
                elif (status := result.status) != _COMMAND_OK or self._statement == self._main:
                    self._take(result, status)
        except (psycopg.Error, OSError, UnicodeError) as error:
            self._lose(error)
        except Flooded as error:
            self._fail(error)
            self.close()  # the server is sending, so it will notice

    def _take(self, result: PGresult, status: int) -> None:
        page = self._page
        if status == _SYNC:
            self.busy, self.used, self._page = False, True, _NO_PAGE
            if not self._done.done():
                self._done.set_result(None)
        elif status == _ERROR:
            page.error = page.error or _sql_error(result)
        elif self._statement == self._main and status in _ANSWERS:
            page.add(result, self._loader)

    def _note(self, notice: Diagnostic) -> None:
        if self._page is not _NO_PAGE and len(self._page.notices) < _MOST_NOTICES:
            self._page.notices.append(f"{notice.severity}: {(notice.message_primary or '')[:_LONGEST_MESSAGE]}")

    def _lose(self, error: Exception) -> None:
        cause = self._page.error.message if self._page.error else reason(error)
        self._fail(ConnectionLost(cause, answered=self._statement >= self._main > 0))
        self.close()


def _sql_error(result: PGresult) -> SqlError:
    def field(name: Field) -> str:
        return (result.error_field(name) or b"")[:_LONGEST_MESSAGE].decode(errors="replace")

    return SqlError(
        field(Field.SQLSTATE) or "08006",
        field(Field.MESSAGE_PRIMARY) or result.get_error_message(),
        int(field(Field.STATEMENT_POSITION) or 0),
        field(Field.MESSAGE_DETAIL),
        field(Field.MESSAGE_HINT),
    )
