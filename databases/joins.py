"""What a query's text shows about which of its columns belong to one record.

libpq names a column's table, but not which mention of that table, so a self-join looks like a single row.
"""

from collections import Counter
from collections.abc import Iterator
from itertools import product
from typing import Any

type Side = tuple[str, str]  # a table, or "" where the text does not tell, and a column


class Joins:
    def __init__(self, tree: Any) -> None:
        nodes = list(nodes_of(tree))
        sources = [node["RangeVar"] for node in nodes if "RangeVar" in node]
        ctes = {node["ctename"] for node in nodes if "ctename" in node}
        self._mentions = Counter(source["relname"] for source in sources)
        self._repeats_a_cte = any(self._mentions[name] > 1 for name in ctes)
        self._tables = {
            source.get("alias", {}).get("aliasname", source["relname"]): source["relname"]
            for source in sources
            if source["relname"] not in ctes
        }
        self._equal: set[tuple[Side | None, Side | None]] = set()
        for node in nodes:
            self._equal.update((("", name), ("", name)) for name in names_of(node.get("usingClause", [])))
            self._note_equalities(node.get("quals") or node.get("whereClause") or {})

    def reads_once(self, table: str) -> bool:
        return self._mentions[table] == 1 and not self._repeats_a_cte

    def equates(self, one: Side, other: Side) -> bool:
        """Whether the query joins two tables on these columns, and reads neither a second time."""
        if one[0] == other[0] or not (self.reads_once(one[0]) and self.reads_once(other[0])):
            return False
        # With a third table, a column that is not qualified could be that one's.
        alone = len(set(self._tables.values())) == 2
        spellings = product([one, ("", one[1])], [other, ("", other[1])]) if alone else [(one, other)]
        return any((left, right) in self._equal or (right, left) in self._equal for left, right in spellings)

    def _note_equalities(self, condition: dict[str, Any]) -> None:
        if (both := condition.get("BoolExpr")) and both["boolop"] == "AND_EXPR":
            for part in both["args"]:
                self._note_equalities(part)
        elif (test := condition.get("A_Expr")) and test["kind"] == "AEXPR_OP" and names_of(test["name"]) == ["="]:
            self._equal.add((self._side(test.get("lexpr", {})), self._side(test["rexpr"])))

    def _side(self, expression: dict[str, Any]) -> Side | None:
        if not (words := names_of(expression.get("ColumnRef", {}).get("fields", []))):
            return None
        qualifier, column = ["", *words][-2:]
        return self._tables.get(qualifier, ""), column


def nodes_of(tree: Any, subqueries: bool = False) -> Iterator[dict[str, Any]]:
    """Subqueries inside expressions are left out unless asked for, since libpq traces their values to no table."""
    pending = [tree]
    while pending:
        node = pending.pop()
        if isinstance(node, list):
            pending += node
        elif isinstance(node, dict) and (subqueries or "SubLink" not in node):
            yield node
            pending += node.values()


def names_of(nodes: list[dict[str, Any]]) -> list[str]:
    return [node["String"]["sval"] for node in nodes if "String" in node]
