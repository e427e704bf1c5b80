"""Excel workbooks: each sheet as its name and then CSV."""

import csv
import datetime
import io
import re
from collections.abc import Iterator
from zipfile import ZipFile

from python_calamine import CalamineError, CalamineWorkbook, CellError, SheetMetadata, SheetTypeEnum, SheetVisibleEnum

from documents.content import DAMAGED, LOCKED, NO_TEXT, Content, Unreadable
from documents.readers import formats, pages

# Libraries write formulas so, and leave it to Excel to work them out.
_UNCALCULATED = re.compile(rb'<c (?![^>]*t="str")[^>]*><f[^<]*(</f>)?(<v ?/>|<v></v>)?</c>')
# FILEPASS, where it follows the record that opens a workbook. Calamine reports such bytes as an unknown format.
_PASSWORD_RECORD = re.compile(rb"\x09\x08\x10\0\0\x06\x05\0.{12}(\x86\0\0\0)?\x2f\0", re.DOTALL)
_SPRAWLING = "A sheet spans so many cells that it needs too much memory. Delete any stray cells far from the data."


def read(data: bytes, media_type: str) -> Content:
    if media_type == formats.XLS and _PASSWORD_RECORD.search(data):
        raise Unreadable(LOCKED, media_type)
    try:
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(data))
        sheets = workbook.sheets_metadata
        content = pages.document(media_type, (pages.gather(_lines(workbook, sheet)).rstrip("\n") for sheet in sheets))
    except CalamineError as error:
        raise Unreadable(_SPRAWLING if "Cell limit" in str(error) else DAMAGED, media_type) from None
    if not any("\n" in page for page in content.pages):
        raise Unreadable(NO_TEXT, media_type)
    if unread := [sheet.name for sheet in sheets[len(content.pages) :]]:
        content.notes.append(f"These sheets were not read: {', '.join(map(repr, unread))[:500]}.")
    if media_type == formats.XLSX:
        content.notes += _losses(ZipFile(io.BytesIO(data)))
    return content


def _lines(workbook: CalamineWorkbook, sheet: SheetMetadata) -> Iterator[str]:
    yield f"Sheet: {sheet.name}{'' if sheet.visible == SheetVisibleEnum.Visible else ' (hidden)'}\n"
    if sheet.typ != SheetTypeEnum.WorkSheet:
        return
    cells = workbook.get_sheet_by_name(sheet.name, load_merged_cells=False)
    for row in cells.iter_rows(preserve_errors=True) if cells.height else ():
        if row.count("") < len(row):
            line = io.StringIO()
            csv.writer(line).writerow(map(_shown, row))
            # One stray cell far to the right would otherwise pad every row.
            yield line.getvalue().removesuffix("\r\n").rstrip(",") + "\n"


def _shown(value: object) -> str:
    match value:
        case bool():
            return "TRUE" if value else "FALSE"
        case float() if value.is_integer() and abs(value) < 1e21:
            return f"{value:.0f}"
        case float():
            return f"{value:.15g}"  # as many digits as Excel shows, so that 0.1 + 0.2 is 0.3
        case datetime.datetime() | datetime.time():
            return str(value).removesuffix("000" if value.microsecond else "")
        case datetime.timedelta():
            minutes, seconds = divmod(round(abs(value.total_seconds())), 60)
            return f"{'-' if value.days < 0 else ''}{minutes // 60}:{minutes % 60:02}:{seconds:02}"
        case CellError():
            return value.value
    return str(value)


def _losses(archive: ZipFile) -> Iterator[str]:
    names = archive.namelist()
    if any(name.startswith(("xl/media/", "xl/charts/", "xl/embeddings/")) for name in names):
        yield pages.PICTURES
    if any(name.startswith("xl/comments") for name in names):
        yield "Comments on cells were not read."
    sheets = [name for name in names if re.fullmatch(r"xl/worksheets/[^/]+\.xml", name)]
    # Further into a sheet, the text has been cut anyway.
    starts = (archive.open(name).read(20 * pages.MAX_CHARACTERS) for name in sheets)
    if any(b"<f" in start and _UNCALCULATED.search(start) for start in starts):
        yield "Formulas with no saved result were read as empty. Open the workbook in Excel and save it."
