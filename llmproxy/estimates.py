"""Token counts without a tokenizer, for budgets, for compaction and for calls whose provider gave none."""

import math
from operator import attrgetter
from typing import NamedTuple

import msgspec

from llmproxy.types import EmbeddingRequest, Media, Message, Part, Request, Text, ToolCall

_IMAGE_TOKENS = 1_600
_LINKED_DOCUMENT_TOKENS = 20_000
_DOCUMENT_BYTES_PER_TOKEN = 20
_text_of = attrgetter("text")


class Counter(NamedTuple):
    bytes_per_token: float
    per_message: int

    def message(self, message: Message) -> int:
        return self.per_message + self.tokens(sum(map(size, message.parts)))

    def request(self, request: Request | EmbeddingRequest) -> int:
        if isinstance(request, EmbeddingRequest):
            return sum(self.tokens(size(Text(one))) if isinstance(one, str) else len(one) for one in request.inputs)
        total = sum(map(size, request.system)) + len(msgspec.json.encode([request.tools, request.output]))
        parts = [part for message in request.messages for part in message.parts]
        if {Text}.issuperset(map(type, parts)):  # the usual case, sized without a call for each part
            total += len(msgspec.msgpack.encode([*map(_text_of, parts)]))
        else:
            total += sum(map(size, parts))
        return self.tokens(total) + self.per_message * len(request.messages)

    def tokens(self, size: int) -> int:
        return math.ceil(size / self.bytes_per_token)


TYPICAL = Counter(4.0, 4)
CAUTIOUS = Counter(3.0, 6)  # SQL, figures and other languages take more tokens than English does


def size(part: Part) -> int:
    """In bytes of text, or their equal."""
    attached = 0
    if type(part) is Text:
        text = part.text
    elif isinstance(part, ToolCall):
        text = part.name + part.arguments
    elif isinstance(part, Media):
        if part.kind == "image":
            return 4 * _IMAGE_TOKENS
        return 4 * (
            _LINKED_DOCUMENT_TOKENS if part.url else max(_IMAGE_TOKENS, len(part.data) // _DOCUMENT_BYTES_PER_TOKEN)
        )
    else:
        text, attached = part.text, getattr(part, "attached", 0)
    return attached + (len(text) if text.isascii() else len(text.encode()))
