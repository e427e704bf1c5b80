"""What a tool is, and what it is given."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

import msgspec

from accounts.callers import Caller
from databases.runner import Runner, runner_for


class Output(Protocol):
    """Structured data that can also render itself for a model."""

    def text(self) -> str: ...


class Arguments(msgspec.Struct, forbid_unknown_fields=True, kw_only=True):
    """A misspelt argument is an error, since ignoring it would answer another question."""


@dataclass(slots=True)
class Call:
    """One call's circumstances, and what the audit trail learns from it."""

    caller: Caller
    door: str
    database: str = ""
    rows: int | None = None

    async def runner(self, database: str) -> Runner:
        self.database = database or self.database
        runner = await runner_for(self.caller, self.database)
        self.database = runner.target.name
        return runner


@dataclass(frozen=True)
class Tool[A: Arguments]:
    name: str
    description: str
    arguments: type[A]
    run: Callable[[Call, A], Awaitable[Output]]

    @cached_property
    def permission(self) -> str:
        return f"tools.{self.name}.use"

    @cached_property
    def input_schema(self) -> dict[str, Any]:
        """An object root and single types only: some providers reject anything richer."""
        schema = msgspec.json.schema_components([self.arguments])[1][self.arguments.__name__]
        properties = {
            name: {key: value for key, value in field.items() if key != "default" or value not in ("", 0)}
            for name, field in schema["properties"].items()
        }
        return {"type": "object", "properties": properties, "required": schema["required"]}


def about(description: str, **constraints: Any) -> msgspec.Meta:
    return msgspec.Meta(description=description, **constraints)
