"""One SQL statement, as PostgreSQL's own parser reads it.

The parse tree stays JSON text and is searched with patterns, at a fifth of the cost of building and walking it. That is
sound because every quote inside a JSON string is escaped: no literal or identifier can pass for a key of the tree.
"""

import asyncio
import re
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

import msgspec
from postgast.native import lib

from core.errors import Invalid
from databases.errors import Refused, SqlError

MAX_BYTES = 500_000
# The parser recurses once per chained operator and never checks its stack: a long `1+1+...` would crash the process.
_SAFE_ON_ANY_STACK = 4_000
_DEEP_STACK = 256 * 2**20

_STRING = rb'("[^"\\]*(?:\\.[^"\\]*)*")'
_NAME = rb'\{"String":\{"sval":' + _STRING + rb"\}\}"
_CALLS = re.compile(rb'"funcname":\[(?:' + _NAME + rb",?)+\]")  # the group keeps the last, unqualified part
_FIELDS = re.compile(rb"," + _NAME)
_FIRST_FIELDS = re.compile(rb'"indirection":\[' + _NAME)
_RELATIONS = re.compile(rb'"relname":' + _STRING)
_NOT_SELECT = re.compile(rb'Stmt":(?<!"SelectStmt":)')


class _Node(msgspec.Struct, rename="camel"):
    limit_count: msgspec.Raw = msgspec.Raw()
    name: Any = None


class _Parsed(msgspec.Struct):
    stmt: dict[str, _Node]
    stmt_location: int = 0
    stmt_len: int = 0


class _Tree(msgspec.Struct):
    stmts: list[_Parsed]


_decode = msgspec.json.Decoder(_Tree).decode


class Statement:
    __slots__ = ("_node", "_tree", "kind", "skipped", "sql")

    def __init__(self, sql: bytes, tree: bytes) -> None:
        try:
            statements = _decode(tree).stmts
        except RecursionError:
            raise Invalid("The query is nested too deeply. Split its longest chain of operators or UNIONs.") from None
        if not statements:
            raise Invalid("Query is empty.")
        if len(statements) > 1:
            raise Refused(f"it holds {len(statements)} statements. Send one statement per call.")
        parsed = statements[0]
        start = parsed.stmt_location
        ((self.kind, self._node),) = parsed.stmt.items()
        self.sql = sql[start : start + parsed.stmt_len if parsed.stmt_len else None]
        self.skipped = len(sql[:start].decode()) if start else 0  # characters of the input before `sql`
        self._tree = tree

    @property
    def has_limit(self) -> bool:
        return bool(self._node.limit_count)

    @property
    def shown_setting(self) -> str:
        return self._node.name.lower() if self.kind == "VariableShowStmt" else ""

    def calls(self) -> set[str]:
        return _names(_CALLS.findall(self._tree))

    def fields(self) -> set[str]:
        """Names after a dot. PostgreSQL reads `x.f` as `f(x)` when there is no such column."""
        return _names(_FIELDS.findall(self._tree) + _FIRST_FIELDS.findall(self._tree))

    def relations(self) -> set[str]:
        return _names(_RELATIONS.findall(self._tree))

    def write(self) -> str:
        """What makes this more than a read, in words; empty for a read."""
        tree = self._tree
        for match in _NOT_SELECT.finditer(tree):
            kind = tree[tree.rindex(b'"', 0, match.start()) + 1 : match.start()].decode()
            if kind not in ("Explain", "VariableShow"):
                return _KIND_WORDS.get(kind) or re.sub(r"(?<=[a-z])(?=[A-Z])", " ", kind).upper()
        if b'"intoClause":' in tree:
            return "SELECT INTO"
        return "a row lock (FOR UPDATE or FOR SHARE)" if b'"lockingClause":' in tree else ""


_KIND_WORDS = {
    "Create": "CREATE TABLE",
    "Index": "CREATE INDEX",
    "View": "CREATE VIEW",
    "VariableSet": "SET",
    "Transaction": "transaction control",
}


def _names(quoted: list[bytes]) -> set[str]:
    return set(msgspec.json.decode(b"[%b]" % b",".join(quoted))) if quoted else set()


async def parse(text: str) -> Statement:
    sql = text.encode()
    if len(sql) > MAX_BYTES:
        raise Invalid(f"The query is {len(sql):,} bytes long, and the limit is {MAX_BYTES:,}.")
    if b"\0" in sql:  # the parser would stop there, and miss the rest
        raise Invalid("The query holds a NUL character, which PostgreSQL does not accept.")
    if len(sql) <= _SAFE_ON_ANY_STACK:
        return Statement(sql, _parse_tree(sql))
    return Statement(sql, await asyncio.wrap_future(_deep_stack().submit(_parse_tree, sql)))


def _parse_tree(sql: bytes) -> bytes:
    result = lib.pg_query_parse(sql)
    try:
        if result.error:
            error = result.error.contents
            raise SqlError("42601", error.message.decode(errors="replace"), error.cursorpos)
        tree: bytes = result.parse_tree
        return tree
    finally:
        lib.pg_query_free_parse_result(result)


@cache
def _deep_stack() -> ThreadPoolExecutor:
    executor = ThreadPoolExecutor(1, "sql-parser")
    usual = threading.stack_size(_DEEP_STACK)
    executor.submit(int)  # starts the thread while the size is set
    threading.stack_size(usual)
    return executor
