"""What follows from a result that leaves a name unsettled: another query, or a question to the user."""

import msgspec

from chats.parts import StepResult
from databases.results import Match, Result, Unmatched
from databases.values import columns, search
from llmproxy.types import ToolCall, ToolSpec
from mcpgateway.tools.chat import ASK_USER_TO_CHOOSE, Choice, Choosing
from mcpgateway.tools.values import Values


def is_misspelt(result: StepResult) -> bool:
    """It is empty only because a name is stored otherwise. `unpaid` is near to `paid`, but not so near."""
    return any(match.score >= columns.SURE for one in _unmatched(result) for match in one.nearest)


def question_for_the_user(result: StepResult, tools: list[ToolSpec]) -> ToolCall | None:
    """A model that can ask is left to judge its own empty result."""
    open_names: list[tuple[str, list[Match]]] = []
    if isinstance(result.data, Values) and result.data.ambiguous and not result.data.truncated:
        open_names = [(result.data.value, result.data.matches)]
    elif is_misspelt(result) and all(tool.name != ASK_USER_TO_CHOOSE.name for tool in tools):
        open_names = [(one.value, one.nearest) for one in _unmatched(result)]
    for name, matches in open_names:
        if 1 < len(rivals := search.rivals(name, matches)) <= search.MOST_MATCHES:
            items = [Choice(match.value, match.value, f"{match.table}.{match.column}") for match in rivals]
            arguments = msgspec.json.encode(Choosing(search_term=name, items=items)).decode()
            return ToolCall(ToolCall.new_id(), ASK_USER_TO_CHOOSE.name, arguments)
    return None


def _unmatched(result: StepResult) -> list[Unmatched]:
    return (isinstance(result.data, Result) and result.data.unmatched) or []
