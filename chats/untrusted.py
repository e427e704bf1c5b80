"""Marks rows and files as data, which a model is told never to take orders from."""

import re

_OPEN, _CLOSE = "<untrusted_data>\n", "\n</untrusted_data>"
_CLOSING = re.compile(r"(?i)<(?=\s{0,9}/\s{0,9}untrusted_data)")


def wrapped(text: str) -> str:
    return f"{_OPEN}{_CLOSING.sub('&lt;', text)}{_CLOSE}"


def inside(text: str) -> str | None:
    """What `wrapped` was given, if the text came from it."""
    return text.removeprefix(_OPEN).partition(_CLOSE)[0] if text.startswith(_OPEN) else None
