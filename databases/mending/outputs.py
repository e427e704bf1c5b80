"""Mends what a query shows: rows of figures get the names that they belong to."""

from typing import Any

from databases import lookup
from databases.mending import scopes
from databases.mending.scopes import Scope, path_of
from databases.tables import quoted


def mend(scope: Scope) -> None:
    select = scope.select
    ordering = [*select.group_clause, *(one.sort_by.node for one in select.sort_clause)]
    # Another column would change what DISTINCT, or a column's number, means.
    if select.distinct_clause or any(one.HasField("a_const") for one in ordering):
        return
    for node in reversed(_groups(scope) if select.group_clause else _row_name(scope)):
        if all(target.res_target.name != path_of(node)[-1] for target in select.target_list):
            select.target_list.insert(0, scopes.parsed("1").target_list[0])
            select.target_list[0].res_target.val.CopyFrom(node)


def _groups(scope: Scope) -> list[Any]:
    shown = [target.res_target.val for target in scope.select.target_list]
    figures_only = all(one.HasField("func_call") for one in shown)
    return [node for node in scope.select.group_clause if figures_only and scope.column(node)]


def _row_name(scope: Scope) -> list[Any]:
    shown = [scope.column(target.res_target.val) for target in scope.select.target_list]
    if len(scope.sources) != 1 or not shown or not all(shown):
        return []
    ((alias, table),) = scope.sources.items()
    columns, own = (table.columns, lookup.words(table.name)) if table else ([], frozenset())
    names = [column for column in columns if lookup.words(column.name) - own in ({"name"}, {"title"})]
    return [scopes.expression(f"{quoted(alias)}.{one.name}") for one in names if not names[1:] and one not in shown]
