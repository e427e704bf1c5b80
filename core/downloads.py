"""Sends stored files, such as those in the data folder to whoever holds a signed link."""

import asyncio
from collections.abc import AsyncIterator

from django.core.files import File
from django.http import StreamingHttpResponse
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema
from rest_framework.request import Request
from rest_framework.views import APIView

from core import files
from core.storage import disk
from core.storage.base import Download


class _Pieces:
    """Under ASGI, Django reads a plain file or iterator whole before it sends any of it."""

    def __init__(self, file: File[bytes]) -> None:
        self._file = file
        self.close = file.close  # the response calls it, even after a hang-up

    async def __aiter__(self) -> AsyncIterator[bytes]:
        while piece := await asyncio.to_thread(self._file.read, 2**18):
            yield piece


class FileDownload(APIView):
    @extend_schema(tags=["files"], responses={(200, "*/*"): OpenApiTypes.BINARY})
    def get(self, request: Request, token: str) -> StreamingHttpResponse:
        """Download a file. The link is its own proof of access, until it expires."""
        key, download = disk.linked(token, files.LINK_SECONDS)
        return response(key, download, {"Cache-Control": f"private, max-age={files.LINK_SECONDS}"})


def response(key: str, download: Download, more_headers: dict[str, str]) -> StreamingHttpResponse:
    file = files.opened(key)
    headers = {
        "Content-Type": download.media_type,
        "Content-Length": str(file.size),
        "Content-Disposition": download.disposition,
        "Content-Security-Policy": "default-src 'none'; sandbox",
        "X-Content-Type-Options": "nosniff",
    }
    return StreamingHttpResponse(_Pieces(file), headers=headers | more_headers)
