import asyncio
import re
import sys
from argparse import ArgumentParser
from collections.abc import Iterator
from contextlib import aclosing, contextmanager
from typing import Any
from uuid import UUID

from django.core.management import BaseCommand

from accounts import users
from accounts.callers import Caller, caller_for
from chats import store, turns
from chats.agent import AgentEvent, Ended, Warned, Withdrawn
from chats.parts import StepResult
from chats.running import Run
from core import tasks
from databases.targets import granted, pick
from llmproxy import catalog
from llmproxy.specs import Model
from llmproxy.types import Delta, Text, ToolCall
from mcpgateway.tools.chat import Choices

_ROWS_SHOWN = 12


def add_options(parser: ArgumentParser) -> None:
    parser.add_argument("--database", default="", help="default: the first by name")
    parser.add_argument("--model", default="", help="default: the default provider's")
    parser.add_argument("--user", help="ask with this user's rights (default: the first admin's)")


def caller_named(user: str | None) -> Caller:
    return caller_for((users.named(user) if user else users.first_admin()).pk)


def is_named(model: Model, name: str) -> bool:
    """Whether it is the model that was asked for, and not the default in place of an unknown one."""
    return name in ("", model.id, model.full_name, f"{model.provider.name}/{model.vendor_id}")


def warm_up(model: Model) -> None:
    model.provider.warm_up(wait=True)
    if model.provider.waiting_for():
        sys.exit(1)  # it has said why


@contextmanager
def event_loop() -> Iterator[asyncio.Runner]:
    """However its work ends, answers are saved and the model's process is stopped."""
    with asyncio.Runner() as loop:
        try:
            yield loop
        finally:
            loop.run(tasks.settle())
            loop.run(catalog.close())


def printable(text: str) -> str:
    """A row or an answer must not be able to drive the terminal."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "\ufffd", text)


class Command(BaseCommand):
    help = "Ask a database a question, and see the SQL behind the answer."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("question")
        add_options(parser)

    def handle(self, *, question: str, database: str, model: str, user: str | None, **_: Any) -> None:
        caller = caller_named(user)
        database = pick(granted(caller), database).name
        chosen = catalog.load().for_chat(caller, model)
        if not is_named(chosen, model):
            self.stderr.write(f"There is no model {model!r}, so {chosen.id} will answer.")
        warm_up(chosen)
        with event_loop() as loop:
            loop.run(self._answer(caller, store.create(caller, database=database).pk, question, model))

    async def _answer(self, caller: Caller, chat_id: UUID, question: str, model: str) -> None:
        self._mid_line = False
        turn = await turns.begin(caller, chat_id, question, model)
        await Run(turn).perform(self._show_all(turn))

    async def _show_all(self, turn: turns.Turn) -> None:
        async with aclosing(turn.run()) as events:
            async for event in events:
                self._show(event)

    def _show(self, event: AgentEvent) -> None:
        match event:
            case Delta(part=Text(text)):
                self._write(text if self._mid_line else text.lstrip())
            case ToolCall():
                query = (event.parsed() or {}).get("query")
                self._block(f"SQL: {query}" if query else f"{event.name} {event.arguments}")
            case StepResult(data=Choices(items=items)):
                self._block("\n".join(["Which do you mean?", *(f"- {item.name} ({item.id})" for item in items)]))
            case StepResult():
                lines = event.text.split("\n")
                self._block("\n".join(lines[:_ROWS_SHOWN] + ["…"] * (len(lines) > _ROWS_SHOWN)) + "\n")
            case Withdrawn():
                self._block("(Disregard that.)")
            case Warned(warnings):
                self._block("\n".join(f"({warning})" for warning in warnings))
            case Ended("max_tokens"):
                self._block("(The answer was cut at the model's output limit.)")
            case Ended() if self._mid_line:
                self._write("\n")

    def _block(self, text: str) -> None:
        self._write(f"\n\n{text}\n" if self._mid_line else f"{text}\n")
        self._mid_line = False

    def _write(self, text: str) -> None:
        self.stdout.write(printable(text), ending="")
        self.stdout.flush()
        self._mid_line = self._mid_line or bool(text)
