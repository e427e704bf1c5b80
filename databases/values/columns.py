"""Which columns can hold a name, and how alike two names are."""

import re

from rapidfuzz import fuzz

from core import words
from databases.tables import Table, TableColumn

PERMISSION = "tools.query_database.use"  # values are rows, wherever they are shown
EXACT, GOOD, NEAR = 1.0, 0.8, 0.6
_TEXT = re.compile(r"(text|character( varying)?(\(\d+\))?|(\w+\.)?citext)")
_SECRET = re.compile(
    r"password|\b(pass(wd|code|phrase)?|pwd?|secret|token|hash|salt|credential|pin|otp|ssn|iban|cvv"
    r"|(api|access|private) ?key)s?\b"
)


def searchable(table: Table) -> list[TableColumn]:
    """A secret is left out: nobody asked for it, and a near match would give it away."""
    return [
        column
        for column in table.columns
        if (_TEXT.fullmatch(column.type) or (column.labels and not column.type.endswith("]")))
        and not _is_secret(column.name)
    ]


def _is_secret(name: str) -> bool:
    spaced = " ".join(words.split(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)))
    return bool(_SECRET.search(spaced))


def key(text: str) -> str:
    """The same for spellings that differ only in case, accents, spaces or punctuation."""
    return "".join(words.split(text))


def likeness(wanted: str, stored: str) -> float:
    """1 for the same name, 0.9 for one that holds its words, and less the more letters differ."""
    ours, theirs = words.split(wanted), words.split(stored)
    joined = "".join(ours)
    if joined == "".join(theirs):
        return EXACT if joined or wanted == stored else 0
    runs = ["".join(theirs[at : at + size]) for at in range(len(theirs)) for size in range(1, len(ours) + 2)]
    part = 1 if set(ours) <= set(theirs) else max((fuzz.ratio(joined, run) for run in runs), default=0) / 100
    score = max(min(fuzz.ratio(joined, "".join(theirs)) / 100, 0.95), part * 0.9 * bool(ours))
    # Another number is another thing, and no slip of the pen.
    return score if set(re.findall(r"\d+", wanted)) <= set(re.findall(r"\d+", stored)) else min(score, GOOD - 0.1)
