"""/api/databases"""

from typing import Annotated

import msgspec
from drf_spectacular.utils import extend_schema
from rest_framework.request import Request
from rest_framework.response import Response

from accounts.callers import Caller
from accounts.consumers import Consumer
from accounts.rest import AuthenticatedView
from core import openapi
from core.errors import Forbidden, Invalid
from core.wire import parse
from databases import selection
from databases.targets import granted


class Databases(AuthenticatedView):
    @extend_schema(tags=["databases"], responses={200: openapi.schema(selection.Listing)})
    def get(self, request: Request) -> Response:
        """The databases that the caller has been granted."""
        return Response(selection.listing(self.caller, granted(self.caller)))


class DatabaseChoice(msgspec.Struct):
    name: Annotated[str, msgspec.Meta(min_length=1, max_length=200)]


class SelectConsumer(Consumer):
    """Choose the database that this token's calls go to when they name none."""

    rates = ("api",)
    request_shape, reply_shape = DatabaseChoice, selection.Selected

    async def handle(self, caller: Caller, body: bytes) -> None:
        try:
            await self.reply(await selection.select(caller, parse(body, DatabaseChoice).name))
        except (Invalid, Forbidden) as error:
            # A database that the caller has not been granted is one that they cannot see.
            await self.reply({"success": False, "error": str(error)}, 400 if isinstance(error, Invalid) else 404)
