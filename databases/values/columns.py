"""Which columns can hold a name, and how alike two names are."""

import re
from functools import lru_cache

from rapidfuzz import fuzz

from core import words
from databases.tables import Table, TableColumn

PERMISSION = "tools.query_database.use"  # values are rows, wherever they are shown
EXACT, SURE, GOOD, NEAR = 1.0, 0.9, 0.8, 0.6
_TEXT = re.compile(r"(text|character( varying)?(\(\d+\))?|(\w+\.)?citext)")
_SECRET = re.compile(
    r"passwor[dt]|secret|token|hash|credential|card ?n|(api|access|private|session|encryption|signing) ?key"
    r"|\b(pass(wd|code|phrase)?|pwd?|salt|pin|otp|ssn|iban|cvv)s?\b"
)
_TELLING = re.compile(r"\d+|[+#]+|(?<=\b\w)-$")  # as in Studio 12, C++ and A-


def searchable(table: Table) -> list[TableColumn]:
    """A secret is left out: nobody asked for it, and a near match would give it away."""
    return [
        column
        for column in table.columns
        if (_TEXT.fullmatch(column.type) or (column.labels and not column.type.endswith("]")))
        and not _is_secret(f"{table.name} {column.name}" if column.name in ("key", "value") else column.name)
    ]


@lru_cache(maxsize=20_000)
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
    if not joined:
        return EXACT * (wanted == stored)
    runs = ["".join(theirs[at : at + size]) for at in range(len(theirs)) for size in range(1, len(ours) + 2)]
    part = 1 if set(ours) <= set(theirs) else max((fuzz.ratio(joined, run) for run in runs), default=0) / 100
    whole = EXACT if joined == "".join(theirs) else min(fuzz.ratio(joined, "".join(theirs)) / 100, 0.95)
    # Another number or sign is another thing, and no slip of the pen.
    is_other = not all(mark in _TELLING.findall(stored) for mark in _TELLING.findall(wanted))
    same_digits = whole == EXACT and not re.search(r"[+#]|-$", wanted)
    return min(max(whole, part * SURE), GOOD - 0.1 if is_other and not same_digits else EXACT)
