"""Whole results, read under the asking user's rights."""

import io

import msgspec

from accounts.callers import Caller
from chats.evaluation.cases import Case, naming
from core.errors import Invalid
from databases.errors import ExportTooLarge
from databases.page import Row
from databases.runner import runner_for

MOST_ROWS, MOST_BYTES = 50_000, 50_000_000
_TOO_LARGE = f"The result is too large to compare: the limits are {MOST_ROWS:,} rows and {MOST_BYTES:,} bytes."
_SAMPLE_ROWS, _SAMPLE_CHARACTERS = 20, 200


class Table(msgspec.Struct):
    sql: str
    columns: list[str]
    rows: list[Row]
    count: int

    def sample(self) -> "Table":
        """Enough for a reader to see what went wrong."""
        rows = [tuple(cell and cell[:_SAMPLE_CHARACTERS] for cell in row) for row in self.rows[:_SAMPLE_ROWS]]
        return msgspec.structs.replace(self, rows=rows)


async def read(caller: Caller, database: str, sql: str) -> Table:
    runner, file = await runner_for(caller, database), io.BytesIO()
    try:
        spool = await runner.spool(sql, file, MOST_BYTES, MOST_ROWS + 1)
    except ExportTooLarge:
        raise Invalid(_TOO_LARGE) from None
    if spool.count > MOST_ROWS:
        raise Invalid(_TOO_LARGE)
    batches = msgspec.json.Decoder(list[Row]).decode_lines(file.getvalue())
    return Table(sql, spool.names, [row for batch in batches for row in batch], spool.count)


async def references(caller: Caller, case: Case) -> list[Table]:
    with naming("The reference SQL failed"):
        return [await read(caller, case.database, sql) for sql in case.references]
