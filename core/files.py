"""Stored files, in the data folder or on S3. Every function blocks, so call it in a thread."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import IO, NamedTuple, cast
from uuid import UUID

from django.core.files import File
from django.core.files.storage import default_storage
from django.http import HttpRequest

from core.errors import NotFound, Unavailable
from core.storage.base import Backend, Download

logger = logging.getLogger(__name__)

LINK_SECONDS = 15 * 60

_storage = cast(Backend, default_storage)


class Stored(NamedTuple):
    key: str
    size: int
    modified: datetime


def save(key: str, file: IO[bytes]) -> None:
    """Stores the file from its start, whole or not at all, in place of any with that key. It is left open."""
    with _explained("store the file"):
        _storage.save(key, File(file))


def opened(key: str) -> File[bytes]:
    with _explained("read the file"):
        try:
            return _storage.open(key)
        except FileNotFoundError:
            raise NotFound("That file is no longer stored.") from None


def read(key: str) -> bytes:
    with _explained("read the file"), opened(key) as file:
        return file.read()


def delete(key: str) -> None:
    with _explained("delete the file"):
        _storage.delete(key)


def listing(folder: str) -> Iterator[Stored]:
    """The files directly in a folder, in no set order."""
    with _explained("list the files"):
        yield from map(Stored._make, _storage.entries(folder.strip("/")))


def url(key: str, filename: str, media_type: str, request: HttpRequest) -> str:
    """A link by which anyone can download the file for `LINK_SECONDS`."""
    with _explained("link to the file"):
        return _storage.link(key, Download.of(filename, media_type), LINK_SECONDS, request)


@contextmanager
def _explained(action: str) -> Iterator[None]:
    try:
        yield
    except _storage.failures as error:
        # Never the error's own text, which can hold a path, an address or a key's id.
        cause = _storage.cause(error)
        logger.warning("Cannot %s: %s", action, cause)
        raise Unavailable(f"Cannot {action}: {cause}. Try again, or tell an administrator.") from None


def plain_name(given: str) -> str:
    """A file's name as a client gave it, without folders or control characters."""
    return re.sub(r"[\x00-\x1f\x7f]", "", re.split(r"[/\\]", given)[-1]).strip()[-255:]


def attachment_key(attachment_id: UUID) -> str:
    return f"attachments/{attachment_id}"
