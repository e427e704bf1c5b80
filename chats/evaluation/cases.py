"""A question and what counts as its right answer."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import groupby

import msgspec
import postgast

from chats.evaluation.files import Entry
from chats.turns import LONGEST_QUESTION
from core.errors import Forbidden, Invalid
from databases import statements

_FIELDS = ("question", "sql", "database", "unanswerable", "ordered", "instructions", "category")
_FLAGS = dict.fromkeys(["true", "yes", "y", "x", "1"], True) | dict.fromkeys(["false", "no", "n", "0", ""], False)


class Case(msgspec.Struct, frozen=True):
    place: str  # in its file
    question: str  # with its instructions
    references: tuple[str, ...]  # accepted alternatives; none if it is unanswerable
    database: str
    ordered: bool
    category: str


@contextmanager
def naming(place: object) -> Iterator[None]:
    """Says where the input is at fault."""
    try:
        yield
    except (Invalid, Forbidden) as error:
        raise Invalid(f"{place}: {' '.join(str(error).splitlines())}") from None


def unused(entries: list[Entry]) -> list[str]:
    names = {name for entry in entries for name, value in entry.fields if value.strip()}
    return sorted(name or "(no name)" for name in names.difference(_FIELDS))


def parse(entry: Entry, default_database: str) -> Case:
    def one(wanted: str) -> str:
        first, *more = [value.strip() for name, value in entry.fields if name == wanted] or [""]
        if more:
            raise Invalid(f"`{wanted}` is given more than once.")
        return first

    def flag(name: str) -> bool:
        if (value := _FLAGS.get(one(name).lower())) is None:
            raise Invalid(f"`{name}` must be true or false, not {one(name)[:50]!r}.")
        return value

    if not one("question"):
        raise Invalid("The question is missing.")
    question = f"{one('question')}\n\n{one('instructions')}".strip()
    if len(question) > LONGEST_QUESTION:
        raise Invalid(f"With its instructions, the question is longer than {LONGEST_QUESTION:,} characters.")
    references: tuple[str, ...] = ()
    if not flag("unanswerable"):
        references = tuple(sql for name, value in entry.fields if name == "sql" for sql in _statements(value))
        if not references:
            raise Invalid("Give the reference `sql`, or mark the question `unanswerable`.")
    database = one("database") or default_database
    return Case(entry.place, question, references, database, flag("ordered"), one("category"))


def _statements(text: str) -> Iterator[str]:
    """By tokens, since the library's own splitter drops a statement that it cannot read."""
    sql = statements.encode(text)
    try:
        tokens = [
            token for token in postgast.scan(text).tokens if not sql.startswith((b"--", b"/*"), token.start, token.end)
        ]
    except postgast.PgQueryError as error:
        raise Invalid(f"The reference SQL cannot be read: {error}.") from None
    for is_separator, group in groupby(tokens, lambda token: sql[token.start : token.end] == b";"):
        if not is_separator:
            statement = list(group)
            yield sql[statement[0].start : statement[-1].end].decode()
