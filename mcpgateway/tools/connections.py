"""Tools that list and choose databases."""

import asyncio
from contextlib import suppress
from typing import Annotated, Any

import msgspec

from core.errors import TrunklineError
from databases import selection
from databases.runner import runner_for
from databases.targets import granted
from mcpgateway.tool import Arguments, Call, Tool, about

_PROBE_SECONDS = 2


class Json(dict[str, Any]):
    def text(self) -> str:
        return msgspec.json.encode(self).decode()


class Nothing(Arguments):
    pass


async def list_database_connections(call: Call, arguments: Nothing) -> Json:
    async def probed(info: selection.DatabaseInfo) -> dict[str, Any]:
        status = "unavailable"
        with suppress(TrunklineError, TimeoutError):
            async with asyncio.timeout(_PROBE_SECONDS):
                await (await runner_for(call.caller, info.name)).ask(b"SELECT")
            status = "connected"
        return msgspec.structs.asdict(info) | {"status": status}

    listing = selection.listing(call.caller, await granted.get(call.caller))
    return Json(databases=await asyncio.gather(*map(probed, listing.databases)), current=listing.current)


class Name(Arguments):
    name: Annotated[str, about("Connection name.", min_length=1, max_length=200)]


async def select_database_connection(call: Call, arguments: Name) -> Json:
    runner = await call.runner(arguments.name)
    await runner.ask(b"SELECT")  # a database that is down is not switched to
    selected = await selection.select(call.caller, arguments.name)
    info = selection.DatabaseInfo.of(call.caller, runner.target)
    return Json(msgspec.structs.asdict(selected) | msgspec.structs.asdict(info))


LIST_DATABASE_CONNECTIONS = Tool(
    "list_database_connections",
    "List your databases, and which is current.",
    Nothing,
    list_database_connections,
    for_chat=False,
    needs_database=False,
)
SELECT_DATABASE_CONNECTION = Tool(
    "select_database_connection",
    "Make a database the current one.",
    Name,
    select_database_connection,
    for_chat=False,
)
