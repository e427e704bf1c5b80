"""Word documents, from their XML: python-docx's objects leave out footnotes, text boxes and tracked insertions."""

import io
import re
from collections.abc import Iterator
from xml.etree import ElementTree
from xml.etree.ElementTree import Element
from zipfile import ZipFile

from documents.content import TOO_MUCH_MEMORY, Content, Unreadable
from documents.readers import formats, pages

MAX_XML = 100 * 2**20  # its tree is ten times the size

_PARTS = {
    "document": "",
    "footnotes": "Footnotes:",
    "endnotes": "Endnotes:",
    "comments": "Comments:",
    "header": "Page header:",
    "footer": "Page footer:",
}
# Tracked deletions, the second copy of a drawing that is kept for old versions of Word, and tab stops.
_SKIPPED = {"del", "moveFrom", "Fallback", "pPr"}
_CHARACTERS = {"tab": "\t", "ptab": "\t", "br": "\n", "cr": "\n", "noBreakHyphen": "-", "txbxContent": "\n"}
_LABELS = {"footnote": "^", "endnote": "^end", "comment": "^comment"}
_PICTURES = {"blip", "imagedata", "chart", "relIds", "OLEObject", "altChunk"}


def read(data: bytes, media_type: str) -> Content:
    archive = ZipFile(io.BytesIO(data))
    sections, illustrated = [], False
    for part, title in _PARTS.items():
        roots = [_parse(archive, name) for name in archive.namelist() if re.fullmatch(rf"word.{part}\d*\.xml", name)]
        # The first, odd and even pages often have the same header.
        if texts := dict.fromkeys(filter(None, [pages.paragraphs(_pieces(root)) for root in roots])):
            sections.append("\n".join([title, *texts]).lstrip())
        illustrated |= any(element.tag in _PICTURES for root in roots for element in root.iter())
    content = pages.document(media_type, ["\n\n".join(sections)])
    if illustrated:
        content.notes.append(pages.PICTURES)
    return content


def _parse(archive: ZipFile, name: str) -> Element:
    """Without namespaces, which differ between the format's transitional and strict forms."""
    if archive.getinfo(name).file_size > MAX_XML:
        raise Unreadable(TOO_MUCH_MEMORY, formats.DOCX)
    root = ElementTree.parse(archive.open(name)).getroot()
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]
    return root


def _pieces(element: Element) -> Iterator[str]:
    match tag := element.tag:
        case _ if tag in _SKIPPED:
            return
        case "t":
            yield element.text or ""
        case "p":
            if (text := _inside(element)).strip():
                yield f"{_marker(element)}{text}\n\n"
        case "tbl":
            for row in _within(element, "tr"):
                cells = [(_inside(cell), _number(cell, "tcPr/gridSpan")) for cell in _within(row, "tc")]
                yield pages.table_row([("", 1)] * min(_number(row, "trPr/gridBefore"), 100) + cells)
            yield "\n"
        case "footnoteReference" | "endnoteReference" | "commentReference":
            yield _label(element)
        case "footnote" | "endnote" | "comment":
            if text := _inside(element).strip():
                yield f"{_label(element)}: {text}\n"
        case _:
            yield _CHARACTERS.get(tag, "")
            for child in element:
                yield from _pieces(child)


def _inside(element: Element) -> str:
    return "".join([piece for child in element for piece in _pieces(child)])


def _within(element: Element, tag: str) -> Iterator[Element]:
    """A table's own rows or a row's own cells, which content controls may wrap."""
    for child in element:
        yield from [child] if child.tag == tag else _within(child, tag)


def _marker(paragraph: Element) -> str:
    style = _attribute(paragraph.find("pPr/pStyle"), "val")
    if heading := re.fullmatch(r"Heading([1-6])", style):
        return "#" * int(heading[1]) + " "
    listed = _number(paragraph, "pPr/numPr/numId") or style.startswith(("ListBullet", "ListNumber"))
    return "- " if listed else ""


def _label(element: Element) -> str:
    return f"[{_LABELS[element.tag.removesuffix('Reference')]}{_attribute(element, 'id')}]"


def _number(element: Element, path: str) -> int:
    value = _attribute(element.find(path), "val")
    return int(value) if value.isdecimal() else 0


def _attribute(element: Element | None, name: str) -> str:
    items = () if element is None else element.items()
    return next((value for key, value in items if key.rpartition("}")[2] == name), "")
