"""Keyset pages of a branch, in both directions."""

from typing import Annotated
from uuid import UUID

import msgspec
from django.db.models import QuerySet

from chats import models, shapes
from chats.shapes import Message
from core.paging import MAX_LIMIT, PageInfo, Query, decode, encode
from core.shapes import Shape


class PageQuery(Query):
    leaf: UUID | None = None
    last: bool = False  # the page at the end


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
    if (query.before or query.last) and not query.after:
        start = max(start, end - limit)
    end = min(end, start + limit)
    rows = shapes.messages(branch.filter(depth__gte=start, depth__lt=end))
    first, last = (encode(_Cursor(rows[0].depth)), encode(_Cursor(rows[-1].depth))) if rows else (None, None)
    return MessagePage(rows, PageInfo(first, last, start > 0, end < length), reset)


def _depth(cursor: str) -> int:
    return decode(cursor, _Cursor).depth
