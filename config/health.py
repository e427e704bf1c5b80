from typing import Literal

import msgspec
from django.conf import settings
from django.db import Error, connection
from drf_spectacular.utils import extend_schema
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from core import openapi
from core.tasks import OWN_DATABASE_DOWN
from llmproxy import catalog


class Health(msgspec.Struct):
    status: Literal["ok"]
    server: str
    service: str
    version: str


class Readiness(msgspec.Struct, rename="camel"):
    status: Literal["ready", "waiting"]
    waiting_for: list[str] | msgspec.UnsetType = msgspec.UNSET


class Live(APIView):
    @extend_schema(tags=["health"], responses={200: openapi.schema(Health)})
    def get(self, request: Request) -> Response:
        """Whether the process answers."""
        return Response(Health("ok", "trunkline", "trunkline", settings.VERSION))


class Ready(APIView):
    @extend_schema(tags=["health"], responses={200: openapi.schema(Readiness), 503: openapi.schema(Readiness)})
    def get(self, request: Request) -> Response:
        """Whether Trunkline's own database and the default model are ready."""
        try:
            connection.ensure_connection()
            waiting_for = catalog.load().default.provider.waiting_for()
        except Error:
            waiting_for = OWN_DATABASE_DOWN
        return Response(Readiness("waiting", [waiting_for]), 503) if waiting_for else Response(Readiness("ready"))
