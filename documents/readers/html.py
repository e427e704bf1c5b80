"""The visible text of a web page."""

import re
from collections.abc import Iterator
from typing import Any

from lxml import etree

from documents.content import DAMAGED, NO_TEXT, Content, Unreadable
from documents.readers import formats, pages

type Element = Any  # lxml has no type annotations

_UNSEEN = {"script", "style", "template", "noscript", "svg", "xml", "datalist", "iframe"}
_HIDING = re.compile(r"display\s*:\s*none|visibility\s*:\s*hidden", re.IGNORECASE)
_BLOCKS = """address article aside blockquote caption details dl fieldset figure footer form header main nav ol p pre
    section table title ul""".split()
# What goes before and after an element's text. A form feed ends a line, unless one has just ended.
_AROUND = {
    **dict.fromkeys(_BLOCKS, ("\n\n", "\n\n")),
    **dict.fromkeys("center dd div dt figcaption legend option summary td th tr".split(), ("\f", "\f")),
    **{f"h{level}": (f"\n\n{'#' * level} ", "\n\n") for level in range(1, 7)},
    **dict.fromkeys(("br", "hr"), ("\n", "")),
    "button": (" ", " "),
    "li": ("\f- ", "\f"),
    "sup": ("^", ""),  # or 10³ would read as 103
}


def read(source: str) -> Content:
    parser = etree.HTMLParser(encoding="utf-8", huge_tree=True, remove_comments=True, remove_pis=True)
    # Browsers read on after these tags, and the parser does not.
    source = re.sub(r"\x00|</(body|html)\s*>", "", source, flags=re.IGNORECASE)
    root = etree.fromstring(source.encode(errors="ignore"), parser)
    if parser.error_log.filter_from_fatals():  # it gave up part of the way
        raise Unreadable(DAMAGED, formats.HTML)
    if root is None:
        raise Unreadable(NO_TEXT, formats.HTML)
    content = pages.document(formats.HTML, [pages.paragraphs(_spaced(_pieces(root)))])
    if root.find(".//img") is not None:
        content.notes.append(pages.PICTURES)
    return content


def _pieces(element: Element) -> Iterator[str]:
    if not _visible(element):
        return
    before, after = _AROUND.get(element.tag, ("", ""))
    yield before
    if element.tag == "pre":
        yield "\n" + "".join(_preformatted(element))
    elif element.tag == "table" and element.find(".//table") is None:  # one that holds another is a page's layout
        yield from _table(element)
    else:
        yield from _inside(element)
    yield after


def _inside(element: Element) -> Iterator[str]:
    yield re.sub(r"\s+", " ", element.text or "")
    for child in element:
        yield from _pieces(child)
        yield re.sub(r"\s+", " ", child.tail or "")


def _preformatted(element: Element) -> Iterator[str]:
    yield "\n" if element.tag == "br" else element.text or ""
    for child in element:
        yield from _preformatted(child) if _visible(child) else ()
        yield child.tail or ""


def _table(table: Element) -> Iterator[str]:
    rows = table.findall(".//tr")
    if not rows:
        yield from _inside(table)
        return
    for caption in table.findall("caption"):
        yield from _pieces(caption)
    reach: dict[int, int] = {}  # by column, the first row that no cell from above spans
    for number, row in enumerate(row for row in rows if _visible(row) and _visible(row.getparent())):
        cells: list[tuple[str, int]] = []
        column = 0
        for cell in filter(_visible, row.iter("td", "th")):
            while reach.get(column, 0) > number:
                cells.append(("", 1))
                column += 1
            width = _span(cell, "colspan")
            cells.append(("".join(_inside(cell)), width))
            reach.update(dict.fromkeys(range(column, column + width), number + _span(cell, "rowspan")))
            column += width
        yield pages.table_row(cells)


def _span(cell: Element, name: str) -> int:
    value = cell.get(name, "").strip()
    return max(1, int(value)) if value.isdecimal() and len(value) < 5 else 1


def _visible(element: Element) -> bool:
    return element.tag not in _UNSEEN and element.get("hidden") is None and not _HIDING.search(element.get("style", ""))


def _spaced(pieces: Iterator[str]) -> Iterator[str]:
    """Drops the spaces and line ends that a browser would not show."""
    last = "\n"
    for piece in pieces:
        if piece.startswith("\f"):
            piece = ("" if last.endswith("\n") else "\n") + piece[1:]
        if last.endswith((" ", "\n")):
            piece = piece.lstrip(" ")
        # A block that opens a list item stays on the line of its dash.
        if piece and not (last in ("- ", "\n- ") and piece.isspace()):
            yield (last := piece)
