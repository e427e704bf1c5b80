"""Tables as the schema tools return them, and as a model reads them."""

import msgspec

_MOST_LABELS = 50


class TableColumn(msgspec.Struct, rename="camel", omit_defaults=True):
    name: str  # as SQL needs it
    type: str
    nullable: bool = True
    comment: str = ""
    labels: list[str] = []
    values: list[str] = []  # those stored, if they are few
    more_values: bool = False  # they are from a sample
    default: str = ""
    note: str = ""


class ForeignKey(msgspec.Struct, rename="camel"):
    """Names are spelled as SQL needs them."""

    table: str
    columns: list[str]
    target_table: str
    target_columns: list[str]

    def condition(self) -> str:
        pairs = zip(self.columns, self.target_columns, strict=True)
        return " AND ".join(f"{self.table}.{ours} = {self.target_table}.{theirs}" for ours, theirs in pairs)


class Table(msgspec.Struct, rename="camel", omit_defaults=True):
    schema: str
    name: str
    sql_name: str
    kind: str
    comment: str = ""
    row_estimate: int | None = None
    partition_of: str = ""
    partition_count: int = 0
    columns: list[TableColumn] = []
    primary_key: list[str] = []
    unique_keys: list[list[str]] = []
    foreign_keys: list[ForeignKey] = []
    referenced_by: list[ForeignKey] = []
    indexes: list[str] = []
    note: str = ""

    def text(self) -> str:
        """Close to DDL, which every model knows, with a key of one column written on that column."""
        keys = [
            (self.primary_key, "PRIMARY KEY", ""),
            *((columns, "UNIQUE", "") for columns in self.unique_keys),
            *((key.columns, "FOREIGN KEY", _references(key)) for key in self.foreign_keys),
        ]
        inline: dict[str, str] = {}
        for columns, kind, target in keys:
            if len(columns) == 1:
                inline[columns[0]] = inline.get(columns[0], "") + (target or f" {kind}")
        lines = [
            *(_column(column, inline.get(column.name, "")) for column in self.columns),
            *(f"{kind} ({', '.join(columns)}){target}" for columns, kind, target in keys if len(columns) > 1),
            *self.indexes,
            *(f"<- {key.table} ({', '.join(key.columns)}){_references(key)}" for key in self.referenced_by),
        ]
        return "\n  ".join([self._heading(), *lines])

    def _heading(self) -> str:
        facts = [
            self.row_estimate is not None and f"about {self.row_estimate} rows",
            self.partition_count and f"{self.partition_count} partitions",
            self.partition_of and f"partition of {self.partition_of}",
        ]
        listed = ", ".join(fact for fact in facts if isinstance(fact, str) and fact)
        return f"{self.kind.upper()} {self.sql_name}{listed and f' ({listed})'}{_remark(self)}"


def literal(value: str) -> str:
    return "'" + value.replace("'", "''") + "'"


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _references(key: ForeignKey) -> str:
    return f" REFERENCES {key.target_table}({', '.join(key.target_columns)})"


def _column(column: TableColumn, keys: str) -> str:
    labels = ", ".join([*map(literal, column.labels[:_MOST_LABELS] or column.values), *["…"] * column.more_values])
    if (left_out := len(column.labels) - _MOST_LABELS) > 0:
        labels += f", and {left_out} more"
    required = "" if column.nullable or "PRIMARY KEY" in keys else " NOT NULL"
    words = [column.name, column.type + (labels and f" ({labels})") + required + keys, column.default]
    return " ".join(filter(None, words)) + _remark(column)


def _remark(on: Table | TableColumn) -> str:
    line = " ".join(f"{on.comment}{on.comment and on.note and ' --'} {on.note}".split())
    return line and f" -- {line}"
