"""Arithmetic and comparisons over names, for lessons and for shell scripts. It is walked, never executed."""

import ast
import operator
from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

from .errors import ShardscopeError, quoted

Lookup = Callable[[str], Any]  # from a dotted name to a figure or a function

_MAX_CHARACTERS = 400
_COMPARISONS: dict[type, Callable[..., Any]] = {
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
}


class Arithmetic(NamedTuple):
    number: Callable[[Any], Any]
    operators: dict[type, Callable[..., Any]]


_SUMS_AND_PRODUCTS = {ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul}
REAL = Arithmetic(float, _SUMS_AND_PRODUCTS | {ast.Div: operator.truediv})
WHOLE = Arithmetic(operator.index, _SUMS_AND_PRODUCTS | {ast.Div: operator.floordiv, ast.Mod: operator.mod})


class _Undefined(Exception):
    """A name that has no value just now, such as the step time of a job that cannot run."""


@lru_cache(maxsize=512)
def _parsed(text: str) -> ast.expr:
    try:
        if len(text) <= _MAX_CHARACTERS:
            return ast.parse(text.strip(), mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        pass
    raise ShardscopeError(f"{quoted(text)} is not an expression of at most {_MAX_CHARACTERS} characters.")


def _value(node: ast.expr, lookup: Lookup, arithmetic: Arithmetic) -> Any:
    def value(operand: ast.expr) -> Any:
        return _value(operand, lookup, arithmetic)

    def number(operand: ast.expr) -> Any:
        found = value(operand)
        if found is None:
            raise _Undefined
        if isinstance(found, str):
            raise TypeError(found)
        return arithmetic.number(found)

    match node:
        case ast.Constant(value=int() | float() | str() as constant):
            return constant
        case ast.Name() | ast.Attribute():
            return lookup(ast.unparse(node))
        case ast.Call(func=ast.Name() | ast.Attribute(), keywords=[]):
            return lookup(ast.unparse(node.func))(*(int(number(argument)) for argument in node.args))
        case ast.BoolOp():
            return (all if isinstance(node.op, ast.And) else any)(value(operand) for operand in node.values)
        case ast.UnaryOp(op=ast.Not()):
            return not value(node.operand)
        case ast.UnaryOp(op=ast.USub()):
            return -number(node.operand)
        case ast.BinOp() if type(node.op) in arithmetic.operators:
            return arithmetic.operators[type(node.op)](number(node.left), number(node.right))
        case ast.Compare() if all(type(kind) in _COMPARISONS for kind in node.ops):
            values = [value(operand) for operand in (node.left, *node.comparators)]
            return None not in values and all(
                _COMPARISONS[type(kind)](a, b) for kind, a, b in zip(node.ops, values, values[1:], strict=False)
            )
    raise ShardscopeError(f"{quoted(ast.unparse(node))} is more than arithmetic, comparisons, and, or and not.")


def value_of(text: str, lookup: Lookup, arithmetic: Arithmetic = REAL) -> Any:
    """None where a figure that it needs is missing."""
    try:
        return _value(_parsed(text), lookup, arithmetic)
    except (_Undefined, ArithmeticError):
        return None
    except TypeError as error:
        raise ShardscopeError(f"{quoted(text)} mixes text, numbers or functions in a way that has no value.") from error
