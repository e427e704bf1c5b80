"""Example conversations about the demo. The rows are real, and the answers are filled in from them."""

import json
from collections.abc import Iterable
from typing import Any

import psycopg
from django.db import transaction

from accounts.models import User
from chats import search, store, tree
from chats.models import Conversation
from chats.parts import StepResult
from databases.results import Column, Result
from llmproxy.types import Text, ToolCall

_EXAMPLES = [
    (
        "Revenue by store",
        "Which store has earned the most?",
        "SELECT store_name, sum(gross_usd) AS gross_usd\nFROM statement_lines JOIN stores USING (store_id)\n"
        "GROUP BY store_name ORDER BY gross_usd DESC",
        "{0} has earned the most: ${1}.",
    ),
    (
        "Revenue by month",
        "How has revenue moved over the last twelve months?",
        "SELECT month, sum(gross_usd) AS gross_usd\nFROM statement_lines\nGROUP BY month ORDER BY month DESC LIMIT 12",
        "The latest month, which began on {0}, brought in ${1}. The rows show the eleven before it.",
    ),
]
_NOTE = "This is an example: its query is real, and no model wrote it."


def add(demo: psycopg.Connection, database: str, users: Iterable[User]) -> None:
    """Once for each user, so that examples which they delete stay deleted."""
    if not (wanting := [user for user in users if not user.conversations.filter(example=True).exists()]):
        return
    for title, question, query, wording in _EXAMPLES:
        result = _result(demo, database, query)
        answer = f"{wording.format(*result.rows[0])}\n\n*{_NOTE}*"
        call = ToolCall(ToolCall.new_id(), "query_database", json.dumps({"query": query}))
        parts = [call, StepResult(call.id, result.table(), False, result), Text(answer)]
        for user in wanting:
            _save(user, database, f"Example: {title}", question, parts, answer)


def _result(demo: psycopg.Connection, database: str, query: str) -> Result:
    found = demo.execute(query.encode())
    columns = [Column(column.name, column.type_display) for column in found.description or ()]
    raw = found.pgresult
    assert raw
    rows = [tuple((raw.get_value(row, at) or b"").decode() for at in range(raw.nfields)) for row in range(raw.ntuples)]
    return Result(database, query, columns, [*rows], len(rows), False, 0)


@transaction.atomic
def _save(user: User, database: str, title: str, question: str, parts: list[Any], answer: str) -> None:
    about = {
        "preview": store.heading(question, tree.PREVIEW_BYTES),
        "words": search.only(f"{title} {question} {answer}"),
    }
    chat = Conversation.objects.create(user=user, title=title, named=True, example=True, database=database, **about)
    asked = chat.messages.create(depth=0, role="user", parts=[Text(question)])
    chat.messages.create(parent=asked, depth=1, role="assistant", parts=parts, reason="end_turn")
