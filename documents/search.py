"""Hybrid search over what a caller may read. The ranking itself is in search.sql."""

import asyncio
from pathlib import Path
from typing import Any
from uuid import UUID

import msgspec
from django.db import connection, transaction
from django.db.backends.utils import CursorWrapper

from accounts.callers import Caller
from core.errors import Invalid, TrunklineError
from core.shapes import Shape
from core.tasks import in_orm
from core.wire import storable
from documents import keywords, vectors
from documents.models import Collection
from llmproxy import catalog, embedding
from llmproxy.specs import Model

LONGEST_QUERY = 2_000
KEYWORDS_ONLY = "Only keyword search is at work."
_RANK = Path(__file__).with_suffix(".sql").read_text()
_SHORTLIST = 60  # from each of the two searches
_MOST_POSTINGS = 25_000  # read to make the keywords' shortlist
_EXACT_UP_TO = 8_000  # passages, which take no longer to compare one by one than through the index
_PATIENCE = 10  # seconds for the query's vector


class Passage(Shape):
    text: str
    document: str
    document_id: UUID
    page: int
    score: float
    collection: str

    @property
    def title(self) -> str:
        return f"{self.document}, page {self.page}"

    @property
    def href(self) -> str:
        return f"/api/v1/documents/{self.document_id}/download#page={self.page}"


class Found(msgspec.Struct):
    passages: list[Passage]
    notice: str = ""


async def search(caller: Caller, collections: list[Collection], query: str, count: int) -> Found:
    """The collections must have come from `access`."""
    if not query.strip() or len(query) > LONGEST_QUERY:
        raise Invalid(f"The query must hold from 1 to {LONGEST_QUERY:,} characters.")
    if not (collections := [collection for collection in collections if collection.chunks]):
        return Found([])
    meaning, notice = None, ""
    try:
        model = (await catalog.current()).embedder()
        model.provider.require_ready()
        payer = vectors.unbudgeted(caller.name) if model.provider.self_hosted else caller
        async with asyncio.timeout(_PATIENCE):
            meaning = model, (await embedding.vectors(payer, "documents", model, [storable(query)]))[0]
    except TrunklineError as error:
        notice = f"{KEYWORDS_ONLY} {error}"
    except TimeoutError:
        notice = f"{KEYWORDS_ONLY} The embedding model did not answer within {_PATIENCE} s."
    return Found(await in_orm(rank, collections, query, meaning, count), notice)


def rank(
    collections: list[Collection], query: str, meaning: tuple[Model, list[float]] | None, count: int
) -> list[Passage]:
    chunks = sum(collection.chunks for collection in collections)
    given: dict[str, Any] = {
        "collections": [collection.pk for collection in collections],
        "languages": sorted({language for collection in collections for language in collection.languages}),
        "chunks": chunks,
        "mean_length": sum(collection.words for collection in collections) / chunks,
        "words": list(dict.fromkeys(keywords.words(query))),
        "shortlist": _SHORTLIST,
        "most_postings": _MOST_POSTINGS,
        "count": count,
        **{"vector": None, "space": None, "unrelated_below": None, "nearest": []},
    }
    with transaction.atomic(), connection.cursor() as cursor:
        # Every step has its index, which the planner would miss before it has statistics of a large upload.
        cursor.execute(
            """SET LOCAL enable_seqscan = off; SET LOCAL enable_bitmapscan = off;
               SET LOCAL jit = off; SET LOCAL work_mem = '32MB'"""
        )
        if meaning:
            model, vector = meaning
            length = sum(number * number for number in vector) ** 0.5 or 1
            given["vector"] = embedding.literal([number / length for number in vector])
            given["space"], given["unrelated_below"] = vectors.space(model, len(vector)), model.unrelated_below
            given["nearest"] = _nearest(cursor, given, len(vector), indexed=chunks > _EXACT_UP_TO)
        cursor.execute(_RANK, given)
        names = {collection.pk: collection.name for collection in collections}
        return [Passage(*found, names[collection_id]) for *found, collection_id in cursor.fetchall()]  # type: ignore[call-arg]


def _nearest(cursor: CursorWrapper, given: dict[str, Any], dimensions: int, *, indexed: bool) -> list[int]:
    """The index is shared by all collections, so where it finds too few of the caller's, each of theirs is compared."""
    nearest = """SELECT chunk_id FROM documents_vector WHERE space = %(space)s AND collection_id = ANY (%(collections)s)
                 ORDER BY {} <#> %(vector)s::halfvec LIMIT %(shortlist)s"""
    if indexed and dimensions <= vectors.MOST_INDEXED:
        cursor.execute("SET LOCAL enable_sort = off; SET LOCAL hnsw.ef_search = 100")
        cursor.execute("SET LOCAL hnsw.iterative_scan = relaxed_order")
        cursor.execute(nearest.format(f"embedding::halfvec({dimensions})"), given)
        found = cursor.fetchall()
        cursor.execute("SET LOCAL enable_sort = on")
        if len(found) == _SHORTLIST:
            return [row[0] for row in found]
    cursor.execute(nearest.format("embedding"), given)
    return [row[0] for row in cursor.fetchall()]
