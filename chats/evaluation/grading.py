"""The verdict on one answer."""

from collections.abc import Iterator

from accounts.callers import Caller
from chats.evaluation import records, rows, tables
from chats.evaluation.cases import Case
from chats.evaluation.records import Record, Step, Verdict
from chats.evaluation.tables import Table
from chats.models import Message
from chats.parts import StepResult, StoredPart, text_of
from core.errors import Forbidden, Invalid
from databases.results import Result
from llmproxy.types import ToolCall
from mcpgateway.tools.chat import Declined, Export
from mcpgateway.tools.queries import Count


async def grade(caller: Caller, model: str, case: Case, answer: Message) -> Record:
    # Read again now: the data may have moved on, and a database that is down must not pass for a wrong answer.
    expected = await tables.references(caller, case)
    calls = list(_calls(answer.parts))
    results = [(call, result.data) for call, result in calls if isinstance(result.data, Result | Count | Export)]
    # Not by the tool's name: a small model's failed query can be a refusal too, and an answer can follow a refusal.
    declined = answer.reason == "end_turn" and (not results or isinstance(calls[-1][1].data, Declined))
    actual, error = None, answer.error
    try:
        actual = await _answered(caller, case, expected, *results[-1]) if results else None
    except (Invalid, Forbidden) as failure:
        error = f"The answer's result could not be read whole. {failure}"
    return Record(
        key=records.key(case, model, caller.name),
        case=case,
        model=model,
        verdict=_verdict(case, answer.reason, declined, expected, actual),
        declined=declined,
        reason=answer.reason,
        error=error,
        answer=text_of(answer.parts),
        steps=[_step(call, result) for call, result in calls],
        expected=[table.sample() for table in expected],
        actual=actual and actual.sample(),
        input_tokens=answer.input_tokens,
        output_tokens=answer.output_tokens,
        seconds=answer.latency_ms / 1000,
    )


def _verdict(case: Case, reason: str, declined: bool, expected: list[Table], actual: Table | None) -> Verdict:
    if declined:
        return "declined" if case.references else "right"
    if reason == "selection_required":
        return "selection_required"
    if reason in ("error", "max_steps") or (reason == "max_tokens" and not actual):
        return "unfinished"
    if not case.references:
        return "not_declined"
    is_right = actual and any(rows.match(one.rows, actual.rows, case.ordered, one.sql) for one in expected)
    return "right" if is_right else "wrong"


def _calls(parts: list[StoredPart]) -> Iterator[tuple[ToolCall, StepResult]]:
    made = {}
    for part in parts:
        if isinstance(part, ToolCall):
            made[part.id] = part
        elif isinstance(part, StepResult):
            yield made[part.call_id], part


def _step(call: ToolCall, result: StepResult) -> Step:
    sql = result.data.query if isinstance(result.data, Result | Count) else (call.parsed() or {}).get("query")
    return Step(call.name, call.arguments, str(sql or ""), result.text if result.is_error else "")


async def _answered(
    caller: Caller, case: Case, expected: list[Table], call: ToolCall, result: Result | Count | Export
) -> Table:
    """The whole result, unless the model itself cut it to a reference's length, with `limit` for LIMIT."""
    arguments = call.parsed() or {}
    if isinstance(result, Export):
        return await tables.read(caller, arguments.get("database") or case.database, result.query)
    if isinstance(result, Count):
        return Table(result.query, ["count"], [(str(result.count),)], 1)
    is_chosen = any(str(arguments.get("limit")) == str(one.count) for one in expected)
    if (result.truncated or result.offset) and not is_chosen:
        return await tables.read(caller, result.database, result.query)
    return Table(result.query, [column.name for column in result.columns], result.rows, result.row_count)
