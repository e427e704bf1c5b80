"""Tools that embed a text, and that search a user's own pgvector table by it."""

import asyncio
import re
from typing import Annotated, Literal

import msgspec
from msgspec import UNSET, Meta, UnsetType

from core.errors import Invalid
from databases import neighbours, passages, vectors
from databases.errors import SqlError
from databases.passages import Passage
from llmproxy import catalog, embedding
from llmproxy.specs import Model
from mcpgateway.tool import Arguments, Call, OnDatabase, Tool, about

_ALIASES = {"euclidean": "l2", "inner": "inner_product"}
_SUMMARY_CHARACTERS = 100
_RULE = "=" * 50


async def _embed(call: Call, argument: str, text: str) -> tuple[Model, list[float]]:
    if not text.strip():
        raise Invalid(f"`{argument}` cannot be empty or blank.")
    model = (await catalog.current()).embedder()
    (vector,) = await embedding.vectors(call.caller, "tool", model, [text])
    return model, vector


class Embedding(Arguments):
    text: Annotated[str, Meta(max_length=100_000)]


class Embedded(msgspec.Struct):
    provider: str
    model: str
    dimensions: int
    source: str = msgspec.field(name="text")
    embedding: list[float]

    def text(self) -> str:
        numbers = msgspec.json.format(embedding.literal(self.embedding), indent=2)
        return (
            f"Embedding Generated Successfully\n{_RULE}\n\nProvider: {self.provider}\nModel: {self.model}\n"
            f"Dimensions: {self.dimensions}\nText Length: {len(self.source)} characters\n\nText:\n{self.source}\n\n"
            f"Embedding Vector ({self.dimensions} dimensions):\n{numbers}"
        )


async def generate_embedding(call: Call, arguments: Embedding) -> Embedded:
    model, vector = await _embed(call, "text", arguments.text)
    return Embedded(model.provider.name, model.id, len(vector), arguments.text, vector)


class Searching(OnDatabase):
    table_name: Annotated[str, Meta(max_length=200)]
    query_text: Annotated[str, Meta(max_length=10_000)]
    vector_column: Annotated[str, Meta(max_length=200)] = ""
    top_n: Annotated[int, about("Rows to search.", ge=1, le=500)] = 10
    chunk_size_tokens: Annotated[int, Meta(ge=10, le=10_000)] = 100
    relevance: Annotated[float, about("Lower is more varied.", ge=0, le=1)] = msgspec.field(name="lambda", default=0.6)
    max_output_tokens: Annotated[int, Meta(ge=10, le=50_000)] = 1_000
    distance_metric: Literal["cosine", "l2", "euclidean", "inner_product", "inner"] | UnsetType = UNSET
    output_format: Literal["full", "summary", "ids_only"] = "full"


class Hit(msgspec.Struct):
    id: dict[str, str] | None
    distance: float


class Found(msgspec.Struct, rename="camel", kw_only=True):
    database: str
    table: str
    query_text: str
    model: str
    vector_column: str
    distance_metric: str
    indexes: list[str]
    key: list[str]
    top_n: int
    chunk_size_tokens: int
    relevance: float = msgspec.field(name="lambda")
    max_output_tokens: int
    output_format: str
    rows: list[Hit]
    passages: list[Passage] = []
    truncated: bool = False
    notes: list[str] = []

    def text(self) -> str:
        heading = f'Similarity Search Results: "{self.query_text}"\n{_RULE}\n{self._settings()}'
        notes = "\n".join(f"Note: {note}" for note in self.notes)
        parts = [f"Database: {self.database}\nTable: {self.table}", heading, self._results(), notes]
        return "\n\n".join(filter(None, parts))

    def _settings(self) -> str:
        indexes = ", ".join(self.indexes[:3]) + (", …" if self.indexes[3:] else "")
        search = (
            f"Vector search: top {self.top_n} rows by {self.distance_metric} on {self.vector_column}, "
            f"embedded with {self.model}\nIndex: {indexes or 'none, so every row was compared'}\n"
            f"Key: {', '.join(self.key) or 'none'}"
        )
        if self.output_format == "ids_only":
            return search
        return (
            f"{search}\nChunks: {self.chunk_size_tokens} tokens, lambda {self.relevance:g}, "
            f"at most {self.max_output_tokens} tokens in all"
        )

    def _results(self) -> str:
        if not self.rows:
            return "No results found: no row has a vector to compare."
        if self.output_format == "ids_only":
            lines = [f"{n}. ID: {_id(row.id)} | Distance: {row.distance:.4f}" for n, row in enumerate(self.rows, 1)]
            return "\n".join([*lines, f"\nTotal: {len(lines)} rows"])
        if not self.passages:
            return "No results found: the nearest rows hold no text. output_format ids_only lists them."
        entry = self._in_full if self.output_format == "full" else self._in_brief
        total = f"Total: {len(self.passages)} chunks, ~{sum(passage.tokens for passage in self.passages)} tokens"
        more = " (others were left out)" if self.truncated else ""
        return "\n\n".join([*(entry(n, passage) for n, passage in enumerate(self.passages, 1)), total + more])

    def _in_full(self, number: int, passage: Passage) -> str:
        return (
            f"Result {number}/{len(self.passages)}\n"
            f"Source: {self.table}.{passage.column} (vector search rank: #{passage.rank}, chunk: {passage.chunk})\n"
            f"ID: {_id(passage.id)}\nRelevance Score: {passage.score:.3f}\nTokens: ~{passage.tokens}\n\n{passage.text}"
        )

    def _in_brief(self, number: int, passage: Passage) -> str:
        line = " ".join(passage.text.split())
        return (
            f"{number}. Score: {passage.score:.3f} | Source: {self.table}.{passage.column} (rank #{passage.rank}) | "
            f"ID: {_id(passage.id)}\n   {line[:_SUMMARY_CHARACTERS]}{line[_SUMMARY_CHARACTERS:] and '...'}"
        )


def _id(key: dict[str, str] | None) -> str:
    if key is None:
        return "(none)"
    # A value that could be taken for two, or for the end of the ID, is quoted.
    values = [one if re.fullmatch(r'[^,()"|\n\r]+', one) else msgspec.json.encode(one).decode() for one in key.values()]
    return f"({', '.join(values)})" if values[1:] else values[0]


async def similarity_search(call: Call, arguments: Searching) -> Found:
    runner = await call.runner(arguments.database)
    table = await vectors.find(runner, arguments.table_name)
    columns, with_text = table.vectors_named(arguments.vector_column), arguments.output_format != "ids_only"
    if with_text and not table.texts:
        raise Invalid(f"{table.name} has no text column. Use output_format ids_only, or a view that joins the text.")
    model, vector = await _embed(call, "query_text", arguments.query_text)
    metric = _ALIASES.get(named, named) if (named := arguments.distance_metric) is not UNSET else None
    try:
        near = await neighbours.nearest(
            runner, table, columns, vector, metric=metric, limit=arguments.top_n, with_text=with_text
        )
    except SqlError as error:
        error.position = 0  # it is in a text that the caller has not seen
        raise
    call.rows = len(near.rows)
    others = ", ".join(column.name for column in vectors.comparable(columns, len(vector)) if column != near.column)
    notes = [
        not table.key and f"{table.name} has no primary key or unique NOT NULL key to read, so its rows have no ID.",
        others and f"vector_column can name another column to search: {others}.",
        near.cut_at and f"Only the first {near.cut_at:,} characters of each text were read.",
    ]
    chosen, truncated = await asyncio.to_thread(
        passages.choose,
        near.rows,
        arguments.query_text,
        table.text_of(near.column),
        size=arguments.chunk_size_tokens,
        relevance=arguments.relevance,
        budget=arguments.max_output_tokens,
    )
    return Found(
        database=runner.target.name,
        table=table.name,
        query_text=arguments.query_text,
        model=model.id,
        vector_column=near.column.name,
        distance_metric=near.metric,
        indexes=near.indexes,
        key=table.key,
        top_n=arguments.top_n,
        chunk_size_tokens=arguments.chunk_size_tokens,
        relevance=arguments.relevance,
        max_output_tokens=arguments.max_output_tokens,
        output_format=arguments.output_format,
        rows=[Hit(row.key or None, row.distance) for row in near.rows],
        passages=chosen,
        truncated=truncated,
        notes=[note for note in notes if note and isinstance(note, str)],
    )


GENERATE_EMBEDDING = Tool(
    "generate_embedding",
    "Get a text's embedding vector.",
    Embedding,
    generate_embedding,
    for_chat=False,
    needs_database=False,
)
SIMILARITY_SEARCH = Tool(
    "similarity_search", "Search a table that has a pgvector column by meaning.", Searching, similarity_search
)
