"""A history in pieces that stay or go whole: a single message, or tool calls with their results."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from llmproxy import history
from llmproxy.types import Message, Part, ToolCall, ToolResult

_LONGEST_RUN = 200  # of parallel calls, a message each


class Entry(NamedTuple):
    origin: int | None  # its place in the input; None for a message that compaction wrote
    message: Message

    def edited(self, edit: Callable[[Part], Part]) -> "Entry":
        """Itself, if no part changes."""
        message = self.message
        parts = [*map(edit, message.parts)]
        return self if parts == message.parts else Entry(self.origin, Message(message.role, parts, message.speaker))


type Exchange = list[Entry]


def split(entries: list[Entry]) -> Iterator[Exchange]:
    """An interrupted call gets an error result, and a result of no call becomes text. Calls at the very end wait."""
    at = 0
    while at < len(entries):
        if entries[at].message.role == "assistant" and _has(entries[at], ToolCall):
            asked, end = _extent(entries, at)
            yield _answered(entries[at:asked], entries[asked:end], waiting=asked == len(entries))
            at = end
        else:
            yield [entries[at].edited(_unpaired) if _has(entries[at], (ToolCall, ToolResult)) else entries[at]]
            at += 1


def _extent(entries: list[Entry], at: int) -> tuple[int, int]:
    """Where the assistant's messages end, and where their results do."""
    asked = at + 1
    while asked < min(len(entries), at + _LONGEST_RUN) and entries[asked].message.role == "assistant":
        asked += 1
    end = asked
    for later in range(asked, min(len(entries), asked + _LONGEST_RUN)):
        if entries[later].message.role == "assistant":
            break
        end = later + 1 if _has(entries[later], ToolResult) else end
    answers = {part.call_id for _, one in entries[asked:end] for part in one.parts if isinstance(part, ToolResult)}
    answered = any([isinstance(part, ToolCall) and part.id in answers for part in entries[at].message.parts])
    return (asked, end) if answered else (at + 1, at + 1)


def _has(entry: Entry, kind: type[Part] | tuple[type[Part], ...]) -> bool:
    return any([isinstance(part, kind) for part in entry.message.parts])


def _unpaired(part: Part) -> Part:
    """Plain-text histories have results with no id, which no call could be matched with."""
    return part if isinstance(part, ToolResult) and not part.call_id else history.as_text(part)


def _answered(asking: list[Entry], answering: list[Entry], *, waiting: bool) -> Exchange:
    open_calls = dict.fromkeys(part.id for _, message in asking for part in message.parts if isinstance(part, ToolCall))

    def matched(part: Part) -> Part:
        if isinstance(part, ToolResult) and part.call_id in open_calls:
            del open_calls[part.call_id]
            return part
        return _unpaired(part)

    answering = [entry.edited(matched) for entry in answering]
    missing = [Entry(None, Message("user", [ToolResult(one, history.INTERRUPTED, True)])) for one in open_calls]
    return [*asking, *([] if waiting else missing), *answering]
