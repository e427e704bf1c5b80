"""Conversations and their message trees."""

from typing import NamedTuple
from uuid import UUID

from django.db import IntegrityError, transaction
from django.db.models import QuerySet
from msgspec import UNSET, UnsetType

from accounts.callers import Caller
from chats.models import Conversation, Message
from core.errors import NotFound, Unauthenticated
from core.wire import storable
from databases.targets import granted, pick
from llmproxy.types import Text

PERMISSION = "chat.create"


def create(caller: Caller, title: str = "", database: str = "") -> Conversation:
    caller.require(PERMISSION)
    database = database and pick(granted(caller), database).name
    try:
        return Conversation.objects.create(user_id=caller.id, title=storable(title), database=database)
    except IntegrityError:  # deleted within the moment that a cached identity lasts
        raise Unauthenticated("This account no longer exists.") from None


def load(caller: Caller, chat_id: UUID, *, lock: bool = False) -> Conversation:
    """Someone else's conversation is as absent as one that never was."""
    conversations = Conversation.objects.select_for_update() if lock else Conversation.objects
    try:
        return conversations.get(pk=chat_id, user_id=caller.id)
    except Conversation.DoesNotExist:
        raise NotFound("Conversation not found.") from None


def current_branch(conversation: Conversation) -> QuerySet[Message]:
    return conversation.messages.filter(current=True).order_by("depth")


class Exchange(NamedTuple):
    database: str
    earlier: list[Message]
    question: Message
    answer: Message


@transaction.atomic
def open_exchange(
    caller: Caller, chat_id: UUID, text: str, model: str, database: str, parent_id: UUID | UnsetType | None
) -> Exchange:
    """Store a question, and a place for its answer, under `parent_id` or else at the end of the current branch."""
    caller.require(PERMISSION)
    conversation = load(caller, chat_id, lock=True)
    available = granted(caller)
    if (wanted := database or conversation.database) or available:
        conversation.database = pick(available, wanted).name
    conversation.save(update_fields=["database", "updated_at"])
    if parent_id is not UNSET:
        _end_branch_at(conversation, parent_id)
    earlier = list(current_branch(conversation))
    parent, depth = earlier[-1] if earlier else None, len(earlier)
    question = Message(conversation=conversation, parent=parent, depth=depth, role="user", parts=[Text(text)])
    answer = Message(conversation=conversation, parent=question, depth=depth + 1, role="assistant", model=model)
    Message.objects.bulk_create([question, answer])
    return Exchange(conversation.database, earlier, question, answer)


def save_answer(answer: Message) -> None:
    fields = ("parts", "model", "reason", "error", "input_tokens", "output_tokens", "latency_ms")
    if not Message.objects.filter(pk=answer.pk).update(**{field: getattr(answer, field) for field in fields}):
        raise NotFound("The conversation was deleted before its answer was complete.")


def _end_branch_at(conversation: Conversation, message_id: UUID | None) -> None:
    parents = dict(conversation.messages.values_list("id", "parent_id"))
    if message_id is not None and message_id not in parents:
        raise NotFound("parentId is not a message of this conversation.")
    path = []
    while message_id is not None:
        path.append(message_id)
        message_id = parents[message_id]
    conversation.messages.filter(current=True).exclude(pk__in=path).update(current=False)
    conversation.messages.filter(current=False, pk__in=path).update(current=True)
