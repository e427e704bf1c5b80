"""/api/conversations, as pgEdge's clients speak it."""

from typing import Annotated, Any
from uuid import UUID

import msgspec
from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework.request import Request
from rest_framework.response import Response

from accounts.rest import AuthenticatedView
from chats import store, tree, verbatim
from chats.models import Conversation
from core import openapi
from core.errors import Invalid
from core.shapes import Timestamp, timestamp
from core.wire import parse, whole_characters

type _Name = Annotated[str, msgspec.Meta(max_length=300)] | None
type _Messages = Annotated[
    list[msgspec.Raw], msgspec.Meta(max_length=10_000, extra_json_schema={"items": {"type": "object"}})
]


class Saved(msgspec.Struct):
    messages: _Messages
    provider: _Name = None
    model: _Name = None
    connection: Annotated[str, msgspec.Meta(max_length=63)] | None = None


class Renamed(msgspec.Struct):
    title: Annotated[str, msgspec.Meta(min_length=1, max_length=200)]


class _About(msgspec.Struct):
    id: UUID
    title: str
    connection: str
    created_at: Timestamp
    updated_at: Timestamp


class ConversationSummary(_About):
    preview: str


class WholeConversation(_About):
    username: str
    provider: str
    model: str
    messages: list[Any]


class Summaries(msgspec.Struct):
    conversations: list[ConversationSummary]


class Success(msgspec.Struct):
    success: bool = True


class AllDeleted(Success):
    deleted: int = 0


_WHOLE, _SUCCESS = openapi.schema(WholeConversation), openapi.schema(Success)


class _View(AuthenticatedView):
    def whole(self, chat: Conversation) -> WholeConversation:
        messages = [*map(verbatim.presented, tree.current_branch(chat).defer("checkpoint"))]
        return WholeConversation(*_about(chat), self.caller.name, chat.provider, chat.model, messages)

    def save(self, chat_id: UUID | None, saved: Saved) -> WholeConversation:
        about = {"provider": saved.provider or "", "model": saved.model or "", "database": saved.connection or ""}
        return self.whole(verbatim.save(self.caller, chat_id, saved.messages, **about))


@extend_schema(tags=["conversations"])
class Conversations(_View):
    @extend_schema(
        operation_id="api_conversations_list",
        parameters=[OpenApiParameter("limit", int), OpenApiParameter("offset", int)],
        responses={200: openapi.schema(Summaries)},
    )
    def get(self, request: Request) -> Response:
        """The caller's conversations, the most recently updated first."""
        limit, offset = min(_number(request, "limit") or 50, 100), _number(request, "offset")
        chats = store.of(self.caller).order_by("-updated_at", "-id")[offset : offset + limit]
        return Response(Summaries([ConversationSummary(*_about(chat), chat.preview) for chat in chats]))

    @extend_schema(request=openapi.body(Saved), responses={201: _WHOLE})
    def post(self, request: Request) -> Response:
        """Save a new conversation."""
        if not (saved := parse(whole_characters(request.body), Saved)).messages:
            raise Invalid("A new conversation needs at least one message.")
        return Response(self.save(None, saved), 201)

    @extend_schema(
        operation_id="api_conversations_destroy_all",
        parameters=[OpenApiParameter("all", bool, required=True)],
        responses={200: openapi.schema(AllDeleted)},
    )
    def delete(self, request: Request) -> Response:
        """Delete all the caller's conversations."""
        if request.query_params.get("all") != "true":
            raise Invalid("To delete all your conversations, add ?all=true.")
        return Response(AllDeleted(deleted=store.delete(store.of(self.caller))))


@extend_schema(tags=["conversations"])
class OneConversation(_View):
    @extend_schema(responses={200: _WHOLE})
    def get(self, request: Request, chat_id: UUID) -> Response:
        """A conversation with the messages of its current branch."""
        return Response(self.whole(store.load(self.caller, chat_id)))

    @extend_schema(request=openapi.body(Saved), responses={200: _WHOLE})
    def put(self, request: Request, chat_id: UUID) -> Response:
        """Make these messages the current branch. Those that they replace stay as another."""
        return Response(self.save(chat_id, parse(whole_characters(request.body), Saved)))

    @extend_schema(request=openapi.body(Renamed), responses={200: _SUCCESS})
    def patch(self, request: Request, chat_id: UUID) -> Response:
        """Rename a conversation. The name survives later saves."""
        if not (title := parse(request.body, Renamed).title).strip():
            raise Invalid("The title must not be blank.")
        store.change(self.caller, chat_id, title)
        return Response(Success())

    @extend_schema(responses={200: _SUCCESS})
    def delete(self, request: Request, chat_id: UUID) -> Response:
        """Delete a conversation."""
        store.delete_one(self.caller, chat_id)
        return Response(Success())


def _about(chat: Conversation) -> tuple[UUID, str, str, str, str]:
    return (
        chat.id,
        chat.title or "New conversation",
        chat.database,
        timestamp(chat.created_at),
        timestamp(chat.updated_at),
    )


def _number(request: Request, name: str) -> int:
    """These clients expect junk to be passed over."""
    value = request.query_params.get(name, "")
    return int(value) if value.isascii() and value.isdecimal() and len(value) < 16 else 0
