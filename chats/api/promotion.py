"""/api/v1/chats/:id/messages/:id/verify"""

from uuid import UUID

from accounts.callers import Caller
from accounts.consumers import Consumer
from chats import store
from chats.models import Message
from chats.parts import StepResult, parts_of, text_of
from core.errors import Invalid, NotFound
from core.tasks import in_orm
from databases import curation, curation_api
from databases.models import VerifiedQuery


class PromoteConsumer(Consumer):
    """Make a verified query of an answer's question and its last successful query."""

    rates, reply_shape = ("api",), curation_api.VerifiedQuery

    async def handle(self, caller: Caller, body: bytes) -> None:
        database, row = await in_orm(_draft, caller, **self.scope["url_route"]["kwargs"])
        await curation.save(caller, database, row)
        await self.reply(await curation_api.presented(row))


def _draft(caller: Caller, chat_id: UUID, message_id: UUID) -> tuple[str, VerifiedQuery]:
    answer = store.load(caller, chat_id).messages.filter(pk=message_id, role="assistant").first()
    if answer is None or answer.parent is None:
        raise NotFound("Answer not found.")
    for part in reversed(parts_of(answer)):
        match part:
            case StepResult(data={"database": str(database), "query": str(sql), **rest}) if {"rows", "count"} & {*rest}:
                return database, VerifiedQuery(question=_question(answer.parent), sql=sql.strip())
    raise Invalid("This answer ran no query that could be verified.")


def _question(asked: Message) -> str:
    """A choice among matches means nothing without the question that led to it."""
    text, before = text_of(parts_of(asked)).strip(), asked.parent
    if before and before.reason == "selection_required" and before.parent:
        return f"{_question(before.parent)} {text}"
    return text
