"""A small model writes worse SQL with a second tool in sight, so documents are searched for it."""

import msgspec

from accounts.callers import Caller
from chats import untrusted
from core.tasks import in_orm
from documents import access, search
from llmproxy import gateway, replies
from llmproxy.specs import Model
from llmproxy.types import Message, Request, Text, ToolCall
from mcpgateway.tools.knowledge import SEARCH_KNOWLEDGEBASE

_WORTH_ASKING = 0.45
_JOB = "You judge whether a passage states the answer to a question. Reply with Yes or No."


async def for_question(caller: Caller, model: Model, question: str) -> list[ToolCall]:
    """A passage that is only on the same subject would muddle an answer from rows, so the model judges it first."""
    if not caller.may(SEARCH_KNOWLEDGEBASE.permission):
        return []
    found = await search.search(caller, await in_orm(access.named, caller, []), question, 1)
    if not (best := next(iter(found.passages), None)) or (best.score < _WORTH_ASKING and not found.notice):
        return []
    asked = Text(f"{untrusted.wrapped(best.text)}\n\nQuestion: {question}\n\nDoes the passage state the answer?")
    request = Request("", [Text(_JOB)], [Message("user", [asked])], max_tokens=2)
    if "no" in (await replies.collect(gateway.stream(caller, "aside", model, request))).text().lower():
        return []
    arguments = msgspec.json.encode({"query": question, "top_n": 1}).decode()
    return [ToolCall(ToolCall.new_id(), SEARCH_KNOWLEDGEBASE.name, arguments)]
