import asyncio
import re
import sys
from argparse import ArgumentParser
from contextlib import aclosing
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
from llmproxy.types import Delta, Text, ToolCall
from mcpgateway.tools.chat import Choices

_ROWS_SHOWN = 12


class Command(BaseCommand):
    help = "Ask a database a question, and see the SQL behind the answer."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("question")
        parser.add_argument("--database", default="", help="default: the first by name")
        parser.add_argument("--model", default="", help="default: the default provider's")
        parser.add_argument("--user", help="ask with this user's rights (default: the first admin's)")

    def handle(self, *, question: str, database: str, model: str, user: str | None, **_: Any) -> None:
        caller = caller_for((users.named(user) if user else users.first_admin()).pk)
        database = pick(granted(caller), database).name
        chosen = catalog.load().for_chat(caller, model)
        if model and model not in (chosen.id, chosen.full_name, f"{chosen.provider.name}/{chosen.vendor_id}"):
            self.stderr.write(f"There is no model {model!r}, so {chosen.id} will answer.")
        chosen.provider.warm_up(wait=True)
        if chosen.provider.waiting_for():
            sys.exit(1)  # it has said why
        asyncio.run(self._answer(caller, store.create(caller, database=database).pk, question, model))

    async def _answer(self, caller: Caller, chat_id: UUID, question: str, model: str) -> None:
        self._mid_line = False
        try:
            turn = await turns.begin(caller, chat_id, question, model)
            await Run(turn).perform(self._show_all(turn))
        finally:
            await tasks.settle()
            await catalog.close()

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
                self._block("(That was cut off. Trying again.)")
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
        # A row or an answer must not be able to drive the terminal.
        self.stdout.write(re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "\ufffd", text), ending="")
        self.stdout.flush()
        self._mid_line = self._mid_line or bool(text)
