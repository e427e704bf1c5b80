"""The first rows of a result, kept as the server's own text."""

import sys

import msgspec
from psycopg import abc, pq
from psycopg.pq.abc import PGconn, PGresult

from databases.errors import SqlError

type Row = tuple[str | None, ...]
type Origin = tuple[int, int]  # the OID of a result column's table and its number there; zeros if it is computed

_TEXT_OID = 25
SMALL = 2**19  # bytes received, up to which a result fits any page and need not be weighed


class Page:
    def __init__(
        self,
        rows: int = sys.maxsize,
        size: int = sys.maxsize,
        allowance: int = sys.maxsize,
        by_row: bool = False,
        to_the_end: bool = False,
        origins: list[Origin] | None = None,
    ) -> None:
        self.wanted, self.room = rows, size
        self.allowance = allowance  # bytes that may arrive, kept or not
        self.by_row = by_row  # slower, but libpq then holds one row at a time
        self._to_the_end = to_the_end  # the allowance is then for each row
        self._origins = origins
        self.names: list[str] = []
        self.types: list[int] = []
        self.rows: list[Row] = []
        self.received = 0
        self.truncated = False
        self.command = b""
        self.notices: list[str] = []
        self.error: SqlError | None = None

    def ration(self, pg: PGconn) -> None:
        """Called, if `by_row`, before the first row arrives."""
        pg.set_single_row_mode()

    def add(self, result: PGresult, loader: abc.Transformer) -> None:
        self.command = result.command_status or b""
        if self._to_the_end:
            self.received = 0
        if not self.names:
            columns = range(result.nfields)
            self.names = [name.decode() for name in map(result.fname, columns) if name is not None]
            self.types = list(map(result.ftype, columns))
            if self._origins is not None:
                self._origins[:] = [(result.ftable(column), result.ftablecol(column)) for column in columns]
            loader.set_loader_types([_TEXT_OID] * len(columns), pq.Format.TEXT)
        if self.truncated:
            return
        loader.set_pgresult(result, set_loaders=False)
        rows = loader.load_rows(0, min(result.ntuples, self.wanted - len(self.rows)), tuple)
        loader.set_pgresult(None, set_loaders=False)
        if self.by_row or self.received > SMALL:
            self.room -= size_of(rows)
            while self.room < 0 and rows:
                self.room += size_of(rows.pop())
        self.rows += rows
        self.truncated = len(rows) < result.ntuples


def size_of(rows: object) -> int:
    """Bytes, give or take a few per value. Packing them is three times quicker than adding up their lengths."""
    return len(msgspec.msgpack.encode(rows))
