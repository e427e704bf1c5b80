"""A conversation's messages, branches, feedback and files, under /api/v1/chats/:id."""

from uuid import UUID

import msgspec
from drf_spectacular.utils import extend_schema
from rest_framework.request import Request
from rest_framework.response import Response

from accounts.rest import AuthenticatedView
from chats import cursors, shapes, store, tree
from core import files, openapi
from core.errors import NotFound
from core.shapes import Done, Shape
from core.wire import parse, parse_query


class BranchChoice(Shape):
    message_id: UUID


class Leaf(Shape):
    leaf_id: UUID


class Download(msgspec.Struct):
    url: str


class Messages(AuthenticatedView):
    @extend_schema(
        parameters=openapi.parameters(cursors.PageQuery), responses={200: openapi.schema(cursors.MessagePage)}
    )
    def get(self, request: Request, chat_id: UUID) -> Response:
        """A page of the conversation's current branch, oldest first."""
        branch = tree.current_branch(store.load(self.caller, chat_id))
        return Response(cursors.page(branch, parse_query(request.query_params, cursors.PageQuery)))


class Branch(AuthenticatedView):
    @extend_schema(request=openapi.body(BranchChoice), responses={200: openapi.schema(Leaf)})
    def post(self, request: Request, chat_id: UUID) -> Response:
        """Make the newest branch through a message the current one."""
        return Response(Leaf(tree.switch(self.caller, chat_id, parse(request.body, BranchChoice).message_id)))


class Rating(AuthenticatedView):
    @extend_schema(request=openapi.body(shapes.Feedback), responses={200: openapi.schema(shapes.Feedback)})
    def post(self, request: Request, chat_id: UUID, message_id: UUID) -> Response:
        """Rate an answer, in place of any earlier rating. Staff can then read it and its question."""
        feedback = parse(request.body, shapes.Feedback)
        tree.rate(self.caller, chat_id, message_id, feedback.rating, feedback.comment or "")
        return Response(feedback)

    @extend_schema(responses={200: openapi.schema(Done)})
    def delete(self, request: Request, chat_id: UUID, message_id: UUID) -> Response:
        """Take a rating back."""
        tree.rate(self.caller, chat_id, message_id, None)
        return Response(Done())


class AttachmentUrl(AuthenticatedView):
    @extend_schema(responses={200: openapi.schema(Download)})
    def get(self, request: Request, chat_id: UUID, attachment_id: UUID) -> Response:
        """A link to the file that needs no token, and lasts 15 minutes."""
        file = store.load(self.caller, chat_id).attachments.filter(pk=attachment_id).defer("text").first()
        if file is None:
            raise NotFound("Attachment not found.")
        return Response(Download(files.url(file.key, file.filename, file.media_type, request._request)))
