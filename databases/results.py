"""A page of a query's result, as data and as text."""

import msgspec
from msgspec import UNSET, UnsetType

from databases.page import Row
from databases.tables import literal

_NEAREST = 5
_NULL = "\0"  # no value can hold this, so it stands in for NULL until the escaping is done
_INSIDE_VALUES = {"\\": r"\\", "\r": r"\r", "\b": r"\b", "\f": r"\f", "\v": r"\v", _NULL: r"\N"}
_ESCAPES = _INSIDE_VALUES | {"\t": r"\t", "\n": r"\n"}


class Column(msgspec.Struct, gc=False):
    name: str
    type: str


class Badge(msgspec.Struct, rename="camel", frozen=True, gc=False):
    """The verified query that a result came from."""

    id: int
    question: str
    verified_by: str
    verified_at: str


class Match(msgspec.Struct, gc=False):
    """A stored value, and how like a name it is, from 0 to 1."""

    table: str
    column: str
    value: str
    score: float

    def text(self) -> str:
        return f"{self.table}.{self.column} = {literal(self.value)}"


class Unmatched(msgspec.Struct, gc=False):
    """A filter's value that its column does not hold."""

    table: str
    column: str
    value: str
    nearest: list[Match]
    searched: bool  # there was time to look for the nearest

    def text(self) -> str:
        missing = f"No row matches {literal(self.value)} in {self.table}.{self.column}"
        if not self.nearest:
            return f"{missing}, and nothing like it was found." if self.searched else f"{missing}. It may be misspelt."
        return f"{missing}. The nearest values are: {', '.join(match.text() for match in self.nearest[:_NEAREST])}."


class Result(msgspec.Struct, gc=False):
    """Every value is the server's own text for it, or null."""

    database: str
    query: str
    columns: list[Column]
    rows: list[Row]
    row_count: int = msgspec.field(name="rowCount")
    truncated: bool
    offset: int
    note: str | UnsetType = UNSET
    command: str | UnsetType = UNSET  # a write's tag, such as "UPDATE 3"
    rows_affected: int | UnsetType = msgspec.field(name="rowsAffected", default=UNSET)
    verified: Badge | UnsetType = UNSET
    unmatched: list[Unmatched] | UnsetType = UNSET  # why it is empty
    total_rows: int | UnsetType = msgspec.field(name="totalRows", default=UNSET)  # of a truncated one, in a chat

    def text(self) -> str:
        vouched = f"\nVerified by {self.verified.verified_by}: {self.verified.question}" if self.verified else ""
        return f"Database: {self.database}{vouched}\n\nSQL Query:\n{self.query}\n\n{self.table()}"

    def table(self) -> str:
        if not self.command:
            return f"{f'Note: {self.note}\n' if self.note else ''}{self._heading()}\n{self.tsv()}"
        lines = ["Statement executed successfully.", f"Command: {self.command}"]
        if self.rows_affected is not UNSET:
            lines.append(f"Rows affected: {self.rows_affected}")
        if self.note:
            lines.append(self.note)
        if self.columns:
            lines += [f"\nResults ({self.row_count} rows{' shown, of more' if self.truncated else ''}):", self.tsv()]
        return "\n".join(lines)

    def tsv(self) -> str:
        return copy_text([tuple([column.name for column in self.columns]), *self.rows])

    def _heading(self) -> str:
        count, end = self.row_count, self.offset + self.row_count
        more = f", more available - use offset={end} for next page" if self.truncated else ""
        if self.offset and count:
            return f"Results (rows {self.offset + 1}-{end}{more}):"
        return f"Results ({count} rows{more and f' shown{more} or count_rows for total'}):"


def copy_text(rows: list[Row]) -> str:
    """Rows of equal width in the text format of PostgreSQL's COPY, without the last line break."""
    try:
        lines = list(map("\t".join, rows))  # type: ignore[arg-type]
    except TypeError:
        lines = ["\t".join([_NULL if cell is None else cell for cell in row]) for row in rows]
    # Few results hold a separator inside a value, and the others can be escaped whole instead of cell by cell.
    unbroken = "".join(lines)
    if "\n" in unbroken or unbroken.count("\t") != len(rows) * (len(rows[0]) - 1):
        return "\n".join(["\t".join([_escaped(_NULL if cell is None else cell) for cell in row]) for row in rows])
    return _escaped("\n".join(lines), _INSIDE_VALUES)


def _escaped(text: str, escapes: dict[str, str] = _ESCAPES) -> str:
    for special, escape in escapes.items():
        if special in text:
            text = text.replace(special, escape)
    return text
