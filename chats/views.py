from typing import Annotated
from uuid import UUID

import msgspec
from django.contrib.admin.views.decorators import staff_member_required
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework.request import Request
from rest_framework.response import Response

from accounts.callers import caller_for
from accounts.rest import AuthenticatedView
from chats import cursors, shapes, store
from core import openapi
from core.wire import parse, parse_query
from databases.targets import granted
from llmproxy import catalog


class NewChat(msgspec.Struct):
    title: Annotated[str, msgspec.Meta(max_length=200)] | None = None
    database: str | None = None


class Chats(AuthenticatedView):
    @extend_schema(request=openapi.body(NewChat), responses={201: openapi.schema(shapes.Conversation)})
    def post(self, request: Request) -> Response:
        """Start a conversation."""
        new = parse(request.body, NewChat)
        return Response(shapes.Conversation.of(store.create(self.caller, new.title or "", new.database or "")), 201)


class Messages(AuthenticatedView):
    @extend_schema(
        parameters=[OpenApiParameter(name, shape) for name, shape in openapi.fields(cursors.PageQuery).items()],
        responses={200: openapi.schema(cursors.MessagePage)},
    )
    def get(self, request: Request, chat_id: UUID) -> Response:
        """A page of the conversation's current branch, oldest first."""
        branch = store.current_branch(store.load(self.caller, chat_id))
        return Response(cursors.page(branch, parse_query(request.query_params, cursors.PageQuery)))


@staff_member_required
def debug_chat(request: HttpRequest) -> HttpResponse:
    assert request.user.pk is not None
    caller = caller_for(request.user.pk)
    known = catalog.load()
    models = [known.name_of(model) for model in known.usable(caller) if not model.embeds]
    return render(request, "chats/debug.html", {"models": models, "databases": list(granted(caller))})
