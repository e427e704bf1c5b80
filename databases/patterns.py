"""SQL with `$1`, `$2`... in it: where they stand, and whether another query is the same but for constants there."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from databases import statements
from databases.joins import nodes_of
from databases.parameters import Parameter

_POSITIONS = ("location", "list_start", "list_end", "stmt_len")  # the endings of keys that only layout changes
_BY_ORDINAL = ("node", "groupClause", "distinctClause")  # in ORDER BY 2, the constant is a column's number


class Pattern:
    def __init__(self, sql: str) -> None:
        self._sql = statements.encode(sql)
        self._tree = statements.syntax_tree_blocking(self._sql)
        nodes = list(nodes_of(self._tree, subqueries=True))
        marks = [node["ParamRef"] for node in nodes if "ParamRef" in node]
        self._places = sorted(((mark["location"], mark.get("number", 0)) for mark in marks), reverse=True)
        self.divides = any(node.get("name") == [{"String": {"sval": "/"}}] for node in nodes)
        self.numbers = {number for _, number in self._places}

    def filled(self, literals: Sequence[str]) -> str:
        """For showing. What runs is the pattern itself, with its values bound."""
        sql = self._sql
        for at, number in self._places:
            before, after = sql[:at], sql[at + 1 :].lstrip(b"0123456789")
            sql = before + literals[number - 1].encode() + after
        return sql.decode()

    def matches(self, tree: Any, parameters: Sequence[Parameter]) -> bool:
        constants: dict[int, Any] = {}
        pending = [("", self._tree, tree)]
        while pending:
            key, ours, theirs = pending.pop()
            if isinstance(ours, dict) and "ParamRef" in ours:
                number = ours["ParamRef"]["number"]
                found = None if key in _BY_ORDINAL else _constant(theirs, parameters[number - 1], self.divides)
                if found is None or constants.setdefault(number, found) != found:
                    return False
            elif isinstance(ours, dict) and isinstance(theirs, dict):
                keys = [name for name in ours.keys() | theirs.keys() if not name.endswith(_POSITIONS)]
                pending += ((name, ours.get(name), theirs.get(name)) for name in keys)
            elif isinstance(ours, list) and isinstance(theirs, list) and len(ours) == len(theirs):
                pending += ((key, *pair) for pair in zip(ours, theirs, strict=True))
            elif ours != theirs:
                return False
        return True


of = lru_cache(maxsize=2048)(Pattern)


def _constant(node: Any, parameter: Parameter, in_division: bool) -> Any:
    """A literal that suits the parameter, bare or cast to its very type. Else None."""
    match node:
        case {"TypeCast": {"arg": inner, "typeName": {"names": [{"String": {"sval": name}}], **rest}}}:
            node = inner if name == parameter.type and not rest.keys() & {"typmods", "arrayBounds"} else None
    match node:
        case {"A_Const": {"ival": _}} if in_division and parameter.type == "numeric":
            return None
        case {"A_Const": {"fval": {"fval": digits}}} if in_division and parameter.changes_division(digits):
            return None  # the parser's name for a bigint too
        case {"A_Const": constant}:
            return next(((kind, constant[kind]) for kind in parameter.kind.constants if kind in constant), None)
    return None
