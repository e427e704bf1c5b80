"""Documents as the API presents them."""

from typing import Literal, Self
from uuid import UUID

from core.errors import TrunklineError
from core.shapes import Shape, Timestamp, timestamp
from documents import models, vectors
from documents.search import KEYWORDS_ONLY
from llmproxy.catalog import Catalog, EmbeddingsOff

type Status = Literal["indexing", "ready", "failed"]


class Document(Shape):
    id: UUID
    filename: str
    status: Status
    pages: int
    error: str | None
    progress: float  # the share of its passages that can be found by meaning too
    notice: str | None  # why only keywords find it for now
    warnings: list[str]  # what was lost in reading
    collection: str
    language: str | None
    media_type: str
    size_bytes: int
    created_at: Timestamp

    @classmethod
    def of(cls, row: models.Document, known: Catalog) -> Self:
        status, progress, obstacle = standing(row, known)
        return cls(
            id=row.id,
            filename=row.filename,
            status=status,
            pages=row.pages,
            error=row.error or None,
            progress=progress,
            notice=f"{KEYWORDS_ONLY} {obstacle}" if obstacle else None,
            warnings=row.notes,
            collection=row.collection.name,
            language=row.language or None,
            media_type=row.media_type,
            size_bytes=row.size,
            created_at=timestamp(row.created_at),
        )


def standing(row: models.Document, known: Catalog) -> tuple[Status, float, str]:
    if row.error:
        return "failed", 0, ""
    try:
        model = known.embedder()
    except TrunklineError as error:
        return "ready" if isinstance(error, EmbeddingsOff) else "indexing", 0, str(error)
    done = row.embedded if row.model == vectors.name_of(model) else 0
    if done == row.chunks:
        return "ready", 1, ""
    return "indexing", done * 100 // row.chunks / 100, row.obstacle or model.provider.waiting_for()
