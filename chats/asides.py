"""A title and follow-up questions, asked of the model once its answer is whole and saved."""

import asyncio
import re
from contextlib import suppress

import msgspec

from chats import search
from chats.models import Conversation, Message
from chats.parts import text_of
from chats.turns import Turn
from core.errors import TrunklineError
from core.tasks import in_orm
from core.wire import storable
from llmproxy import gateway, replies, types
from llmproxy.types import Request, Text

_TITLE = "Write a title of at most six words for this chat, in the user's language. Reply with the title alone."
_SUGGEST = (
    "Suggest three short follow-up questions that this user might ask next about the same data, in their language. "
    "Reply with one question on each line, and nothing else."
)
_SECONDS, _SECONDS_ON_THE_CPU = 8, 30
_LONGEST_TITLE, _LONGEST_SUGGESTION = 80, 200
_DRESSING = re.compile(r"""^\s*(?:[-*•#]+|\d+[.)]|(?i:title):)?[\s*"'“]*|[\s*"”]*$""")


async def title(turn: Turn) -> str:
    """Empty if the conversation had one, or has been given one meanwhile."""
    if not turn.exchange.title:
        return ""
    written = next(iter(await _ask(turn, _TITLE)), "").rstrip(".")
    usable = 0 < len(written) <= _LONGEST_TITLE
    written = written if usable else turn.exchange.title
    unnamed = Conversation.objects.filter(pk=turn.exchange.answer.conversation_id, named=False, purged=False)
    return written if await in_orm(unnamed.update, title=written, named=usable, words=search.also(written)) else ""


async def suggestions(turn: Turn) -> list[str]:
    lines = [line for line in await _ask(turn, _SUGGEST) if len(line) <= _LONGEST_SUGGESTION and not line.endswith(":")]
    if found := list(dict.fromkeys(lines))[:3]:
        with suppress(TrunklineError):
            await in_orm(Message.objects.filter(pk=turn.exchange.answer.pk).update, suggestions=found)
    return found


async def _ask(turn: Turn, job: str) -> list[str]:
    """The lines of the reply; none if it fails. It has no tool blocks, which some providers refuse without tools."""
    small = turn.model.lean_tools
    answer = text_of(turn.exchange.answer.parts)[: 400 if small else 2_000]
    said = types.Message("user", [Text(f"Question: {turn.question}\n\nAnswer: {answer}")])
    # Some models think first, unasked, and that counts.
    request = Request("", [Text(job)], [said], max_tokens=60 if small else 1_000, may_shorten=True)
    try:
        async with asyncio.timeout(_SECONDS_ON_THE_CPU if turn.model.provider.self_hosted else _SECONDS):
            reply = await replies.collect(gateway.stream(turn.caller, "aside", turn.model, request))
    except (TrunklineError, TimeoutError):
        return []
    text = storable(reply.text()).strip().removeprefix("```json").strip("`")
    try:
        lines = msgspec.json.decode(text, type=list[str])
    except msgspec.DecodeError:
        lines = text.splitlines()[: -1 if reply.finish.reason == "max_tokens" else None]
    return [*filter(None, (_DRESSING.sub("", storable(line[:300])) for line in lines))]
