"""Keyset pages of a branch, in both directions."""

import base64
from typing import Annotated
from uuid import UUID

import msgspec
from django.db.models import QuerySet

from chats import models, shapes
from chats.shapes import Message, Shape
from core.errors import Invalid

MAX_LIMIT = 200


class PageQuery(msgspec.Struct):
    limit: Annotated[int, msgspec.Meta(ge=1)] = 50
    before: str = ""
    after: str = ""
    leaf: UUID | None = None


class PageInfo(Shape):
    start_cursor: str | None
    end_cursor: str | None
    has_previous_page: bool
    has_next_page: bool


class MessagePage(Shape):
    data: list[Message]
    page_info: PageInfo
    reset: bool  # `leaf` is no longer on the current branch, so what the client has cached is void


class _Cursor(msgspec.Struct):
    depth: Annotated[int, msgspec.Meta(ge=0, lt=2**31)]


def page(branch: QuerySet[models.Message], query: PageQuery) -> MessagePage:
    """Depths along a branch are consecutive, so a page is a range of them."""
    limit = min(query.limit, MAX_LIMIT)
    leaf_depth = branch.filter(pk=query.leaf).values_list("depth", flat=True).first() if query.leaf else None
    reset = query.leaf is not None and leaf_depth is None
    start = max(_depth(query.after) if query.after else -1, -1 if leaf_depth is None else leaf_depth) + 1
    last_depth = branch.values_list("depth", flat=True).last()
    length = 0 if last_depth is None else last_depth + 1
    end = min(length, _depth(query.before)) if query.before else length
    if query.before and not query.after:
        start = max(start, end - limit)
    end = min(end, start + limit)
    rows = shapes.messages(branch.filter(depth__gte=start, depth__lt=end))
    first, last = (encode(_Cursor(rows[0].depth)), encode(_Cursor(rows[-1].depth))) if rows else (None, None)
    return MessagePage(rows, PageInfo(first, last, start > 0, end < length), reset)


def encode(position: msgspec.Struct) -> str:
    return base64.urlsafe_b64encode(msgspec.json.encode(position)).decode().rstrip("=")


def decode[T](cursor: str, shape: type[T]) -> T:
    try:
        return msgspec.json.decode(base64.urlsafe_b64decode(f"{cursor}=="), type=shape)
    except (ValueError, RecursionError):
        raise Invalid("The cursor is not one that this server gave out.") from None


def _depth(cursor: str) -> int:
    return decode(cursor, _Cursor).depth
