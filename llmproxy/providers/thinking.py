"""How much to think, which vendors measure in levels or in tokens."""

import re
from typing import Any

from core.errors import Invalid
from llmproxy.types import Reasoning, Request

_BUDGETS = {"minimal": 1_024, "low": 2_048, "medium": 8_192, "high": 16_384, "xhigh": 24_576, "max": 24_576}
_BUDGET_ONLY = re.compile(r"claude-3|claude-\w+-4(-[015])?(-20\d{6}|-v\d|$)")  # later models take a level instead


def level(request: Request) -> str:
    """Empty if the request leaves it to the model."""
    if (thinking := request.thinking) is None:
        return request.effort
    if thinking.mode == "disabled":
        return "none"
    if thinking.budget:
        return next((name for name in ("low", "medium") if thinking.budget <= _BUDGETS[name]), "high")
    return request.effort or "medium"


def budget(request: Request) -> int:
    if request.thinking and request.thinking.budget:
        return request.thinking.budget
    return _BUDGETS.get(level(request), 0)


def for_claude(request: Request) -> tuple[dict[str, Any], str]:
    """Claude's `thinking` field, and its effort."""
    if (thinking := request.thinking) is None:
        return {}, request.effort
    if thinking.mode != "any":
        fields = {"type": thinking.mode, "budget_tokens": thinking.budget, "display": thinking.display}
        return {"thinking": {name: value for name, value in fields.items() if value}}, request.effort
    if not _BUDGET_ONLY.search(request.model):
        shown = {} if "-4-6" in request.model else {"display": "summarized"}  # later models omit the text unless asked
        return {"thinking": {"type": "adaptive", **shown}}, "low" if request.effort == "minimal" else request.effort
    if request.max_tokens <= _BUDGETS["minimal"]:
        if not request.effort:  # it was only wished for
            return {}, ""
        raise Invalid(f"With `reasoning_effort`, this model needs a `max_tokens` above {_BUDGETS['minimal']}.")
    tokens = max(_BUDGETS["minimal"], min(budget(request), request.max_tokens // 2))
    return {"thinking": {"type": "enabled", "budget_tokens": tokens}}, ""


def is_claudes(reasoning: Reasoning) -> bool:
    """Claude refuses reasoning that it did not sign."""
    return bool(reasoning.redacted or reasoning.signature) and ":" not in reasoning.signature
