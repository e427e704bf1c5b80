"""Makes any history one that a provider accepts."""

import re
from collections import defaultdict, deque
from collections.abc import Container, Iterable, Iterator
from itertools import takewhile

from msgspec.structs import replace

from core.errors import Invalid
from llmproxy.types import Cacheable, Message, Part, Reasoning, Request, Text, ToolCall, ToolResult

INTERRUPTED = "The call was interrupted."
OPENING = "…"  # stands for the user where a history lacks a turn of theirs
_plain = re.compile(r"[a-zA-Z0-9_-]{1,64}").fullmatch
_LONGEST_ID = 40  # OpenAI's limit


def prepare(request: Request, *, free_turns: bool) -> tuple[list[Text], list[Message]]:
    """Without `free_turns` there are only a user and an assistant, who take turns, and the user begins."""
    system, messages = request.system, request.messages
    if not free_turns and any([message.speaker or message.role == "system" for message in messages]):
        leading = [*takewhile(lambda message: message.role == "system", messages)]
        said = [part for message in leading for part in message.parts]
        if not all(isinstance(part, Text) for part in said):
            raise Invalid("A system prompt can hold only text.")
        system = [*system, *(part for part in said if isinstance(part, Text))]
        messages = [*map(_in_turn, messages[len(leading) :])]
    system = [text for text in system if text.text and not text.text.isspace()]
    messages = tidy(messages, {tool.name for tool in request.tools})
    if not messages and not system:
        raise Invalid("The messages hold nothing but blank text.")
    if not messages or (not free_turns and messages[0].role != "user"):
        messages.insert(0, Message("user", [Text(OPENING)]))
    if messages[-1].role == "assistant" and request.messages[-1].role != "assistant":  # no prefill was meant
        messages.append(Message("user", [Text(OPENING)]))
    if request.cache and isinstance(last := messages[-1].parts[-1], Cacheable):
        messages[-1].parts[-1] = replace(last, cache=last.cache or request.cache)
    return system, messages


def tidy(messages: list[Message], tools: Container[str] = ()) -> list[Message]:
    """No blank text, no two turns running by one speaker, and every tool call answered first thing after it."""
    merged, only_text = _merged(messages)
    if only_text:
        return merged
    spoken = (message for message in merged if not all(isinstance(part, Reasoning) for part in message.parts))
    return _merged(_paired(spoken, tools))[0]


def as_text(part: Part) -> Part:
    """A tool call or result, for where it may not stand as one."""
    if isinstance(part, ToolCall):
        return Text(f"[Called the tool {part.name} with {part.json()}]", cache=part.cache)
    return Text(f"[A tool returned]\n{part.plain()}", cache=part.cache) if isinstance(part, ToolResult) else part


def _in_turn(message: Message) -> Message:
    """A later system message stays in place: moved to the top, it would undo the cache and reasoning's signatures."""
    parts, speaker = list(message.parts), message.speaker or ("System" if message.role == "system" else "")
    at = next((at for at, part in enumerate(parts) if isinstance(part, Text) and part.text.strip()), None)
    if speaker and at is not None:
        parts.insert(at, Text(f"{speaker}:"))
    return Message("assistant" if message.role == "assistant" else "user", parts)


def _merged(messages: Iterable[Message]) -> tuple[list[Message], bool]:
    merged: list[Message] = []
    only_text, last = True, None
    for message in messages:
        parts: list[Part] = []
        for part in message.parts:
            if type(part) is not Text:
                only_text = False
            elif not part.text or part.text.isspace():
                continue
            parts.append(part)
        if last and last.role == message.role and last.speaker == message.speaker:
            last.parts += parts
        elif parts:
            merged.append(last := Message(message.role, parts, message.speaker))
    return merged, only_text


def _paired(messages: Iterable[Message], tools: Container[str]) -> Iterator[Message]:
    ids: set[str] = set()
    turn, after = Message("assistant", []), list[Message]()
    for message in messages:
        if message.role == "assistant":
            yield from _exchange(turn, after, tools, ids)
            turn, after = message, []
        else:
            after.append(message)
    yield from _exchange(turn, after, tools, ids)


def _exchange(turn: Message, after: list[Message], tools: Container[str], ids: set[str]) -> Iterator[Message]:
    """The assistant's turn, the results of its calls, and then whatever else was said before its next turn."""
    waiting: defaultdict[str, deque[int]] = defaultdict(deque)
    results: list[Part] = []
    new_ids = []
    for at, part in enumerate(turn.parts):
        if isinstance(part, ToolCall):
            waiting[part.id].append(len(results))
            turn.parts[at] = call = _spelled(part, tools, ids)
            new_ids.append(call.id)
            results.append(ToolResult(call.id, INTERRUPTED, True))
        else:
            turn.parts[at] = as_text(part)
    for message in after:
        others = []
        for part in message.parts:
            if isinstance(part, ToolResult) and waiting[part.call_id]:
                at = waiting[part.call_id].popleft()
                results[at] = replace(part, call_id=new_ids[at], text=part.text if part.text.strip() else "(no output)")
            elif not isinstance(part, Reasoning):
                others.append(as_text(part))
        message.parts = others
    yield from (turn, Message("user", results), *after)


def _spelled(call: ToolCall, tools: Container[str], ids: set[str]) -> ToolCall:
    """An id from another provider may be spelled wrongly for this one or used twice, and a name may be made up."""
    if call.id in ids or len(call.id) > _LONGEST_ID or not _plain(call.id):
        call = replace(call, id=ToolCall.new_id(f"{len(ids)} {call.id}"))
    if call.name not in tools and not _plain(call.name):
        call = replace(call, name=re.sub(r"[^a-zA-Z0-9_-]", "_", call.name[-64:]) or "_")
    ids.add(call.id)
    return call
