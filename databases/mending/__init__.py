"""Mends the slips that a small model makes in SQL, where the schema leaves one way to do so.

Asking it to mend them takes ten seconds a time, and mostly gets the same query back.
"""

from collections import defaultdict
from typing import Any

import postgast
from google.protobuf.message import DecodeError

from databases import keys
from databases.mending import expressions, outputs, sources
from databases.mending.scopes import Scope, inner_selects
from databases.tables import Table

_LONGEST = 3_000  # bytes, which the parser takes on any stack


def mended(query: str, tables: list[Table]) -> str:
    """The query as it is, if there is nothing to mend or it cannot be read."""
    if len(query.encode()) > _LONGEST or "\0" in query:
        return query
    try:
        tree: Any = postgast.parse(ordered := _joins_first(query))
        if len(tree.stmts) != 1 or not tree.stmts[0].stmt.HasField("select_stmt"):
            return query
        before, graph = postgast.deparse(tree), keys.Graph(keys.with_guesses(tables))
        outputs.mend(_mend(tree.stmts[0].stmt.select_stmt, Scope(graph)))
        return query if (after := postgast.deparse(tree)) == before and ordered == query else after
    except (postgast.PgQueryError, DecodeError, RecursionError):
        return query


def _joins_first(query: str) -> str:
    """Moves a WHERE that stands before a JOIN, in a query without subqueries."""
    sql, starts = query.rstrip("; \n").encode(), defaultdict(list)
    for token in postgast.scan(sql.decode()).tokens:
        starts[sql[token.start : token.end].upper()].append(token.start)

    def first(words: bytes, after: int) -> int:
        return min((at for word in words.split() for at in starts[word] if at > after), default=len(sql))

    where = first(b"WHERE", 0)
    join, rest = first(b"JOIN INNER LEFT", where), first(b"GROUP HAVING ORDER LIMIT", where)
    if len(starts[b"SELECT"]) != 1 or len(starts[b"WHERE"]) != 1 or first(b"JOIN", where) >= rest:
        return query
    return b"\n".join([sql[:where], sql[join:rest], sql[where:join], sql[rest:]]).decode()


def _mend(select: Any, outer: Scope) -> Scope:
    scope = outer.inner(select)
    sources.mend(scope)
    expressions.mend(scope)
    for inner in list(inner_selects(select)):
        _mend(inner, scope)
    return scope
