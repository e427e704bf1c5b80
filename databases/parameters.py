"""A verified query's parameters: their types, and the values that callers give them."""

from collections.abc import Mapping, Sequence
from datetime import date, datetime
from decimal import Decimal
from typing import Annotated, Any, Literal, NamedTuple

import msgspec

from core.errors import Invalid
from databases import tables

PAGING = "offset"  # an argument of every published tool, so no parameter can have that name


class Kind(NamedTuple):
    oid: int
    python: Any
    json: str
    constants: tuple[str, ...]  # the parser's names for the literals that can stand for it
    hint: str = ""


def _whole(bits: int) -> Any:
    return Annotated[int, msgspec.Meta(ge=-(2 ** (bits - 1)), le=2 ** (bits - 1) - 1)]


KINDS = {
    # Sent without a type, as a quoted literal is, so that it also compares with an enum or a uuid.
    "text": Kind(0, Annotated[str, msgspec.Meta(max_length=10_000, pattern=r"\A[^\x00]*\Z")], "string", ("sval",)),
    "integer": Kind(23, _whole(32), "integer", ("ival",)),
    "bigint": Kind(20, _whole(64), "integer", ("ival", "fval")),
    "numeric": Kind(1700, Decimal, "number", ("ival", "fval")),
    "boolean": Kind(16, bool, "boolean", ("boolval",)),
    "date": Kind(1082, date, "string", ("sval",), "As 2025-12-31."),
    "timestamptz": Kind(1184, datetime, "string", ("sval",), "As 2025-12-31T23:59:00Z."),
}


class Parameter(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The first is `$1` in the SQL, the second `$2`."""

    name: Annotated[str, msgspec.Meta(pattern="^[a-z][a-z0-9_]*$", max_length=40)]
    type: Literal["text", "integer", "bigint", "numeric", "boolean", "date", "timestamptz"]
    example: Annotated[str, msgspec.Meta(max_length=200)]
    description: Annotated[str, msgspec.Meta(max_length=200)] = ""

    @property
    def kind(self) -> Kind:
        return KINDS[self.type]

    def read(self, given: Any) -> str:
        """The value as PostgreSQL takes it."""
        try:
            # Lax for text only, since models write "10" for 10. Otherwise 5 would pass for a time.
            value = msgspec.convert(given, self.kind.python, strict=not isinstance(given, str))
            if not isinstance(value, Decimal) or value.is_finite():
                return str(value).lower() if isinstance(value, bool) else str(value)
        except msgspec.ValidationError:
            pass
        raise Invalid(f"{self.name} takes a value of type {self.type}, not {given!r:.100}. {self.kind.hint}".strip())

    def changes_division(self, literal: str) -> bool:
        """Bound, a numeric 2 makes 1 / $1 a half. Written out, it is an integer, and 1 / 2 is 0."""
        return self.type == "numeric" and literal.lstrip("-").isdecimal()

    def literal(self, value: str, in_division: bool) -> str:
        if in_division and self.changes_division(value):
            value += ".0"
        if self.kind.json != "string":
            return f"({value})" if value.startswith("-") else value  # after a minus, it would start a comment
        quoted = tables.literal(value)
        return quoted if self.type == "text" else f"{self.type.upper()} {quoted}"

    def json_schema(self) -> dict[str, str]:
        description = f"{self.description} {self.kind.hint}".strip() or f"Such as {self.example}."
        return {"type": self.kind.json, "description": description}


def declared(stored: Any) -> tuple[Parameter, ...]:
    try:
        parameters = msgspec.convert(stored, Annotated[tuple[Parameter, ...], msgspec.Meta(max_length=20)])
    except msgspec.ValidationError as error:
        raise Invalid(f"The parameters are not valid: {error}.") from None
    names = [one.name for one in parameters]
    if len(set(names)) < len(names) or PAGING in names or not all(map(str.isidentifier, names)):
        raise Invalid(f"Each parameter needs a name of its own, and none can be called {PAGING}.")
    return tuple(parameters)


def values(parameters: Sequence[Parameter], given: Mapping[str, Any]) -> list[str]:
    names = [one.name for one in parameters]
    if wrong := sorted(given.keys() ^ set(names)):
        takes = ", ".join(f"{one.name} ({one.type})" for one in parameters) or "none"
        raise Invalid(f"{'Missing' if wrong[0] in names else 'Unknown'} parameter: {wrong[0]:.100}. It takes: {takes}.")
    return [one.read(given[one.name]) for one in parameters]
