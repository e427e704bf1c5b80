"""What the caller may use."""

import re

from drf_spectacular.utils import extend_schema
from rest_framework.request import Request
from rest_framework.response import Response

from accounts.rest import AuthenticatedView
from core import openapi
from core.shapes import Shape
from llmproxy import catalog
from llmproxy.specs import Model

_VENDORS = {"claude": "Anthropic", "gpt": "OpenAI", "gemini": "Google", "smollm": "Hugging Face"}


class ChatModel(Shape):
    id: str
    name: str
    vendor: str
    provider: str
    max_tokens: int
    is_default: bool


class PermissionSet(Shape):
    permissions: list[str]
    is_super_admin: bool


class Models(AuthenticatedView):
    @extend_schema(tags=["chats"], responses={200: openapi.schema(list[ChatModel])})
    def get(self, request: Request) -> Response:
        """The models that the caller may chat with. `maxTokens` is the size of the context."""
        known = catalog.load()
        return Response(
            [
                ChatModel(
                    known.name_of(one), _name(one), _vendor(one), one.provider.name, one.context, one is known.default
                )
                for one in known.chatting(self.caller)
            ]
        )


class Permissions(AuthenticatedView):
    @extend_schema(tags=["accounts"], responses={200: openapi.schema(PermissionSet)})
    def get(self, request: Request) -> Response:
        """The caller's permissions, their groups' included."""
        return Response(PermissionSet(sorted(self.caller.permissions), self.caller.is_superuser))


def _name(model: Model) -> str:
    claude = re.fullmatch(r"claude-([a-z]+)-(\d)-(\d)", model.id)
    return f"Claude {claude[1].title()} {claude[2]}.{claude[3]}" if claude else model.id


def _vendor(model: Model) -> str:
    return next((vendor for word, vendor in _VENDORS.items() if word in model.vendor_id), model.provider.title)
