"""Tools that make sense only inside a chat."""

import asyncio
import re
import tempfile
import uuid
from typing import Annotated, Literal

import msgspec
from django.conf import settings

from core import files
from core.tasks import in_storage
from databases import exports
from mcpgateway.tool import Arguments, Call, OnDatabase, Tool, about
from mcpgateway.tools.queries import QUERY_DATABASE

_MEDIA_TYPES = {"csv": "text/csv", "xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"}
_exporting = asyncio.Semaphore(3)  # each can take a core, and a gigabyte of disk


class Choice(msgspec.Struct):
    id: Annotated[str, about("The record's key, as text.", max_length=200)]
    name: Annotated[str, about("Its name, as stored.", min_length=1, max_length=300)]
    description: Annotated[str, about("What tells it from the others.", max_length=500)] = ""


class Choosing(Arguments):
    search_term: Annotated[str, about("The name as the user wrote it.", min_length=1, max_length=300)]
    items: Annotated[list[Choice], about("The records that a query found.", min_length=2, max_length=25)]


class Choices(msgspec.Struct, rename="camel"):
    items: list[Choice]
    search_term: str

    def text(self) -> str:
        return "The user has been shown these choices. Their next message says which they mean."


async def ask_user_to_choose(call: Call, arguments: Choosing) -> Choices:
    return Choices(arguments.items, arguments.search_term)


class Declining(Arguments):
    message: Annotated[str, about("Says so in the user's language, and what is missing.", max_length=1_000)] = ""


class Declined(msgspec.Struct):
    message: str = "This database doesn't hold that."

    def text(self) -> str:
        return self.message


async def decline(call: Call, arguments: Declining) -> Declined:
    return Declined(message) if (message := arguments.message.strip()) else Declined()


class Exporting(OnDatabase):
    query: Annotated[str, about("One SELECT, without a LIMIT unless the user wants one.")]
    format: Literal["csv", "xlsx"] = "csv"
    filename: Annotated[str, about("A short name for the file.", max_length=200)] = ""


class Export(msgspec.Struct, rename="camel"):
    attachment_id: uuid.UUID
    filename: str
    media_type: str
    size_bytes: int
    query: str
    columns: list[str]
    row_count: int
    truncated: bool
    notes: list[str]

    def text(self) -> str:
        made = f"{self.filename} is attached to your answer: {self.row_count} rows of {', '.join(self.columns)}."
        return " ".join([made, "You have not seen them.", *self.notes])


async def export_query(call: Call, arguments: Exporting) -> Export:
    call.caller.require(QUERY_DATABASE.permission)  # or this would be a way round it
    runner, attachment_id = await call.runner(arguments.database), uuid.uuid4()
    with tempfile.TemporaryFile(dir=settings.DATA_DIR) as file:
        async with _exporting:
            written = await exports.write(runner, arguments.query, arguments.format, file)
        call.rows, size = written.rows, file.seek(0, 2)
        await in_storage(files.save, files.attachment_key(attachment_id), file)
    stem = re.sub(r"[^\w -]+", "_", re.sub(r"(?i)\.(csv|xlsx?)$", "", arguments.filename)).strip("_ -")[:80] or "result"
    about_file = f"{stem}.{arguments.format}", _MEDIA_TYPES[arguments.format], size
    return Export(
        attachment_id, *about_file, arguments.query, written.columns, written.rows, written.truncated, written.notes
    )


ASK_USER_TO_CHOOSE = Tool(
    "ask_user_to_choose",
    "When a name in the question matches several records, let the user choose instead of guessing. It ends your turn.",
    Choosing,
    ask_user_to_choose,
    chat_only=True,
)
DECLINE = Tool(
    "decline",
    "When neither the database nor a document holds what the question needs, say so with this. It ends your turn.",
    Declining,
    decline,
    chat_only=True,
)
EXPORT_QUERY = Tool(
    "export_query",
    "Give the user a query's whole result as a file. Use it when they want a download, or very many rows.",
    Exporting,
    export_query,
    chat_only=True,
)
