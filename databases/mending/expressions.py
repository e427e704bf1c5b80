"""Mends expressions: a division that drops its fraction, MySQL's `year(d)`, and the year of a year."""

from copy import deepcopy
from typing import Any

from databases import lookup
from databases.mending import scopes
from databases.mending.scopes import Scope, nodes, words_of

_PARTS = ("year", "month", "day")
_WHOLE = ("smallint", "integer", "bigint")
_KEEP_THEIR_TYPE = ("sum", "min", "max", "abs")


def mend(scope: Scope) -> None:
    for node in reversed(list(nodes(*scopes.children(scope.select)))):
        if words_of(node.a_expr.name) == ["/"]:
            _keep_the_fraction(scope, node.a_expr)
        name, arguments = words_of(node.func_call.funcname), node.func_call.args
        if len(name) == len(arguments) == 1 and name[0] in _PARTS:
            _extract(scope, node, name[0], deepcopy(arguments[0]))
        elif name[1:] == ["extract"] and arguments and (part := arguments[0].a_const.sval.sval.lower()) in _PARTS:
            _extract(scope, node, part, deepcopy(arguments[-1]))


def _extract(scope: Scope, node: Any, part: str, value: Any) -> None:
    if (column := scope.column(value)) and column.type in _WHOLE and part in lookup.words(column.name):
        node.CopyFrom(value)
    elif len(node.func_call.args) == 1:
        node.CopyFrom(scopes.expression(f"EXTRACT({part} FROM 1)"))
        node.func_call.args[1].CopyFrom(value)


def _keep_the_fraction(scope: Scope, division: Any) -> None:
    """A row's value over a constant, such as `age / 10`, drops it on purpose."""
    is_total = any(words_of(one.func_call.funcname) in (["sum"], ["count"]) for one in nodes(division.lexpr))
    is_ratio = is_total or not division.rexpr.HasField("a_const")
    if is_ratio and _may_be_whole(scope, division.lexpr) and _may_be_whole(scope, division.rexpr):
        product = scopes.expression("1.0 * 1")
        product.a_expr.rexpr.CopyFrom(division.lexpr)
        division.lexpr.CopyFrom(product)


def _may_be_whole(scope: Scope, node: Any) -> bool:
    match node.WhichOneof("node"):
        case "a_const":
            return not node.a_const.HasField("fval")
        case "column_ref":
            return not (column := scope.column(node)) or column.type in _WHOLE
        case "type_cast":
            return words_of(node.type_cast.type_name.names)[-1].startswith("int")
        case "func_call":
            name = words_of(node.func_call.funcname)[-1]
            return name == "count" or (
                name in _KEEP_THEIR_TYPE and all(_may_be_whole(scope, one) for one in node.func_call.args)
            )
        case "a_expr":
            return _may_be_whole(scope, node.a_expr.lexpr) and _may_be_whole(scope, node.a_expr.rexpr)
    return True
