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
from mcpgateway.tools.chat import Export
from mcpgateway.tools.queries import Count


async def grade(caller: Caller, model: str, case: Case, answer: Message) -> Record:
    # Read again now: the data may have moved on, and a database that is down must not pass for a wrong answer.
    expected = await tables.references(caller, case)
    calls = list(_calls(answer.parts))
    worked = [(call, result) for call, result in calls if not result.is_error]
    results = [result.data for _, result in worked if isinstance(result.data, Result | Count)]
    queried = results or any(isinstance(result.data, Export) for _, result in worked)
    declined = any(call.name == "decline" for call, _ in worked) or (answer.reason == "end_turn" and not queried)
    actual, error = None, answer.error
    try:
        actual = await _whole(caller, results[-1]) if results else None
    except (Invalid, Forbidden) as failure:
        error = f"The answer's result was cut, and could not be read whole. {failure}"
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
    return "right" if actual and any(rows.match(one.rows, actual.rows, case.ordered) for one in expected) else "wrong"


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


async def _whole(caller: Caller, result: Result | Count) -> Table:
    if isinstance(result, Count):
        return Table(result.query, ["count"], [(str(result.count),)], 1)
    if result.truncated or result.offset:
        return await tables.read(caller, result.database, result.query)
    return Table(result.query, [column.name for column in result.columns], result.rows, result.row_count)
