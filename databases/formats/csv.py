"""CSV that is safe to open in a spreadsheet. Text is always quoted, so an empty field is NULL, as for COPY."""

import re
from codecs import BOM_UTF8
from typing import BinaryIO

from databases.formats import numbers
from databases.formats.job import Exported, Job

_LIKE_A_FORMULA = re.compile(r"\s*[=+\-@\t\r]").match
# Where the list separator is a semicolon, Excel splits a value at these, quoted or not.
_AFTER_A_BREAK = re.compile(r"(?<=[;\r\n])(?=[=+\-@])")


def write(job: Job, file: BinaryIO) -> Exported:
    is_numeric = [oid in numbers.TYPES for oid in job.types]
    rounded: set[int] = set()

    def field(column: int, value: str | None) -> str:
        if value is None:
            return ""
        if not is_numeric[column] or value in numbers.NOT_FINITE:
            return _text(value)
        if numbers.is_rounded(value):
            rounded.add(column)
        return value

    file.write(BOM_UTF8 + f"{','.join(map(_text, job.names))}\r\n".encode())
    count, columns = 0, range(len(job.names))
    for row in job.rows():
        file.write(f"{','.join(map(field, columns, row))}\r\n".encode())
        count += 1
    note = (
        f"Some numbers in {job.listed(rounded)} are too long for a spreadsheet to open without rounding. "
        "The file holds them exactly: import those columns as text, or export as XLSX."
    )
    return Exported(job.names, count, False, [note] if rounded else [])


def _text(value: str) -> str:
    opening = "\"'" if _LIKE_A_FORMULA(value) else '"'
    return opening + _AFTER_A_BREAK.sub("'", value).replace('"', '""') + '"'
