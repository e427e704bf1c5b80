"""Mends FROM: a column under the wrong table, a table left out or made up, and a join on keys that do not belong."""

from copy import deepcopy
from typing import Any, NamedTuple

from msgspec.structs import replace
from postgast.pg_query_pb2 import JOIN_INNER, JOIN_LEFT

from databases import keys, lookup
from databases.mending import scopes
from databases.mending.scopes import Scope, alias_of, bare, column_of, nodes, path_of
from databases.tables import ForeignKey, Table, TableColumn, quoted


class _Unclear(Exception):
    pass


class _Join(NamedTuple):
    source: Any
    kind: int = JOIN_INNER
    condition: Any = None


def mend(scope: Scope) -> None:
    """All of it or nothing, since half a repair could run and be wrong."""
    original = deepcopy(scope.select)
    try:
        if len(scope.select.from_clause) == 1:
            _mend(scope, _flattened(scope.select.from_clause[0]))
    except _Unclear:
        scope.select.CopyFrom(original)
    scope.read_sources()


def _flattened(node: Any) -> list[_Join]:
    if node.HasField("range_var") and not node.range_var.alias.colnames:
        return [_Join(node)]
    join = node.join_expr
    plain = join.HasField("quals") and join.rarg.HasField("range_var") and not join.HasField("alias")
    if not plain or join.jointype not in (JOIN_INNER, JOIN_LEFT):
        raise _Unclear
    return [*_flattened(join.larg), *(_Join(one.source, join.jointype, join.quals) for one in _flattened(join.rarg))]


def _mend(scope: Scope, joins: list[_Join]) -> None:
    joins = [joins[0], *(join for join in joins[1:] if not _is_made_up(scope, join))]
    written = [alias_of(join.source.range_var) for join in joins]
    scope.sources = {alias: scope.sources[alias] for alias in written}
    # Another table must not stand in for one that is missing, and in a self-join the keys do not tell which is which.
    if len({table.sql_name for table in scope.sources.values() if table}) < len(joins):
        raise _Unclear
    _place_columns(scope, joins)
    added = [table for alias, table in scope.sources.items() if table and alias not in written]
    joins += (_Join(scopes.parsed(f"FROM {table.sql_name}").from_clause[0]) for table in added)
    scope.select.from_clause[0].CopyFrom(_joined(scope, joins))


def _is_made_up(scope: Scope, join: _Join) -> bool:
    """Such as a table `country` for the column `country_name`, which is joined and never used."""
    source, alias = join.source.range_var, alias_of(join.source.range_var)
    if scope.sources[alias] or source.schemaname or source.relname in scope.ctes:
        return False
    mentions = [path for path in map(path_of, nodes(*scopes.children(scope.select))) if path[:-1] == [alias]]
    theirs = [path for path in map(path_of, nodes(join.condition)) if path and path[:-1] != [alias]]
    is_named_after = bool(theirs) and lookup.words(source.relname) <= lookup.words(theirs[0][-1])
    return is_named_after and len(mentions) == 1 and _only_equates_columns(join.condition)


def _place_columns(scope: Scope, joins: list[_Join]) -> None:
    select = scope.select
    outputs = {one.res_target.name or "".join(path_of(one.res_target.val)[-1:]) for one in select.target_list}
    renamed = {one.res_target.name for one in select.target_list}
    for clause, exempt in (
        ([*select.target_list, select.where_clause, select.having_clause], set()),
        ([*select.group_clause, *select.distinct_clause], renamed),
        (select.sort_clause, outputs),
    ):
        for node in list(nodes(*clause)):
            path = path_of(node)
            if len(path) not in (1, 2) or path[-1] == "*" or (not path[1:] and path[0] in {*exempt, *scope.sources}):
                continue
            if len(holders := scope.holders(path)) > 1 or not (holders or scope.is_outside(path)):
                alias, name = _rightful(scope, path, joins)
                node.CopyFrom(scopes.expression(f"{quoted(alias)}.{name}"))


def _rightful(scope: Scope, path: list[str], joins: list[_Join]) -> tuple[str, str]:
    """The alias that a column belongs under, which is added to the scope if need be, and its name there."""
    name, here = path[-1], [table for table in scope.sources.values() if table]
    named = [table] if path[1:] and (table := scope.sources.get(path[0]) or scope.table(path[0])) else []
    # Every kind of thing has a name, so another table's is not the one that was meant.
    generic = lookup.words(name) <= {"name", "title", "id"}
    elsewhere = [] if generic else [table for table in scope.graph.tables.values() if table.kind != "view"]
    for tables, find in (
        (named, column_of),
        (named, _respelled),
        ([] if named and generic else here, column_of),
        (here, _respelled),
        (elsewhere, column_of),
    ):
        if found := [(table, column) for table in tables if (column := find(table, name))]:
            break
    roots = {scope.graph.root(table.sql_name, column.name) for table, column in found}
    equal = any(_equates(join.condition, name) for join in joins[1:]) or (len(roots) == 1 and None not in roots)
    if not found or (found[1:] and not (equal and tables is here)):
        raise _Unclear
    table, column = found[0]
    # A table that the model never named may look a value up, but must not multiply the rows.
    paths = scope.graph.paths(table.sql_name, {one.sql_name for one in here}) if tables is elsewhere else []
    if any(key in scope.graph.tables[key.table].foreign_keys for path in paths for key in path):
        raise _Unclear
    alias = next((alias for alias, one in scope.sources.items() if one is table), table.name)
    if scope.sources.setdefault(alias, table) is not table:
        raise _Unclear
    return alias, column.name


def _respelled(table: Table, name: str) -> TableColumn | None:
    """The column `name` of the table `shop` for `shop_name`, and the other way round."""
    own, wanted = keys.plain(table.name).removesuffix("s"), keys.plain(name)
    return next(
        (
            one
            for one in table.columns
            if (known := keys.plain(one.name)) in (wanted, own + wanted) or own + known == wanted
        ),
        None,
    )


def _equates(condition: Any, name: str) -> bool:
    return [path[-1] for path in map(path_of, nodes(condition)) if path] == [name, name]


def _joined(scope: Scope, wanted: list[_Join]) -> Any:
    """Each table keeps its condition if that is sound, and else is joined along the keys."""
    tables = {alias: table.sql_name for alias, table in scope.sources.items() if table}
    aliases = {name: alias for alias, name in tables.items()}
    whole, present = deepcopy(wanted[0].source), {alias_of(wanted[0].source.range_var)}

    def add(join: _Join) -> None:
        nonlocal whole
        node = scopes.parsed("FROM a JOIN b ON true").from_clause[0]
        node.join_expr.jointype = join.kind
        for part, value in zip(("larg", "rarg", "quals"), (whole, join.source, join.condition), strict=True):
            getattr(node.join_expr, part).CopyFrom(value)
        whole = node
        present.add(alias_of(join.source.range_var))

    for join in wanted[1:]:
        alias, has_condition = alias_of(join.source.range_var), join.condition is not None
        if alias not in present and has_condition and _is_sound(scope, join.condition, present | {alias}):
            add(join)
            continue
        if has_condition and not _only_equates_columns(join.condition):
            raise _Unclear
        if alias in present:  # as a step on another's path
            continue
        paths = scope.graph.paths(tables[alias], {tables[one] for one in present if one in tables})
        if len(paths) != 1:
            raise _Unclear
        for key in reversed(paths[0]):
            step = aliases.setdefault(key.table, scope.graph.tables[key.table].name)
            if step in present:
                raise _Unclear
            tables[step], renaming = key.table, "" if step == scope.graph.tables[key.table].name else quoted(step)
            add(_Join(scopes.parsed(f"FROM {key.table} {renaming}").from_clause[0], join.kind, _on(key, aliases)))
    return whole


def _on(key: ForeignKey, aliases: dict[str, str]) -> Any:
    aliased = replace(key, table=quoted(aliases[key.table]), target_table=quoted(aliases[key.target_table]))
    return scopes.expression(aliased.condition())


def _only_equates_columns(condition: Any) -> bool:
    test = condition.a_expr
    return scopes.words_of(test.name) == ["="] and bool(path_of(test.lexpr) and path_of(test.rexpr))


def _is_sound(scope: Scope, condition: Any, present: set[str]) -> bool:
    """Its columns exist, and it does not equate the keys of two different things."""
    roots = []
    for path in filter(None, map(path_of, nodes(condition))):
        if not (holders := present.intersection(scope.holders(path))) and not scope.is_outside(path):
            return False
        if len(holders) == 1 and (table := scope.sources[holders.pop()]) and (column := column_of(table, path[-1])):
            roots.append(scope.graph.root(table.sql_name, column.name))
    both_keys = _only_equates_columns(condition) and len(roots) == 2 and roots[0] and roots[1]
    # One name in two tables may well be one thing, as when a table extends another.
    return not both_keys or roots[0] == roots[1] or bare(roots[0][1]) == bare(roots[1][1]) != "id"  # type: ignore[index]
