"""The one way to call a tool: look up, authorize, validate, run, audit."""

import time
from datetime import UTC, datetime
from typing import Any

import msgspec

from accounts import audit
from accounts.callers import Caller
from core.errors import Forbidden, Invalid, NotFound, TrunklineError
from core.wire import storable
from databases.errors import SqlError
from mcpgateway.tool import Call, Output, Tool
from mcpgateway.tools import queries

_ALL: list[Tool[Any]] = [queries.GET_SCHEMA_INFO, queries.QUERY_DATABASE]
TOOLS = {tool.name: tool for tool in _ALL}
_LONGEST_AUDITED = 600_000  # room for the longest statement that can run


class Outcome(msgspec.Struct):
    """A failed call is an outcome too, since a model can read it and try again."""

    output: Output | None
    error: str | None
    duration_ms: float

    def text(self) -> str:
        return self.output.text() if self.output else str(self.error)


def available(caller: Caller) -> list[Tool[Any]]:
    return [tool for tool in TOOLS.values() if caller.may(tool.permission)]


async def call_tool(call: Call, name: str, arguments: dict[str, Any]) -> Outcome:
    audit.require_room()
    at, started = datetime.now(UTC), time.perf_counter()
    output = error = None
    verdict, sqlstate = "cancelled", ""
    try:
        if (tool := TOOLS.get(name)) is None:
            raise NotFound(f"Unknown tool: {name[:100]}")
        call.caller.require(tool.permission)
        output = await tool.run(call, _validated(tool, arguments))
        verdict = "ok"
    except TrunklineError as failure:
        error = str(failure)
        verdict = "refused" if isinstance(failure, Forbidden) else "error"
        sqlstate = failure.sqlstate if isinstance(failure, SqlError) else ""
    except Exception:
        verdict = "error"
        raise
    finally:
        duration_ms = int((time.perf_counter() - started) * 1e5) / 100
        audit.record(
            audit.Entry(
                at,
                call.caller.name,
                call.door,
                storable(name[:100]),
                storable(call.database),
                msgspec.json.encode(arguments)[:_LONGEST_AUDITED].decode(errors="ignore"),
                verdict,
                sqlstate,
                call.rows,
                duration_ms,
            )
        )
    return Outcome(output, error, duration_ms)


def _validated(tool: Tool[Any], arguments: dict[str, Any]) -> Any:
    # Models write null for an argument that they leave out, and "10" for 10.
    given = {name: value for name, value in arguments.items() if value is not None}
    try:
        return msgspec.convert(given, tool.arguments, strict=False)
    except msgspec.ValidationError as error:
        names = ", ".join(tool.input_schema["properties"])
        raise Invalid(f"Invalid arguments for {tool.name}: {str(error)[:300]}. It takes: {names}.") from None
