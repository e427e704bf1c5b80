"""What a test tells the model to say, and what it learns of each request."""

import hashlib
import json
import re
import threading
import time
from collections.abc import Iterable
from dataclasses import dataclass, field
from email.message import Message

KEY = "sk-scripted-0123456789"
INPUT_TOKENS, OUTPUT_TOKENS = 110, 7
CACHE_READ, CACHE_WRITE = 60, 40  # both are part of INPUT_TOKENS
UNCACHED = INPUT_TOKENS - CACHE_READ - CACHE_WRITE
DIMENSIONS = 4

ENDINGS = ("normal", "max_tokens", "stop_sequence", "filter")
FAILURES = (
    "error",  # an overload, inside the stream
    "throttle",  # a rate limit, inside the stream
    "cut",  # the body ends properly, but without the final event
    "reset",  # the connection drops in the middle of the body
)


@dataclass
class Say:
    """One reply. A `threading.Event` among the text holds the stream until it is set."""

    text: str | Iterable = ""
    calls: list = field(default_factory=list)  # (name, arguments as a dict or as raw text)
    thinking: list = field(default_factory=list)  # (text, signature); text None for a redacted block
    stop: str = "normal"  # one of ENDINGS or FAILURES
    status: int = 200
    raw: Iterable | None = None  # payloads to frame and send; bytes go unframed
    headers: dict = field(default_factory=dict)
    signature: str | None = None  # Gemini's thought signature
    hold: threading.Event | None = None  # awaited before the response headers

    def __post_init__(self):
        assert self.stop in ENDINGS + FAILURES, self.stop

    def pieces(self, wrap):
        for piece in re.findall(r"\s*\S+|\s+", self.text) if isinstance(self.text, str) else self.text:
            yield wrap(piece) if isinstance(piece, str) else piece

    def thoughts(self):
        return [text for text, _ in self.thinking if text]

    def arguments(self):
        return [(name, given if isinstance(given, str) else json.dumps(given)) for name, given in self.calls]

    def fragments(self):
        for name, text in self.arguments():
            yield name, [text[start : start + 9] for start in range(0, len(text), 9)]

    def parsed_calls(self):
        """For vendors that send arguments as an object, and so cannot send a broken call at all."""
        for name, text in self.arguments():
            try:
                yield name, json.loads(text) if text else None
            except ValueError:
                continue


@dataclass
class Call:
    """One request, on any route."""

    vendor: str | None
    path: str  # as sent, with the query
    headers: Message
    data: bytes = field(repr=False)
    signed: set = field(repr=False)  # (field name, signature) for each one sent under the current script
    body: object = None
    model: str | None = None  # if the path names one
    number: int = 0  # tells the ids of one reply's tool calls from another's
    time: float = field(default_factory=time.monotonic)
    closed: threading.Event = field(default_factory=threading.Event)  # the client left before the response ended
    held: threading.Event = field(default_factory=threading.Event)  # the reply has reached a hold
    sent: int = 0  # bytes of the response body


def sql(query, **arguments):
    return Say(calls=[("query_database", {"query": query, **arguments})])


def vector(text, dimensions=DIMENSIONS):
    """The embedding of a text or a list of tokens. Multiples of 1/128 survive float32."""
    return [(byte - 128) / 128 for byte in hashlib.shake_128(str(text).encode()).digest(dimensions)]
