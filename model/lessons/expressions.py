"""The little language of lessons: arithmetic and comparisons over named figures. It is walked, never executed."""

import ast
import operator
import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from ..errors import ShardscopeError, nearest_choice, quoted
from ..units import gib_text, number_text, seconds_text, share_text

Lookup = Callable[[str], Any]  # from a dotted name to a figure or a function

_LONGEST = 400
_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.USub: operator.neg,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
}
_FORMATS: dict[str, Callable[[Any], str]] = {
    "number": lambda value: value if isinstance(value, str) else number_text(value),
    "time": seconds_text,
    "gib": gib_text,
    "percent": share_text,
}


class _Undefined(Exception):
    """A figure that the scenario does not have just now, such as the step time of a job that cannot run."""


@lru_cache(maxsize=512)
def _parsed(text: str) -> ast.expr:
    try:
        if len(text) <= _LONGEST:
            return ast.parse(text.strip(), mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        pass
    raise ShardscopeError(f"{quoted(text)} is not an expression of at most {_LONGEST} characters.")


def _number(value: Any) -> Any:
    if value is None:
        raise _Undefined
    return float(value) if not isinstance(value, str) else None  # text in arithmetic is a TypeError, not a long string


def _value(node: ast.expr, lookup: Lookup) -> Any:
    match node:
        case ast.Constant(value=int() | float() | str() as constant):
            return constant
        case ast.Name() | ast.Attribute():
            return lookup(ast.unparse(node))
        case ast.Call(func=ast.Name() | ast.Attribute(), keywords=[]):
            return lookup(ast.unparse(node.func))(*(int(_number(_value(argument, lookup))) for argument in node.args))
        case ast.BoolOp():
            return (all if isinstance(node.op, ast.And) else any)(_value(operand, lookup) for operand in node.values)
        case ast.UnaryOp(op=ast.Not()):
            return not _value(node.operand, lookup)
        case ast.UnaryOp() if type(node.op) in _OPERATORS:
            return -_number(_value(node.operand, lookup))
        case ast.BinOp() if type(node.op) in _OPERATORS:
            return _OPERATORS[type(node.op)](_number(_value(node.left, lookup)), _number(_value(node.right, lookup)))
        case ast.Compare() if all(type(kind) in _OPERATORS for kind in node.ops):
            values = [_value(operand, lookup) for operand in (node.left, *node.comparators)]
            return None not in values and all(
                _OPERATORS[type(kind)](a, b) for kind, a, b in zip(node.ops, values, values[1:], strict=False)
            )
    raise ShardscopeError(f"{quoted(ast.unparse(node))} is more than arithmetic, comparisons, and, or and not.")


def value_of(text: str, lookup: Lookup) -> Any:
    """None where a figure that it needs is missing."""
    try:
        return _value(_parsed(text), lookup)
    except (_Undefined, ArithmeticError):
        return None
    except TypeError as error:
        raise ShardscopeError(f"{quoted(text)} mixes text, numbers or functions in a way that has no value.") from error


def filled(template: str, lookup: Lookup) -> str:
    """Replaces each {expression} or {expression:format} with its value."""

    def replacement(match: re.Match[str]) -> str:
        expression, _, style = match[1].partition(":")
        if (style := style.strip() or "number") not in _FORMATS:
            raise ShardscopeError(f"Unknown format {quoted(style)}. {nearest_choice(style, _FORMATS)}")
        value = value_of(expression, lookup)
        if callable(value) or (isinstance(value, str) and style != "number"):
            raise ShardscopeError(f"{quoted(expression)} is not a number.")
        return "–" if value is None else _FORMATS[style](value)

    return re.sub(r"\{([^{}]*)\}", replacement, template).strip()
