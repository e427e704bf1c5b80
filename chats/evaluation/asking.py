"""Puts one question to the agent, in a conversation that its user never sees."""

from contextlib import aclosing
from dataclasses import replace

from django.utils import timezone

from accounts.callers import Caller
from chats import store, turns
from chats.agent import Withheld
from chats.evaluation.cases import Case
from chats.models import Message
from chats.running import Run
from core.errors import Invalid, TrunklineError, Unavailable
from core.tasks import in_orm
from llmproxy.specs import Model


async def ask(caller: Caller, model: Model, case: Case) -> Message:
    """The answer, which may be a failure of the model's own. Any other failure is raised."""
    chat = await in_orm(store.create, caller, database=case.database)
    try:
        turn = await turns.begin(caller, chat.pk, case.question, model.full_name)
    finally:
        # Now, since a kill would leave it listed; and not by `store.delete`, which would stop the turn.
        await in_orm(store.of(caller).filter(pk=chat.pk).update, deleted_at=timezone.now())
    turn.model = replace(model, fallback="")  # another model's answer says nothing about this one
    failure = None
    try:
        await Run(turn).perform(_exhaust(turn))
    except TrunklineError as error:
        failure = error
    await in_orm(store.purge, [chat.pk])
    if failure and not isinstance(failure, Invalid | Withheld):
        raise failure
    if turn.exchange.answer.reason == "stopped":
        raise Unavailable("The answer was stopped.")
    return turn.exchange.answer


async def _exhaust(turn: turns.Turn) -> None:
    async with aclosing(turn.run()) as events:
        async for _ in events:
            pass
