"""One SELECT of a parsed query, and the tables that its names can refer to."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import postgast
from google.protobuf.message import Message

from databases.keys import Graph
from databases.tables import Table, TableColumn


@dataclass
class Scope:
    graph: Graph
    select: Any = None
    outer: "Scope | None" = None
    ctes: frozenset[str] = frozenset()
    sources: dict[str, Table | None] = field(default_factory=dict)  # by alias; None if its columns are not known

    def inner(self, select: Any) -> "Scope":
        ctes = self.ctes | {cte.common_table_expr.ctename for cte in select.with_clause.ctes}
        scope = Scope(self.graph, select, self, ctes)
        scope.read_sources()
        return scope

    def read_sources(self) -> None:
        self.sources = {}
        for node in nodes(*self.select.from_clause):
            if node.HasField("range_var"):
                self.sources[alias_of(node.range_var)] = self.table(node.range_var.relname, node.range_var.schemaname)
            elif node.WhichOneof("node").startswith(("range_", "json_table")):
                source = getattr(node, node.WhichOneof("node"))
                self.sources[source.alias.aliasname if hasattr(source, "alias") else ""] = None

    def table(self, name: str, schema: str = "") -> Table | None:
        found = [
            table
            for table in self.graph.tables.values()
            if table.name == name and (table.schema == schema if schema else bare(table.sql_name) == name)
        ]
        return found[0] if found and (schema or name not in self.ctes) else None

    def holders(self, path: list[str]) -> list[str]:
        """The aliases, here, that a column's name could belong to."""
        return [
            alias
            for alias, table in self.sources.items()
            if path[:-1] in ([], [alias]) and (table is None or column_of(table, path[-1]))
        ]

    def is_outside(self, path: list[str]) -> bool:
        return bool(self.outer and (self.outer.holders(path) or self.outer.is_outside(path)))

    def column(self, node: Any) -> TableColumn | None:
        """What a node refers to, if it is plainly a table's column."""
        holders = self.holders(path) if (path := path_of(node)) else []
        return column_of(table, path[-1]) if len(holders) == 1 and (table := self.sources[holders[0]]) else None


def nodes(*roots: Any) -> Iterator[Any]:
    """Parents first, without what is inside other SELECTs."""
    for root in roots:
        if root.DESCRIPTOR.name == "SelectStmt":
            continue
        if root.DESCRIPTOR.name == "Node" and root.WhichOneof("node"):
            yield root
        yield from nodes(*children(root))


def inner_selects(message: Any) -> Iterator[Any]:
    for child in children(message):
        yield from [child] if child.DESCRIPTOR.name == "SelectStmt" else inner_selects(child)


def children(message: Any) -> Iterator[Any]:
    for described, value in message.ListFields():
        if described.message_type:
            yield from [value] if isinstance(value, Message) else value


def words_of(names: Any) -> list[str]:
    return [name.string.sval or "*" for name in names]


def path_of(node: Any) -> list[str]:
    """Such as ["author", "name"]; empty if the node is no column."""
    return words_of(node.column_ref.fields)


def alias_of(range_var: Any) -> str:
    return str(range_var.alias.aliasname or range_var.relname)


def column_of(table: Table, name: str) -> TableColumn | None:
    return next((column for column in table.columns if bare(column.name) == name), None)


def bare(name: str) -> str:
    return name[1:-1].replace('""', '"') if name[0] == name[-1] == '"' else name


def parsed(clauses: str) -> Any:
    """The easy way to make a node."""
    return postgast.parse(f"SELECT {clauses}").stmts[0].stmt.select_stmt


def expression(text: str) -> Any:
    return parsed(text).target_list[0].res_target.val
