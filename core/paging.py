"""What every paged list shares: opaque cursors, and their envelope."""

import base64
from typing import Annotated

import msgspec

from core.errors import Invalid
from core.shapes import Shape

MAX_LIMIT = 200


class Query(msgspec.Struct):
    limit: Annotated[int, msgspec.Meta(ge=1)] = 50
    before: str = ""
    after: str = ""

    def one_cursor[T](self, shape: type[T]) -> T | None:
        if self.before and self.after:
            raise Invalid("Give `before` or `after`, and not both.")
        return decode(given, shape) if (given := self.before or self.after) else None


class PageInfo(Shape):
    start_cursor: str | None
    end_cursor: str | None
    has_previous_page: bool
    has_next_page: bool


def encode(position: msgspec.Struct) -> str:
    return base64.urlsafe_b64encode(msgspec.json.encode(position)).decode().rstrip("=")


def decode[T](cursor: str, shape: type[T]) -> T:
    try:
        return msgspec.json.decode(base64.urlsafe_b64decode(f"{cursor}=="), type=shape)
    except (ValueError, RecursionError):
        raise Invalid("The cursor is not one that this server gave out.") from None
