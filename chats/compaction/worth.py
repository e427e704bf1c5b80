"""What makes an old message worth keeping."""

import re

from chats import untrusted
from chats.compaction.exchanges import Exchange
from llmproxy.types import Part, Text, ToolCall, ToolResult

_CORRECTIONS = (
    *("actually", "correction", "instead", "wrong", "incorrect", "should be", "i mean", "meant", "not quite"),
    *("from now on", "en fait", "plutôt", "eigentlich", "stattdessen", "falsch", "in realtà", "invece", "sbagliat"),
)
_DEFINITIONS = (
    "create table",
    "alter table",
    "create view",
    "create index",
    "primary key",
    "foreign key",
    "constraint",
)
_NOTABLE = ("note:", "warning:", "important:", "recommend", "error", "query plan", "seq scan")
_SCHEMA_TOOLS = ("get_schema_info",)
_LONG = 500
_EXCERPT = 600
_RESULT_START = 200


def corrects(exchange: Exchange) -> bool:
    return any(_mentions(text.lower(), _CORRECTIONS) for text in _said(exchange, "user"))


def tells_schema(exchange: Exchange) -> bool:
    for _, message in exchange:
        for part in message.parts:
            if isinstance(part, ToolCall) and part.name in _SCHEMA_TOOLS:
                return True
            if isinstance(part, Text):
                text = part.text.lower()
                if ("column" in text and "table" in text) or _mentions(text, _DEFINITIONS):
                    return True
            elif isinstance(part, ToolResult) and _mentions(part.text[:_RESULT_START].lower(), _DEFINITIONS):
                return True
    return False


def is_important(exchange: Exchange) -> bool:
    return any("?" in text and len(text) > 50 for text in _said(exchange, "user")) or any(
        len(text) > _LONG or _mentions(text.lower(), _NOTABLE) for text in _said(exchange, "assistant")
    )


def has_result(exchange: Exchange) -> bool:
    return any(isinstance(part, ToolResult) for _, message in exchange for part in message.parts)


def shrunk(part: Part) -> Part:
    """Of a long tool result, only its start."""
    if not isinstance(part, ToolResult) or (len(part.text) <= 2 * _RESULT_START and not part.attached):
        return part
    if len(part.text) <= 2 * _RESULT_START:
        return ToolResult(part.call_id, part.text, part.is_error, cache=part.cache)
    line_end = part.text.rfind("\n", 0, _RESULT_START)  # half a value could pass for a whole one
    start = part.text[:line_end] if line_end > 0 else f"{part.text[:_RESULT_START]}…"
    note = f"[{len(part.text) - len(start):,} more characters of this earlier result are left out.]"
    return ToolResult(part.call_id, f"{start}\n{note}", part.is_error, cache=part.cache)


def excerpted(part: Part) -> Part:
    """Of a long text, the sentences that make it an anchor, or else its start."""
    if not isinstance(part, Text) or len(part.text) <= _EXCERPT + 50:
        return shrunk(part)
    if (data := untrusted.inside(part.text)) is not None:
        return Text(f"{untrusted.wrapped(data[:_EXCERPT])}\n[The rest is left out.]", cache=part.cache)
    marks = (*_CORRECTIONS, *_DEFINITIONS, "column")
    telling = [one for one in re.split(r"(?<=[.!?])\s+|\n\n", part.text) if _mentions(one.lower(), marks)]
    return Text(f"{(' … '.join(telling) or part.text)[:_EXCERPT]} [The rest is left out.]", cache=part.cache)


def _said(exchange: Exchange, role: str) -> list[str]:
    parts = (part for _, message in exchange if message.role == role for part in message.parts)
    return [part.text for part in parts if type(part) is Text and untrusted.inside(part.text) is None]


def _mentions(text: str, marks: tuple[str, ...]) -> bool:
    return any(map(text.__contains__, marks))
