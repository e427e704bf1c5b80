"""Runs a turn's tool calls, and keeps what they leave beside the answer: files, and the records it rests on."""

import re

from accounts import tokens
from accounts.callers import Caller
from chats import context
from chats.models import Attachment
from chats.parts import Attached, StepResult
from chats.shapes import SourceLink
from chats.tree import Exchange
from core.tasks import in_orm
from databases.links import Link
from databases.results import Result
from llmproxy.specs import Model
from llmproxy.types import ToolCall
from mcpgateway.registry import call_tool
from mcpgateway.tool import Call
from mcpgateway.tools.chat import Export

_FEW_RECORDS, _MOST_SOURCES = 10, 20


class Steps:
    def __init__(self, caller: Caller, model: Model, exchange: Exchange) -> None:
        self._caller, self._model, self._exchange = caller, model, exchange
        self._linked: list[list[Link]] = []
        self._notes: list[str] = []
        self.files: list[Attachment] = []

    async def run(self, call: ToolCall) -> StepResult:
        if (arguments := call.parsed()) is None:
            return StepResult(call.id, "The arguments are not a valid JSON object. Write the call again.", True)
        linked: list[Link] = []
        self._linked.append(linked)
        caller = await tokens.recheck(self._caller)
        outcome = await call_tool(Call(caller, "chat", self._exchange.database, linked=linked), call.name, arguments)
        if isinstance(outcome.output, Export):
            await self._attach(outcome.output)
        # The model wrote the query, and need not pay to read it again.
        text = outcome.output.table() if isinstance(outcome.output, Result) else outcome.text()
        if len(text) > (room := min(self._model.context // 4, 40_000)):
            text = f"{context.cut(text[:room])}\n[Cut here: you have not seen the rest. Ask for less.]"
        return StepResult(call.id, text, bool(outcome.failure), outcome.output, outcome.duration_ms)

    def attached(self) -> list[Attached]:
        return [Attached(file.id) for file in self.files]

    def take_notes(self) -> list[str]:
        notes, self._notes = self._notes, []
        return notes

    def sources(self, answer: str) -> list[SourceLink]:
        """The records that the answer names, and then those of the last result that had any, if they are few."""
        results, answer = [links for links in self._linked if links], answer.casefold()
        named = [link for links in results for link in links if any(_names(answer, one) for one in link.mentions)]
        few = results[-1] if results and len(results[-1]) <= _FEW_RECORDS else []
        found: dict[str, SourceLink] = {}
        for link in [*named, *few]:
            found.setdefault(link.href, SourceLink(link.href, link.title))
        return list(found.values())[:_MOST_SOURCES]

    async def _attach(self, export: Export) -> None:
        file = Attachment(
            id=export.attachment_id, conversation_id=self._exchange.answer.conversation_id, generated=True
        )
        file.filename, file.media_type, file.size = export.filename, export.media_type, export.size_bytes
        await in_orm(file.save, force_insert=True)
        self.files.append(file)
        self._notes += (f"{export.filename}: {note}" for note in export.notes)


def _names(answer: str, mention: str) -> bool:
    """A short number is more likely a count than a key, and some others are years or parts of amounts."""
    mention = mention.casefold().strip()
    if mention not in answer or len(mention) < 2 or re.fullmatch(r"\d{1,3}|(19|20)\d\d", mention):
        return False
    return bool(re.search(rf"(?<!\w)(?<!\d[.,]){re.escape(mention)}(?!\w|[.,]\d)", answer))
