"""Tells a file's type from its bytes."""

import io
import re
import zipfile

from documents.content import DAMAGED, LOCKED, TOO_MUCH_MEMORY, UNKNOWN, Unreadable

JPEG, PNG, GIF, WEBP = "image/jpeg", "image/png", "image/gif", "image/webp"
PLAIN, CSV, MARKDOWN, HTML = "text/plain", "text/csv", "text/markdown", "text/html"
PDF, DOC, XLS, ZIP = "application/pdf", "application/msword", "application/vnd.ms-excel", "application/zip"
DOCX = "application/vnd.openxmlformats-officedocument.wordprocessingml.document"
XLSX = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"

MAX_UNPACKED = 500 * 2**20

_SIGNATURES = {
    rb"\xff\xd8\xff": JPEG,
    rb"\x89PNG": PNG,
    rb"GIF8[79]a": GIF,
    rb"RIFF....WEBP": WEBP,
    rb"%PDF-": PDF,
    # Some servers put junk first. The trailer tells that from a text that mentions the format.
    rb".{1,1024}?%PDF-\d\.\d[\r\n].*startxref\s+\d+\s+%%EOF[\s\0]*\Z": PDF,
}

_AS_IMAGE, _AS_PDF = "Save it as JPEG or PNG.", "Save it as PDF."
_UNPACK, _AS_SHEET = "Unpack it, and send the files inside.", "Save it as XLSX or CSV."
_ODF = b"PK.{28}mimetypeapplication/vnd.oasis.opendocument."
_REFUSED = {
    rb"\0...ftyp(hei[cxms]|hev[cx]|m[is]f1)": ("image/heic", "HEIC images", _AS_IMAGE),
    rb"\0...ftypavi[fs]": ("image/avif", "AVIF images", _AS_IMAGE),
    rb"II\*\0|MM\0\*": ("image/tiff", "TIFF images", _AS_IMAGE),
    rb"BM....\0\0\0\0": ("image/bmp", "BMP images", _AS_IMAGE),
    rb"\0...ftyp|RIFF....(WAVE|AVI )|ID3[\2-\4]|OggS\0|\x1aE\xdf\xa3": (
        UNKNOWN,
        "Audio and video",
        "Send a transcript.",
    ),
    rb"\{\\rtf": ("application/rtf", "RTF documents", "Save it as DOCX or PDF."),
    rb"\x1f\x8b": ("application/gzip", "Gzip archives", _UNPACK),
    rb"7z\xbc\xaf": ("application/x-7z-compressed", "7-Zip archives", _UNPACK),
    rb"Rar!\x1a": ("application/vnd.rar", "RAR archives", _UNPACK),
    _ODF + b"text": ("application/vnd.oasis.opendocument.text", "OpenDocument texts", "Save it as DOCX or PDF."),
    _ODF + b"spread": ("application/vnd.oasis.opendocument.spreadsheet", "OpenDocument spreadsheets", _AS_SHEET),
    _ODF + b"present": ("application/vnd.oasis.opendocument.presentation", "OpenDocument presentations", _AS_PDF),
}

# Text under a spreadsheet's name is a table: many programs export "Excel" that way.
_TEXT_SUFFIXES = {
    **dict.fromkeys(("csv", "tsv", "xls", "xlsx"), CSV),
    **dict.fromkeys(("md", "markdown"), MARKDOWN),
    **dict.fromkeys(("html", "htm", "xhtml"), HTML),
    "txt": PLAIN,
}
_TEXT_DECLARED = {CSV: CSV, XLS: CSV, MARKDOWN: MARKDOWN, HTML: HTML}


def text_type(filename: str, declared: str) -> str:
    """What the file is if it is text. The name comes first, because browsers declare types carelessly."""
    _, dot, suffix = filename.lower().rpartition(".")
    if dot and suffix in _TEXT_SUFFIXES:
        return _TEXT_SUFFIXES[suffix]
    return _TEXT_DECLARED.get(declared.partition(";")[0].strip().lower(), PLAIN)


def identify(data: bytes) -> str | None:
    """None for what may be text. Raises for a type that is known and cannot be read."""
    for signature, refusal in _REFUSED.items():
        if re.match(signature, data, re.DOTALL):
            raise _unsupported(*refusal)
    if data.startswith((b"PK\3\4", b"PK\5\6")):
        return _zipped(data)
    if data.startswith(b"\xd0\xcf\x11\xe0"):
        return _compound(data)
    return next((found for signature, found in _SIGNATURES.items() if re.match(signature, data, re.DOTALL)), None)


def _zipped(data: bytes) -> str:
    try:
        members = zipfile.ZipFile(io.BytesIO(data)).infolist()
    except Exception:  # the list of members is at the end, so it is the first thing that a cut loses
        raise Unreadable(DAMAGED, DOCX if b"word/" in data else XLSX if b"xl/" in data else ZIP) from None
    names = {member.filename.replace("\\", "/").lower() for member in members}
    if "ppt/presentation.xml" in names:
        pptx = "application/vnd.openxmlformats-officedocument.presentationml.presentation"
        raise _unsupported(pptx, "PowerPoint presentations", _AS_PDF)
    if "xl/workbook.bin" in names:
        raise _unsupported("application/vnd.ms-excel.sheet.binary.macroenabled.12", "XLSB workbooks", _AS_SHEET)
    if "xl/workbook.xml" in names:
        media_type = XLSX
    elif any(name.startswith("word/document") for name in names):
        media_type = DOCX
    else:
        raise _unsupported(ZIP, "ZIP archives", _UNPACK)
    if sum(member.file_size for member in members) > MAX_UNPACKED:
        raise Unreadable(TOO_MUCH_MEMORY, media_type)
    return media_type


def _compound(data: bytes) -> str:
    """The container of old Office files, and of new ones that have a password."""

    def has(name: str) -> bool:
        # Names begin the directory's 128-byte entries. Not following its chain lets a cut file be named too.
        found = re.finditer(re.escape(name.encode("utf-16-le")), data, re.IGNORECASE)
        return any(match.start() % 128 == 0 for match in found)

    if has("EncryptedPackage\0"):
        raise Unreadable(LOCKED)
    if has("__substg1.0_"):
        raise _unsupported("application/vnd.ms-outlook", "Outlook messages", _AS_PDF)
    # Each may be embedded in another. Excel keeps what it embeds in folders named MBD and a number.
    if has("WordDocument\0") and (has("ObjectPool\0") or not has("MBD")):
        return DOC
    if has("Workbook\0") or has("Book\0"):
        return XLS
    if has("PowerPoint Document\0"):
        raise _unsupported("application/vnd.ms-powerpoint", "PowerPoint presentations", _AS_PDF)
    raise Unreadable("The file is a truncated Office file, or one of another kind. Save it as DOCX, XLSX or PDF.")


def _unsupported(media_type: str, name: str, remedy: str) -> Unreadable:
    return Unreadable(f"{name} are not supported. {remedy}", media_type)
