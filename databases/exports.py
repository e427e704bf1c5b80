"""A query's whole result as a file.

The rows are spooled first, so that the connection is held, and its timeout runs, only while the database works. A child
process then converts them: a thread would hold the GIL against the event loop, and could not be stopped.
"""

import asyncio
import os
import sys
from asyncio.subprocess import PIPE
from contextlib import suppress
from tempfile import TemporaryDirectory, TemporaryFile
from typing import BinaryIO, Literal

import msgspec
from django.conf import settings

from core.errors import Invalid, Unavailable
from core.tasks import finish
from databases import hints
from databases.errors import ExportTooLarge, SqlError
from databases.formats.job import SHEET_ROWS, Exported, Job
from databases.runner import Runner

__all__ = ["Exported", "write"]

SCRATCH = settings.DATA_DIR / "scratch"  # the system's temporary folder may be in memory
_MONEY = 790
MAX_BYTES = 500_000_000
MAX_CELLS = 25_000_000  # of a workbook, where a cell costs far more time and scratch space than its bytes suggest


async def write(runner: Runner, query: str, format: Literal["csv", "xlsx"], file: BinaryIO) -> Exported:
    """Replace the contents of `file`, which must have a descriptor, and leave it at its start."""
    # The header takes one of a sheet's rows, so this is one more than fits, which shows whether there are more.
    most_rows = SHEET_ROWS if format == "xlsx" else None
    SCRATCH.mkdir(mode=0o700, exist_ok=True)
    with TemporaryFile(dir=SCRATCH) as rows, TemporaryDirectory(dir=SCRATCH) as scratch:
        try:
            spool = await runner.spool(query, rows, MAX_BYTES, most_rows)
        except SqlError as error:
            await hints.add(error, runner, query)
            raise
        if format == "xlsx" and spool.count * len(spool.names) > MAX_CELLS:
            raise Invalid(f"A workbook holds at most {MAX_CELLS:,} cells. Export as CSV, or fewer rows or columns.")
        for each in (rows, file):
            each.seek(0)
        file.truncate()
        exported = await _convert(Job(format, spool.names, spool.types, rows.fileno(), file.fileno(), scratch))
    if file.seek(0, os.SEEK_END) > MAX_BYTES:
        raise ExportTooLarge(MAX_BYTES)
    file.seek(0)
    if _MONEY in spool.types:
        exported.notes.append("Columns of the type money are text, in the database's locale. Cast them to numeric.")
    return exported


async def _convert(job: Job) -> Exported:
    # -P keeps the working folder, whatever it holds, off the import path.
    child = await asyncio.create_subprocess_exec(
        sys.executable, "-P", "-m", "databases.formats", stdin=PIPE, stdout=PIPE, pass_fds=(job.source, job.target)
    )
    try:
        answer, _ = await child.communicate(msgspec.json.encode(job))
    except BaseException:
        with suppress(ProcessLookupError):
            child.kill()
        await finish(child.wait())  # before its scratch folder is removed
        raise
    if child.returncode:
        raise Unavailable("The export could not be written. The server's log has the details.")
    return msgspec.json.decode(answer, type=Exported)
