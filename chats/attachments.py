"""The files of a conversation: received, stored, read for a model, and purged."""

import base64
import io
import re
from contextlib import suppress
from functools import partial
from typing import Annotated
from urllib.parse import unquote_to_bytes

import msgspec
from django.db import transaction
from django.db.models import QuerySet

from chats import search
from chats.models import Attachment, Conversation, LoggedEvents, Message
from core import files
from core.errors import Invalid, NotFound, TooLarge, Unavailable
from core.shapes import Shape
from core.tasks import in_orm, in_storage
from documents import reading

MOST, LARGEST = 2, 25 * 2**20
_PIECES = re.compile(r"(?s).{1,65536}(?<!%)(?<!%.)|.+")  # decoding takes many times the size of what it is given
_READ_FIELDS = ("media_type", "kind", "was_read", "text", "image_type", "problem")

type _Label = Annotated[str, msgspec.Meta(max_length=1_000)]


class Upload(Shape):
    url: str
    media_type: _Label | None = None
    filename: _Label | None = None


def decoded(upload: Upload) -> tuple[Attachment, bytes]:
    name = files.plain_name(upload.filename or "") or "attachment"
    head, comma, payload = upload.url.partition(",")
    if head[:5].lower() != "data:" or not comma:
        raise Invalid(f"The url of {name} must be a data: URL that holds the file. No other is fetched.")
    try:
        data = (
            b"".join(unquote_to_bytes(piece[0]) for piece in _PIECES.finditer(payload))
            if "%" in payload
            else payload.encode()
        )
        if head.lower().endswith(";base64"):
            data = base64.b64decode(data.translate(None, b" \r\n"), validate=True)
    except ValueError as error:
        raise Invalid(f"The data of {name} is not valid base64: {error}.") from None
    if len(data) > LARGEST:
        raise TooLarge(LARGEST, name)
    declared = re.sub(r"[^\w./+-]", "", (upload.media_type or head[5:1_000]).partition(";")[0])[:255]
    return Attachment(filename=name, media_type=declared or "application/octet-stream", size=len(data)), data


def keep(uploads: list[Upload]) -> list[Attachment]:
    """Stores the originals, and returns their rows, unsaved."""
    received = [*map(decoded, uploads)]
    for attachment, data in received:
        files.save(attachment.key, io.BytesIO(data))
    return [attachment for attachment, _ in received]


async def read(attachment: Attachment) -> list[str]:
    """Finds, once, what a model can be given of it. Returns what the user should know."""
    try:
        data = await in_storage(files.read, attachment.key)
        content = await reading.read(data, attachment.filename, attachment.media_type)
    except (reading.Unreadable, NotFound) as error:
        attachment.media_type, attachment.problem = getattr(error, "media_type", attachment.media_type), str(error)
        notes = [f"{attachment.filename} could not be read. {error}"]
    else:
        attachment.media_type, attachment.kind, attachment.image_type = (
            content.media_type,
            content.kind,
            content.image_type,
        )
        numbered = content.media_type == "application/pdf" and len(content.pages) > 1
        attachment.text = "\n\n".join(
            f"[Page {n}]\n{page}" if numbered else page for n, page in enumerate(content.pages, 1)
        )
        if content.image:
            await in_storage(files.save, attachment.image_key, io.BytesIO(content.image))
        notes = [f"{attachment.filename}: {note}" for note in content.notes]
    attachment.was_read = True
    found = {field: getattr(attachment, field) for field in _READ_FIELDS}
    await in_orm(Attachment.objects.filter(pk=attachment.pk).update, **found)
    return notes


@transaction.atomic
def purge(attachments: QuerySet[Attachment]) -> int:
    rows = list(attachments.only("conversation"))
    owners = Conversation.objects.filter(pk__in={row.conversation_id for row in rows}).order_by("pk")
    chats = list(owners.select_for_update(no_key=True))
    Attachment.objects.filter(pk__in=[row.pk for row in rows]).only("pk").delete()
    # These can hold a file's text or its name.
    Message.objects.filter(conversation__in=chats, checkpoint_context__gt=0).update(checkpoint=[], checkpoint_context=0)
    LoggedEvents.objects.filter(answer__conversation__in=chats, answer__lease_until=None).delete()
    for chat in chats:
        if not chat.purged:
            owners.filter(pk=chat.pk).update(words=search.of(chat, chat.title))
    transaction.on_commit(partial(discard, rows))
    return len(rows)


def discard(attachments: list[Attachment]) -> None:
    with suppress(Unavailable):  # `cleanup` finds what is left
        for attachment in attachments:
            files.delete(attachment.key)
            files.delete(attachment.image_key)
