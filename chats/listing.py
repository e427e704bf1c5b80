"""Keyset pages of a user's conversations, the most recently updated first.

An update moves a chat to the top, past a reader who is paging down. So a cursor holds the moment at which the paging
began, and a chat updated since then is shown in the place that it had at that moment.
"""

from datetime import datetime
from typing import Annotated
from uuid import UUID

import msgspec
from django.db.models import Q, QuerySet

from accounts.callers import Caller
from chats import search, shapes, store
from chats.models import Conversation
from core import paging
from core.shapes import Shape

type _Moment = Annotated[datetime, msgspec.Meta(tz=True)]
type _Place = tuple[datetime, UUID]


class ListQuery(paging.Query):
    starred: bool | msgspec.UnsetType = msgspec.UNSET
    q: Annotated[str, msgspec.Meta(max_length=500)] = ""


class ChatPage(Shape):
    data: list[shapes.Conversation]
    page_info: paging.PageInfo


class _Cursor(msgspec.Struct):
    at: _Moment
    id: UUID
    began: _Moment

    def __post_init__(self) -> None:
        if self.at.utcoffset() or self.began.utcoffset():
            raise ValueError


def page(caller: Caller, query: ListQuery) -> ChatPage:
    limit, chats = min(query.limit, paging.MAX_LIMIT), store.of(caller)
    if query.starred is not msgspec.UNSET:
        chats = chats.filter(starred=query.starred)
    if query.q.strip():
        chats = chats.filter(search.matching(query.q)) if search.words(query.q) else chats.none()
    cursor = query.one_cursor(_Cursor)
    if cursor and query.before:
        above = chats.filter(Q(updated_at__gt=cursor.at) | Q(id__gt=cursor.id), updated_at__gte=cursor.at)
        found = _placed(above.order_by("updated_at", "id")[: limit + 1])
    else:
        found = (
            _below(chats, cursor, limit + 1) if cursor else _placed(chats.order_by("-updated_at", "-id")[: limit + 1])
        )
    more, shown = len(found) > limit, sorted(found[:limit], key=lambda pair: pair[0], reverse=True)
    first = last = None
    if shown:
        began = max(shown[0][0][0], cursor.began) if cursor else shown[0][0][0]
        first, last = (paging.encode(_Cursor(*shown[end][0], began)) for end in (0, -1))
    around = (more, True) if query.before else (cursor is not None, more)
    return ChatPage([shapes.Conversation.of(chat) for _, chat in shown], paging.PageInfo(first, last, *around))


def _below(chats: QuerySet[Conversation], cursor: _Cursor, count: int) -> list[tuple[_Place, Conversation]]:
    unmoved = chats.filter(Q(updated_at__lt=cursor.at) | Q(id__lt=cursor.id), updated_at__lte=cursor.at)
    found = _placed(unmoved.order_by("-updated_at", "-id")[:count])
    for chat in chats.filter(updated_at__gt=max(cursor.began, cursor.at), created_at__lte=cursor.began)[:1_000]:
        then = next((at for at in chat.updated_before if at <= cursor.began), chat.created_at)
        if (then, chat.id) < (cursor.at, cursor.id):
            found.append(((then, chat.id), chat))
    return sorted(found, key=lambda pair: pair[0], reverse=True)[:count]


def _placed(chats: QuerySet[Conversation]) -> list[tuple[_Place, Conversation]]:
    return [((chat.updated_at, chat.id), chat) for chat in chats]
