"""Plain text, CSV and Markdown, which are passed on as they are, and HTML under any name."""

import re

import charset_normalizer

from documents.content import Content, Unreadable
from documents.readers import formats, pages

# Given every code page to choose from, the library reads a short "Genève" as "Genčve". The order is of
# preference, since its own ranking can take a valid UTF-8 "20°C" for "20Â°C".
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]
# Between these scores lie both Western tables dense with symbols, and text in other code pages.
_DOUBTFUL_MESS, _MOST_MESS = 0.2, 1
_NOT_TEXT = (
    "The file is of an unsupported type, or is text in an unknown encoding. "
    "Send an image, a PDF, a Word or Excel file, or text saved as UTF-8."
)
_HTML_START = re.compile(
    r"\s*(<\?xml[^>]*>\s*)?(<!--.*?-->\s*)*+<(!doctype\s+html|html|head|meta|style|body|div|table)[\s>]",
    re.IGNORECASE | re.DOTALL,
)


def read(data: bytes, media_type: str) -> Content:
    matches = charset_normalizer.from_bytes(data, cp_isolation=_ENCODINGS, threshold=_MOST_MESS)
    if not matches:
        raise Unreadable(_NOT_TEXT)
    match = min(matches, key=lambda match: _ENCODINGS.index(match.encoding))
    content = _document(str(match), media_type)
    if match.encoding == "cp1252" and match.chaos >= _DOUBTFUL_MESS:
        content.notes.append("Some letters may be wrong, since the encoding is uncertain. Save the file as UTF-8.")
    return content


def _document(text: str, media_type: str) -> Content:
    # Markdown often opens with a tag.
    if media_type == formats.HTML or (media_type != formats.MARKDOWN and _HTML_START.match(text)):
        from documents.readers import html

        return html.read(text)
    return pages.document(media_type, [text], "The file is empty but for blank space. Check that it was saved.")
