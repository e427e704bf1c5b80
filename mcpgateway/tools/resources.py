"""MCP resources: `pg://system_info`, and those that staff define. Reading one is a tool call like any other."""

import re
from typing import Annotated

import msgspec

from accounts.cache import Cached
from accounts.callers import Caller
from core.errors import Invalid, NotFound
from databases.runner import MAX_ROWS
from databases.selection import DatabaseInfo
from databases.targets import granted
from mcpgateway.models import Resource
from mcpgateway.tool import Call, OnDatabase, Tool, about

SYSTEM_INFO = Resource(
    uri="pg://system_info",
    name="postgresql_system_info",
    description="The current database's version, platform and connection.",
    kind="system",
    mime_type="application/json",
)
_SERVER = b"""
    SELECT current_setting('server_version'), current_setting('server_version_num'), version(), current_database(), user
"""


class Entry(msgspec.Struct, rename="camel"):
    uri: str
    name: str
    description: str
    mime_type: str


class Entries(msgspec.Struct):
    resources: list[Entry]

    def text(self) -> str:
        entries = (
            f"URI: {e.uri}\nName: {e.name}\nDescription: {e.description}\nMIME Type: {e.mime_type}"
            for e in self.resources
        )
        return "\n\n".join(["Available Resources:", *entries])


class Contents(msgspec.Struct, rename="camel"):
    uri: str
    mime_type: str
    content: str

    def text(self) -> str:
        return self.content


@Cached
def _all(_: None) -> list[Resource]:
    return sorted([SYSTEM_INFO, *Resource.objects.select_related("database")], key=lambda resource: resource.uri)


async def _visible(caller: Caller) -> list[Resource]:
    databases = await granted.get(caller)
    return [
        resource for resource in await _all.get(None) if not resource.database or resource.database.name in databases
    ]


async def entries(caller: Caller) -> Entries:
    has_database = bool(await granted.get(caller))
    usable = [resource for resource in await _visible(caller) if has_database or resource.kind == Resource.Kind.TEXT]
    return Entries([Entry(one.uri, one.name, one.description, _media_type(one)) for one in usable])


def _media_type(resource: Resource) -> str:
    return "text/tab-separated-values" if resource.kind == Resource.Kind.SQL else resource.mime_type


class Reading(OnDatabase):
    uri: Annotated[str, about("Such as pg://system_info.")] = ""
    list: Annotated[bool, about("List the resources instead.")] = False


async def read_resource(call: Call, arguments: Reading) -> Entries | Contents:
    if arguments.list:
        return await entries(call.caller)
    if not arguments.uri:
        raise Invalid("Give `uri`, or `list: true` to see what there is.")
    resource = next((one for one in await _visible(call.caller) if one.uri == arguments.uri), None)
    if resource is None:
        raise NotFound(f"Resource not found: {arguments.uri[:200]}")
    database = resource.database.name if resource.database else arguments.database
    content = resource.content
    if resource is SYSTEM_INFO:
        content = await _system_info(call, database)
    elif resource.kind == Resource.Kind.SQL:
        result = await (await call.runner(database)).query(resource.content, MAX_ROWS)
        call.rows = result.row_count
        content = result.tsv() + result.truncated * f"\n[Cut after {result.row_count} rows.]"
    return Contents(resource.uri, _media_type(resource), content)


async def _system_info(call: Call, database: str) -> str:
    runner = await call.runner(database)
    ((version, number, full, name, user),) = await runner.ask(_SERVER)
    # As in "PostgreSQL 18.1 on x86_64-pc-linux-gnu, compiled by gcc (GCC) 14.2.1, 64-bit".
    build = re.search(r" on (\w+)-(\S+), compiled by (.*), (\d+-bit)", str(full))
    architecture, system, compiler, bits = build.groups() if build else ["unknown"] * 4
    connection = DatabaseInfo.of(call.caller, runner.target)
    info = {
        "postgresql_version": str(version).partition(" ")[0],
        "version_number": number,
        "full_version": full,
        "operating_system": re.sub(r"^(pc|unknown|apple|redhat)-|-.*", "", system),
        "architecture": architecture,
        "compiler": compiler,
        "bit_version": bits,
        "database": name,
        "user": user,
        "host": connection.host,
        "port": connection.port,
        "allow_writes": connection.allow_writes,
        "connection_name": connection.name,
    }
    return msgspec.json.encode(info).decode()


READ_RESOURCE = Tool(
    "read_resource",
    "Read the server's version, or your team's reference material.",
    Reading,
    read_resource,
    needs_database=False,
)
