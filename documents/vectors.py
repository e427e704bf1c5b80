"""Gives passages their vectors, a batch at a time, so that the work can stop and resume anywhere."""

import hashlib
from dataclasses import replace
from datetime import timedelta

from django.db import connection, transaction
from django.db.models import F, Q, QuerySet
from django.utils import timezone

from accounts.callers import Caller
from core.errors import TrunklineError
from core.rest import explain
from core.tasks import in_orm
from documents.models import Document
from llmproxy import catalog, embedding
from llmproxy.providers.base import ProviderFailed
from llmproxy.specs import Model

MOST_INDEXED = 4_000  # dimensions that pgvector's HNSW takes
_BATCH = 32
_PAUSE = timedelta(seconds=10)


def name_of(model: Model) -> str:
    return f"{model.provider.name}/{model.vendor_id}"


def space(model: Model, dimensions: int) -> int:
    """Only vectors of one space compare."""
    return int.from_bytes(hashlib.sha256(f"{name_of(model)} {dimensions}".encode()).digest()[:7])


def unfinished(model: Model) -> QuerySet[Document]:
    other = Q(model__lt=name_of(model)) | Q(model__gt=name_of(model))  # unlike <>, these can use the index
    return Document.objects.filter((other & Q(error="")) | Q(embedded__lt=F("chunks")))


def due() -> tuple[Model, Document] | None:
    """New documents come before those that only change model, and short ones before long."""
    try:
        model = catalog.load().embedder()
    except TrunklineError:
        return None
    waiting = unfinished(model).exclude(retry_at__gt=timezone.now()).select_related("uploader")
    document = waiting.order_by("was_ready", "chunks", "created_at").first()
    return (model, document) if document else None


async def embed_all() -> None:
    while work := await in_orm(due):
        model, document = work
        try:
            await _embed_some(model, document)
        except Exception as error:
            await in_orm(_put_off, model, document, error)


async def _embed_some(model: Model, document: Document) -> None:
    done = document.embedded if document.model == name_of(model) else 0
    if batch := await in_orm(_batch, document, done):  # else it has just been deleted
        found = await embedding.vectors(_payer(model, document), "documents", model, [text for _, text in batch])
        await in_orm(_store, model, document, done, [chunk_id for chunk_id, _ in batch], found)


def unbudgeted(name: str) -> Caller:
    """Their use is recorded, and counts against nothing, since no user has the id 0."""
    return Caller(0, name, False, False, frozenset())


def _payer(model: Model, document: Document) -> Caller:
    """The uploader's budgets pay for a hosted model, but not again when staff change it."""
    uploader = document.uploader
    free = unbudgeted(uploader.username if uploader else "(the server)")
    return (
        replace(free, id=uploader.pk)
        if uploader and not document.was_ready and not model.provider.self_hosted
        else free
    )


def _batch(document: Document, done: int) -> list[tuple[int, str]]:
    with connection.cursor() as cursor:
        cursor.execute(
            "SELECT id, text FROM documents_chunk WHERE document_id = %s ORDER BY id OFFSET %s LIMIT %s",
            [document.id, done, _BATCH],
        )
        return list(cursor.fetchall())


@transaction.atomic
def _put_off(model: Model, document: Document, failure: Exception) -> None:
    """A model that is down is not asked once for each document. But the fault may be this one's, so others go first."""
    error, now = explain(failure), timezone.now()
    if error.status > 500 or (isinstance(error, ProviderFailed) and error.status in (404, 429)):
        # A provider's own words may quote the text.
        told = f"The provider {model.provider.name} is failing." if isinstance(error, ProviderFailed) else str(error)
        unfinished(model).exclude(retry_at__gt=now).update(obstacle=told, retry_at=now + _PAUSE)
    Document.objects.filter(pk=document.pk).update(obstacle=str(error), retry_at=now + 3 * _PAUSE)


def _store(model: Model, document: Document, done: int, chunk_ids: list[int], found: list[list[float]]) -> None:
    dimensions, done = len(found[0]), done + len(found)
    within = space(model, dimensions)
    _ensure_index(within, dimensions)
    progress = {"model": name_of(model), "embedded": done, "obstacle": "", "retry_at": None}
    with transaction.atomic(), connection.cursor() as cursor:
        # This locks the document, against a delete.
        if Document.objects.filter(pk=document.pk).update(
            **progress, was_ready=document.was_ready or done == document.chunks
        ):
            cursor.execute(
                """INSERT INTO documents_vector (chunk_id, collection_id, space, embedding)
                   SELECT chunk_id, %s, %s, l2_normalize(embedding::vector)::halfvec
                   FROM unnest(%s::bigint[], %s::text[]) AS given(chunk_id, embedding)
                   ON CONFLICT (chunk_id) DO UPDATE SET space = excluded.space, embedding = excluded.embedding""",
                [document.collection_id, within, chunk_ids, [*map(embedding.literal, found)]],
            )


def _ensure_index(within: int, dimensions: int) -> None:
    name = f"documents_vector_{within}"
    with connection.cursor() as cursor:
        cursor.execute("SELECT to_regclass(%s)", [name])
        if dimensions <= MOST_INDEXED and cursor.fetchone() == (None,):
            cursor.execute(
                f"""CREATE INDEX IF NOT EXISTS {name} ON documents_vector
                    USING hnsw ((embedding::halfvec({dimensions})) halfvec_ip_ops) WHERE space = {within}"""
            )
