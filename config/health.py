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


class Readiness(msgspec.Struct, rename="camel", omit_defaults=True):
    status: Literal["ready", "waiting"]
    waiting_for: list[str] | msgspec.UnsetType = msgspec.UNSET
    progress: float | None = None  # of the built-in model's download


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
            readiness = _model_readiness()
        except Error:
            readiness = Readiness("waiting", [OWN_DATABASE_DOWN])
        return Response(readiness, 200 if readiness.status == "ready" else 503)


class ModelStatus(APIView):
    @extend_schema(tags=["health"], responses={200: openapi.schema(Readiness)})
    def get(self, request: Request) -> Response:
        """The default model's part of /health/ready, always as a 200, for a page to poll."""
        return Response(_model_readiness())


def _model_readiness() -> Readiness:
    provider = catalog.load().default.provider
    return Readiness("waiting", [why], provider.progress()) if (why := provider.waiting_for()) else Readiness("ready")
