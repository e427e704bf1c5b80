"""What Trunkline needs of a storage beyond Django's API."""

import re
from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple, Self
from urllib.parse import quote

from django.core.files.storage import Storage
from django.http import HttpRequest

_LONGEST_NAME = 150
# Types that no browser runs as a page. Any other is sent as plain bytes.
_INERT = {
    "image/png",
    "image/jpeg",
    "image/gif",
    "image/webp",
    "text/csv",
    "text/plain",
    "application/pdf",
    "application/msword",
    "application/vnd.ms-excel",
    "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
    "application/vnd.openxmlformats-officedocument.wordprocessingml.document",
}


class Download(NamedTuple):
    """The name and type under which a file is safe to hand to a browser."""

    filename: str
    media_type: str

    @classmethod
    def of(cls, filename: str, media_type: str) -> Self:
        name = "".join([c if c.isprintable() else "_" for c in re.split(r"[/\\]", filename)[-1]]).strip(". ")
        if len(name) > _LONGEST_NAME:
            name = name[: _LONGEST_NAME - 20] + name[-20:]  # the end has the extension
        media_type = media_type.partition(";")[0].strip().lower()
        return cls(name or "download", media_type if media_type in _INERT else "application/octet-stream")

    @property
    def disposition(self) -> str:
        plain = re.sub(r"[^\w .,()-]", "_", self.filename, flags=re.ASCII)
        exact = "" if plain == self.filename else f"; filename*=UTF-8''{quote(self.filename)}"
        return f'attachment; filename="{plain}"{exact}'


class Backend(Storage):
    failures: tuple[type[Exception], ...] = (OSError,)

    def cause(self, error: Exception) -> str:
        """One of `failures`, in words that any user may see."""
        raise NotImplementedError

    def entries(self, folder: str) -> Iterator[tuple[str, int, datetime]]:
        """Each file's key, size and time of change."""
        raise NotImplementedError

    def link(self, key: str, download: Download, seconds: int, request: HttpRequest) -> str:
        raise NotImplementedError
