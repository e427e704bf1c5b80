"""What a SQL editor needs: rows, a file of them, and the whole schema. None of it can write, whoever asks."""

from typing import Annotated, Any, ClassVar, Literal

import msgspec

from accounts.callers import Caller
from accounts.consumers import Consumer
from core import files
from core.errors import Invalid
from core.shapes import Shape
from core.tasks import in_storage
from core.wire import parse
from databases import catalog, starters
from databases.errors import SqlError
from databases.results import Result
from databases.runner import runner_for
from databases.tables import Table
from mcpgateway.registry import call_tool
from mcpgateway.tool import Call, Tool
from mcpgateway.tools import chat, queries


class EditorQuery(Shape):
    query: str
    database: str = ""
    limit: int = 0


class EditorResult(Shape):
    result: Result
    duration_ms: float


class ExportRequest(Shape):
    query: str
    database: str = ""
    format: Literal["csv", "xlsx"] = "csv"


class ExportLink(Shape):
    url: str
    filename: str
    row_count: int
    notes: list[str]


class WholeSchema(Shape):
    tables: list[Table]


class Starters(Shape):
    questions: list[Annotated[str, msgspec.Meta(max_length=2_000)]]


async def _call(caller: Caller, tool: Tool[Any], asked: msgspec.Struct) -> tuple[Any, float]:
    outcome = await call_tool(Call(caller, "editor"), tool.name, msgspec.structs.asdict(asked))
    if outcome.failure:
        raise Invalid(str(outcome.failure)) if isinstance(outcome.failure, SqlError) else outcome.failure
    return outcome.output, outcome.duration_ms


class QueryConsumer(Consumer):
    """Run `query_database` so that it only reads, with its failure as the reply's status."""

    rates, request_shape, reply_shape = ("api",), EditorQuery, EditorResult

    async def handle(self, caller: Caller, body: bytes) -> None:
        await self.reply(EditorResult(*await _call(caller, queries.QUERY_DATABASE, parse(body, EditorQuery))))


class ExportConsumer(Consumer):
    """Write a query's whole result to a file, and give a link to it that lasts 15 minutes."""

    rates, request_shape, reply_shape = ("api",), ExportRequest, ExportLink

    async def handle(self, caller: Caller, body: bytes) -> None:
        made, _ = await _call(caller, chat.EXPORT_QUERY, parse(body, ExportRequest))
        key = files.attachment_key(made.attachment_id)  # which no attachment owns, so `cleanup` removes it
        url = await in_storage(files.url, key, made.filename, made.media_type, self.django_request())
        await self.reply(ExportLink(url, made.filename, made.row_count, made.notes))


class SchemaConsumer(Consumer):
    """Every table and view that the caller can read in a database, with its columns, comments and keys."""

    method, rates = "GET", ("api",)
    reply_shape: ClassVar[Any] = WholeSchema

    async def handle(self, caller: Caller, body: bytes) -> None:
        await self.reply(WholeSchema(await self.tables(caller)))

    async def tables(self, caller: Caller) -> list[Table]:
        caller.require(queries.GET_SCHEMA_INFO.permission)
        runner = await runner_for(caller, self.scope["url_route"]["kwargs"]["database"])
        return [table for table in await catalog.tables(runner) if not table.partition_of]


class StartersConsumer(SchemaConsumer):
    """A few questions that the database can answer, made from its schema without a model."""

    reply_shape = Starters

    async def handle(self, caller: Caller, body: bytes) -> None:
        await self.reply(Starters(starters.of(await self.tables(caller))))
