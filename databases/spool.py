"""A whole result, passed on to a file as it arrives: one line of JSON for each batch of rows."""

from typing import BinaryIO

import msgspec
from psycopg import abc
from psycopg.pq.abc import PGconn, PGresult

from core.errors import TrunklineError, Unavailable
from databases.connection import Flooded
from databases.errors import ExportTooLarge, RowTooLarge
from databases.page import Page, size_of


class Spool(Page):
    def __init__(self, file: BinaryIO, most_bytes: int, row_bytes: int, allowance: int, at_once: int) -> None:
        super().__init__(allowance=allowance, by_row=True, to_the_end=True)
        self._file, self._most_bytes, self._row_bytes, self._at_once = file, most_bytes, row_bytes, at_once
        self._written = self.count = 0
        self.failure: TrunklineError | None = None
        file.seek(0)
        file.truncate()  # an earlier try's rows

    def ration(self, pg: PGconn) -> None:
        pg.set_chunked_rows_mode(self._at_once)

    def add(self, result: PGresult, loader: abc.Transformer) -> None:
        if self._file.closed:  # its caller was cancelled a moment ago
            return
        super().add(result, loader)
        rows, self.rows = self.rows, []
        line = msgspec.json.encode(rows) + b"\n"
        self.count += len(rows)
        self._written += len(line)
        if len(line) > self._row_bytes and max(map(size_of, rows)) > self._row_bytes:
            self.failure = RowTooLarge(self._row_bytes)
        elif self._written > self._most_bytes:
            self.failure = ExportTooLarge(self._most_bytes)
        else:
            try:
                self._file.write(line)
                self._file.flush()
            except OSError as error:  # which would pass for a lost connection
                self.failure = Unavailable(f"The export could not be written: {error.strerror}.")
        if self.failure:
            raise Flooded
