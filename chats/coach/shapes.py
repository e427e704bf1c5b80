"""The coach API's requests and replies."""

from typing import Annotated, Literal
from uuid import UUID

import msgspec

from core.shapes import Shape


class CoachMessage(msgspec.Struct):
    role: Literal["user", "coach"]
    content: str


class CoachRequest(msgspec.Struct):
    messages: Annotated[list[CoachMessage], msgspec.Meta(min_length=1, max_length=2_000)]
    language: Literal["french", "italian", "english", "german", "auto"] = "auto"
    temperature: Annotated[float, msgspec.Meta(ge=0, le=1)] = 0.7
    reasoning: bool = False
    stream: bool = True
    personality: Literal["cool", "cynical", "supportive"] = "supportive"


class CitedPage(Shape):
    number: int  # as the answer cites it, in square brackets
    document: str
    document_id: UUID
    page: int
    href: str


class Frame(msgspec.Struct, omit_defaults=True):
    """The last one is `done`, and has either `sources` or an `error`."""

    content: str
    full: str
    done: bool
    reasoning: str = ""  # a fragment, like `content`
    sources: list[CitedPage] | None = None
    warnings: list[str] = []
    error: str = ""


class CoachReply(msgspec.Struct, omit_defaults=True):
    response: str
    sources: list[CitedPage]
    reasoning: str = ""
    warnings: list[str] = []
