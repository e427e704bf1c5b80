"""Cuts a document into passages that follow its paragraphs, and never span pages."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from documents.content import Content
from documents.readers import formats

LONGEST = 1_600  # characters, which the built-in embedding model reads whole
_SHORTEST = 200  # anything less, such as a heading, joins what follows
_ROWS = 800
_LONGEST_HEADER = 1_000
_ENDS_SENTENCE = re.compile(r"[.!?…。][\"'”’»)\]]*\s*$")  # noqa: RUF001
_CUTS = [re.compile(cut) for cut in (r"[.!?…][\"'”’»)\]]*\s+(?![a-z\s])|。", r"\n", r"[;:,]\s", r"\s")]  # noqa: RUF001


class Chunk(NamedTuple):
    page: int
    text: str


def of(content: Content) -> list[Chunk]:
    tabular = content.media_type in (formats.CSV, formats.XLS, formats.XLSX)
    cut = _table if tabular else _prose
    return [Chunk(number, text) for number, page in enumerate(content.pages, 1) for text in cut(page)]


def _prose(page: str) -> Iterator[str]:
    waiting = ""
    for paragraph in _paragraphs(page):
        if paragraph.startswith("#") and _ENDS_SENTENCE.search(waiting):  # a heading begins a passage
            yield waiting
            waiting = ""
        if waiting and paragraph.startswith("|") and len(waiting) + len(paragraph) > LONGEST:
            yield from _table(paragraph, waiting)
            waiting = ""
        elif len(waiting := f"{waiting}\n\n{paragraph}".lstrip()) >= _SHORTEST:
            yield from _table(waiting) if waiting.startswith("|") else _fitted(waiting)
            waiting = ""
    if waiting:
        yield waiting


def _paragraphs(page: str) -> Iterator[str]:
    """A PDF marks no paragraph, but its last line ends a sentence and stops short of the margin."""
    for block in re.split(r"\n\s*\n", page):
        lines, start = block.strip().split("\n"), 0
        width = sorted(map(len, lines))[len(lines) * 9 // 10]
        for end, line in enumerate(lines, 1):
            if end == len(lines) or (_ENDS_SENTENCE.search(line[-20:]) and not 0.85 * width < len(line) < _SHORTEST):
                if paragraph := "\n".join(lines[start:end]).strip():
                    yield paragraph
                start = end


def _fitted(text: str) -> Iterator[str]:
    """Pieces of about the same length, cut at the best break that is near."""
    start = 0
    while (left := len(text) - start) > LONGEST:
        aim = start + left // -(-left // LONGEST)
        found = ([one.end() for one in cut.finditer(text, start + LONGEST // 4, start + LONGEST)] for cut in _CUTS)
        end = min(next(filter(None, found), [aim]), key=lambda at: abs(at - aim))
        if piece := text[start:end].strip():
            yield piece
        start = end
    if piece := text[start:].strip():
        yield piece


def _table(text: str, caption: str = "") -> Iterator[str]:
    """Whole rows, each run of them under the header, without which they would say little."""
    rows = [row.rstrip() for row in text.split("\n") if row.strip(" \t,;")]
    # A title may stand above the header, which is the first row with about as many cells as any.
    cells = [len(re.findall(r'(?:"[^"]*"|[^,;\t|])+', row[:LONGEST])) for row in rows[:10]]
    top = next((at + 1 for at, count in enumerate(cells) if count * 2 > max(cells)), 0)
    header = "\n".join([caption, *rows[:top]]).strip()
    if len(header) > _LONGEST_HEADER or top == len(rows):
        header, rows = "", [header, *rows[top:]]
    else:
        rows = rows[top:]
    run = header
    for row in rows:
        if run != header and len(run) + len(row) >= min(len(header) + _ROWS, LONGEST):
            yield from _fitted(run)
            run = header
        run += f"\n{row}"
    yield from _fitted(run)
