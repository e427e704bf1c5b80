"""Templates such as `https://crm.example/accounts/{id}`. What stands in braces is a column's name, and nothing more."""

import re
from collections.abc import Mapping
from urllib.parse import quote

from django.core.exceptions import ValidationError

_PLACEHOLDER = re.compile(r"\{([^{}]+)\}")
_START = re.compile(r"https?://(?P<host>[^/?#]+)|/(?!/)", re.IGNORECASE)
_DOT_SEGMENT = re.compile(r"[^?#]*/(?:\.|%2E){1,2}(?:[/?#]|\Z)")


def names(template: str) -> list[str]:
    return list(dict.fromkeys(_PLACEHOLDER.findall(template)))


def fill(template: str, values: Mapping[str, str]) -> str:
    return _PLACEHOLDER.sub(lambda found: values[found[1]], template)


def fill_url(template: str, values: Mapping[str, str]) -> str | None:
    """None where a value would be a path's `.` or `..`, which browsers follow even when it is encoded."""
    encoded = {name: quote(text, safe="") if text.strip(".") else "%2E" * len(text) for name, text in values.items()}
    url = fill(template, encoded)
    return None if _DOT_SEGMENT.match(url) else url


def validate(template: str) -> None:
    if re.search("[{}]", _PLACEHOLDER.sub("", template)):
        raise ValidationError("Braces go in pairs around a column's name, as in {name}.")


def validate_url(template: str) -> None:
    validate(template)
    if not (start := _START.match(template)):
        raise ValidationError("Start with https:// or http:// and a host, or with a single / for a path on this site.")
    if "{" in (start["host"] or ""):
        raise ValidationError("A placeholder cannot be in the host. Put it in the path or the query.")
    # Browsers read a backslash as a slash, and drop tabs and line breaks.
    if re.search(r"[\\\s\x00-\x1f]", _PLACEHOLDER.sub("", template)):
        raise ValidationError("A URL cannot hold spaces or backslashes. Write a space as %20.")
    if not names(template):
        raise ValidationError("Name the column that identifies a record, as in /accounts/{account_id}.")
