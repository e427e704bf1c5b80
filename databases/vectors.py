"""What a user's table offers a search by meaning: its pgvector columns, its text and its key."""

import re
from pathlib import Path

import msgspec

from core.errors import Invalid, NotFound
from databases import catalog, lookup
from databases.runner import Runner
from databases.tables import Table, quoted

_FACTS = Path(__file__).with_suffix(".sql").read_bytes()
_SUFFIX = re.compile(r"_?(embeddings?|vector|vec|emb)$")
_TITLES = frozenset({"title", "name", "heading", "headline", "subject"})
_MOST_TEXTS = 8


class VectorColumn(msgspec.Struct):
    name: str
    type: str  # vector or halfvec
    dimensions: int | None  # None if it declares none, and so may hold any


class VectorTable(msgspec.Struct):
    vectors: list[VectorColumn]
    texts: list[str]
    key: list[str]  # the primary key, else a unique one that is never null, else empty
    schema: str  # pgvector's, quoted for SQL, since it need not be on the search path
    version: str
    ef_search: str | None
    probes: str | None
    name: str = ""  # as SQL needs it

    def since(self, *version: int) -> bool:
        """Whether its pgvector is that release or a later one."""
        return tuple(map(int, re.findall(r"\d+", self.version))) >= version

    def vectors_named(self, name: str) -> list[VectorColumn]:
        """All of them if the name is empty."""
        exact = [column for column in self.vectors if name in ("", column.name, quoted(column.name))]
        if found := exact or [column for column in self.vectors if column.name.lower() == name.lower()]:
            return found
        names = ", ".join(column.name for column in self.vectors)
        raise Invalid(f"{self.name} has no vector column '{name}'. It has: {names}.")

    def text_of(self, vector: VectorColumn) -> str | None:
        """The column that a vector is named after, as `body_embedding` is after `body`."""
        stem = _SUFFIX.sub("", vector.name.lower())
        return next((text for text in self.texts if text.lower() == stem), None)

    def texts_beside(self, vector: VectorColumn) -> list[str]:
        """The columns worth reading, the vector's own first. A key counts as text only if there is no other."""
        own = self.text_of(vector)
        texts = [text for text in self.texts if text == own or text not in self.key] or self.texts
        return sorted(texts, key=lambda text: text != own)[:_MOST_TEXTS]


async def find(runner: Runner, name: str) -> VectorTable:
    table = _one_named(await catalog.tables(runner), name)
    for (facts,) in await runner.ask(_FACTS, table.sql_name.encode()):  # no row without pgvector
        found = msgspec.json.decode(str(facts), type=VectorTable)
        if found.vectors:
            return msgspec.structs.replace(found, name=table.sql_name)
    raise Invalid(
        f"{table.sql_name} has no vector column: this needs pgvector's type vector or halfvec. "
        "get_schema_info with vector_tables_only lists the tables that have one."
    )


def comparable(columns: list[VectorColumn], dimensions: int) -> list[VectorColumn]:
    """Those that can hold a vector of this length, the likeliest first: a body says more than its title."""
    fitting = [column for column in columns if column.dimensions in (dimensions, None)]
    return sorted(fitting, key=lambda column: (not column.dimensions, bool(lookup.words(column.name) & _TITLES)))


def _one_named(tables: list[Table], name: str) -> Table:
    found = lookup.named(tables, name)
    if len(found) > 1:
        found = [table for table in found if table.schema == "public"] or found
    if len(found) > 1:
        names = ", ".join(f"{quoted(table.schema)}.{quoted(table.name)}" for table in found[:10])
        raise Invalid(f"More than one table is named '{name}'. Name one of: {names}.")
    if not found:
        near = ", ".join(lookup.nearest(tables, name))
        advice = f"The nearest names are: {near}." if near else "get_schema_info lists the tables."
        raise NotFound(f"Table '{name}' not found, or this connection's role may not read it. {advice}")
    return found[0]
