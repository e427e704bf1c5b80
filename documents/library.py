"""Adding documents and deleting them."""

import asyncio
import hashlib
from contextlib import suppress
from typing import IO, Any, NamedTuple

from django.db import transaction
from django.db.models import QuerySet
from django.db.models.signals import post_delete
from django.dispatch import receiver

from core import files
from core.errors import NotFound, Unavailable
from core.tasks import finish, in_orm, in_storage, limiter
from documents import chunks, jobs, keywords, reading
from documents.content import NO_TEXT, Content, Unreadable
from documents.models import Collection, Document

_IMAGE = "An image has no text to search. Run text recognition (OCR) on it, and send the result."
# Uploads that wait for a collection's lock must not hold all the threads that chats and searches need.
_turns = limiter(2)


class Added(NamedTuple):
    document: Document
    duplicate: bool = False


async def add(collection: Collection, uploader_id: int | None, name: str, declared: str, file: IO[bytes]) -> Added:
    """Returns once the text is searchable by keyword. A file that cannot be read gives a document with an error."""
    document = Document(collection=collection, uploader_id=uploader_id, filename=files.plain_name(name) or "document")
    data = await asyncio.to_thread(_fingerprint, document, file)
    if same := await in_orm(_same_as, document):
        return Added(same, True)
    try:
        content = await reading.read(data, document.filename, declared)
        async with _turns():
            return await finish(_keep(document, file, *await in_orm(_analyse, document, content)))
    except Unreadable as error:
        document.error, document.media_type = str(error), error.media_type
    async with _turns():
        return await in_orm(_insert, document, [], [])


@transaction.atomic
def delete(collection_id: int, documents: QuerySet[Document]) -> int:
    _lock(collection_id)
    ids = list(documents.filter(collection=collection_id).values_list("pk", flat=True))
    keywords.remove(collection_id, ids)
    Document.objects.filter(pk__in=ids).delete()
    return len(ids)


@receiver(post_delete, sender=Document)
def _delete_file(instance: Document, **_: Any) -> None:
    """On a signal, since a document also goes with its collection or its owner."""
    key = instance.key
    transaction.on_commit(lambda: _discard(key))


def _discard(key: str) -> None:
    with suppress(Unavailable):  # `cleanup` removes what is left
        files.delete(key)


def _fingerprint(document: Document, file: Any) -> bytes:
    document.digest, document.size = hashlib.file_digest(file, "sha256").hexdigest(), file.seek(0, 2)
    file.seek(0)
    return file.read(reading.MAX_BYTES + 1)  # type: ignore[no-any-return]


def _copies(document: Document) -> QuerySet[Document]:
    return Document.objects.filter(collection=document.collection, digest=document.digest).select_related("collection")


def _same_as(document: Document) -> Document | None:
    return _copies(document).filter(error="").first()


def _analyse(document: Document, content: Content) -> tuple[list[chunks.Chunk], list[list[str]]]:
    if content.kind == "image":
        raise Unreadable(_IMAGE, content.media_type)
    passages = chunks.of(content)
    worded = [keywords.words(passage.text) for passage in passages]
    if not any(worded):
        raise Unreadable(NO_TEXT, content.media_type)
    document.media_type, document.notes, document.pages = content.media_type, content.notes, len(content.pages)
    document.chunks, document.words = len(passages), sum(map(len, worded))
    document.language = keywords.language([one.text for one in passages[:: len(passages) // 50 + 1]])
    return passages, worded


async def _keep(document: Document, file: IO[bytes], passages: list[chunks.Chunk], worded: list[list[str]]) -> Added:
    await in_storage(files.save, document.key, file)
    added = await in_orm(_insert, document, passages, worded)
    if added.duplicate:
        await in_storage(_discard, document.key)
    return added


def _insert(document: Document, passages: list[chunks.Chunk], worded: list[list[str]]) -> Added:
    with transaction.atomic():
        _lock(document.collection_id)
        if same := _same_as(document):
            return Added(same, True)
        if document.error and (earlier := _copies(document).first()):
            earlier.filename, earlier.error = document.filename, document.error
            earlier.save()
            return Added(earlier)
        _copies(document).delete()  # an earlier try that failed
        document.save(force_insert=True)
        if passages:
            keywords.add(document, passages, worded)
    if passages:
        jobs.request_embedding()
    return Added(document)


def _lock(collection_id: int) -> None:
    """Changes to a collection's counts take turns. Searches do not wait."""
    if not Collection.objects.select_for_update(no_key=True).filter(pk=collection_id).values_list("pk"):
        raise NotFound("The collection has been deleted.")
