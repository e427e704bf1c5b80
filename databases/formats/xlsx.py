"""A workbook in which no value changes: what a typed cell cannot hold exactly stays text."""

import re
from datetime import datetime, timedelta
from itertools import islice
from typing import BinaryIO

from xlsxwriter import Workbook
from xlsxwriter.worksheet import Worksheet

from databases.formats import numbers
from databases.formats.job import SHEET_ROWS, Exported, Job

_BOOLEAN, _DATE, _TIMESTAMP = 16, 1082, 1114  # a timestamptz stays text, since a cell has no time zone
_CELL_LENGTH = 32_767  # in UTF-16 units
_CUT = "… [cut]"
_WIDEST = 60
# A spreadsheet keeps milliseconds, and counts a 29 February 1900, so its earlier days are off by one.
_MOMENT = re.compile(r"\d{4}-\d\d-\d\d( \d\d:\d\d:\d\d(\.\d{1,3})?)?").fullmatch
_FIRST_DAY, _EPOCH, _DAY = "1900-03-01", datetime(1899, 12, 30), timedelta(days=1)
_TO_ESCAPE = re.compile(r"[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9a-fA-F]{4})")


class _Sheet(Worksheet):
    @staticmethod
    def _escape_control_characters(data: object) -> str:
        """XlsxWriter's own misses look-alikes that overlap, such as `_x0041_x0042_`, or that an escape completes."""
        return _TO_ESCAPE.sub(lambda found: f"_x{ord(found[0]):04X}_", str(data))


class _Cells:
    def __init__(self, book: Workbook, job: Job) -> None:
        self.sheet = book.add_worksheet("Result", _Sheet)
        self.cut: set[int] = set()
        self.kept_as_text: set[int] = set()
        self._types = job.types
        self._bold = book.add_format({"bold": True})
        self._integer, self._date, self._seconds, self._milliseconds = (
            book.add_format({"num_format": pattern})
            for pattern in ("0", "yyyy-mm-dd", "yyyy-mm-dd hh:mm:ss", "yyyy-mm-dd hh:mm:ss.000")
        )
        self.sheet.freeze_panes(1, 0)
        for column, name in enumerate(job.names):
            self.sheet.write_string(0, column, name, self._bold)

    def write(self, row: int, column: int, value: str) -> None:
        oid = self._types[column]
        if oid in numbers.TYPES:
            if value in numbers.NOT_FINITE or numbers.is_rounded(value):
                self.kept_as_text.add(column)
                self._write_text(row, column, value)
            else:  # the general format would show a long id as 1.23457E+11
                style = self._integer if oid in numbers.INTEGER_TYPES else None
                self.sheet.write_number(row, column, float(value), style)
        elif oid == _BOOLEAN:
            self.sheet.write_boolean(row, column, value == "t")
        elif oid in (_DATE, _TIMESTAMP) and (moment := _MOMENT(value)) and value >= _FIRST_DAY:
            style = self._milliseconds if moment[2] else self._seconds if moment[1] else self._date
            self.sheet.write_number(row, column, (datetime.fromisoformat(value) - _EPOCH) / _DAY, style)
        else:
            self._write_text(row, column, value)

    def _write_text(self, row: int, column: int, value: str) -> None:
        if len(value) > _CELL_LENGTH // 2 and len(units := value.encode("utf-16-le")) > 2 * _CELL_LENGTH:
            value = units[: 2 * (_CELL_LENGTH - len(_CUT))].decode("utf-16-le", "ignore") + _CUT
            self.cut.add(column)
        self.sheet.write_string(row, column, value)


def write(job: Job, file: BinaryIO) -> Exported:
    book = Workbook(file, {"constant_memory": True, "tmpdir": job.scratch, "use_zip64": True})
    cells, rows, count = _Cells(book, job), job.rows(), 0
    # A date or number in too narrow a column shows as ####.
    widths = list(map(len, job.names))
    for count, row in enumerate(islice(rows, SHEET_ROWS - 1), 1):
        for column, value in enumerate(row):
            if value is not None:
                cells.write(count, column, value)
                if len(value) > widths[column]:
                    widths[column] = len(value)
    for column, width in enumerate(widths):
        cells.sheet.set_column(column, column, min(max(width + 3, 9), _WIDEST))

    notes = []
    if next(rows, None) is not None:
        notes.append(f"The result has more rows than a sheet holds: only the first {count:,} are here. CSV has all.")
    if cells.cut:
        notes.append(
            f"Some values in {job.listed(cells.cut)} are longer than a cell's {_CELL_LENGTH:,} characters, "
            f"and end in '{_CUT}'. CSV has them whole."
        )
    truncated = bool(notes)
    if cells.kept_as_text:
        notes.append(
            f"Some numbers in {job.listed(cells.kept_as_text)} are kept as text, which sums leave out, "
            "because a spreadsheet cannot hold them exactly."
        )
    if notes:
        _add_notes(book, notes, opens_first=truncated)
    book.close()
    return Exported(job.names, count, truncated, notes)


def _add_notes(book: Workbook, notes: list[str], *, opens_first: bool) -> None:
    sheet = book.add_worksheet("Notes", _Sheet)
    sheet.set_column(0, 0, 2 * _WIDEST, book.add_format({"text_wrap": True}))
    for row, note in enumerate(notes):
        sheet.write_string(row, 0, note)
    if opens_first:
        sheet.activate()
