"""Formulas that can show their derivation.

A formula is ordinary arithmetic with `let` naming its steps. Given numbers it returns a number, given arrays it
broadcasts, and given `Term`s it also records how it got there. So an explanation cannot drift from the calculation.
"""

import math
import operator
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeAlias, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from .units import bytes_text, number_text, rate_text, seconds_text, share_text

Num: TypeAlias = "float | NDArray[Any] | Term"
Flag: TypeAlias = "bool | NDArray[Any]"

_LN_2 = 0.693  # to the three figures with which the constants were fitted
_SUM, _PRODUCT, _POWER = range(3)  # how tightly each operator binds
_OPERATORS: dict[str, tuple[Callable[[Any, Any], Any], int]] = {
    "+": (operator.add, _SUM),
    "−": (operator.sub, _SUM),
    "×": (operator.mul, _PRODUCT),
    "/": (operator.truediv, _PRODUCT),
    "mod": (operator.mod, _PRODUCT),
    "^": (operator.pow, _POWER),
}
_UNIT_TEXTS: dict[str, Callable[[float], str]] = {
    "s": seconds_text,
    "bytes": bytes_text,
    "bytes/s": rate_text,
    "s/byte": lambda value: f"1/({rate_text(1 / value)})" if value else "0",
    "share": share_text,
    "FLOPs": lambda value: (
        f"{number_text(value / 1e9)} GFLOP" if value < 1e13 else f"{number_text(value / 1e12)} TFLOP"
    ),
    "FLOP/s": lambda value: f"{number_text(value / 1e12)} TFLOPS",
}
_UNIT_SUFFIXES = {
    "_bytes_per_s": "bytes/s",
    "_s_per_byte": "s/byte",
    "_flops_per_s": "FLOP/s",
    "_bytes": "bytes",
    "_s": "s",
}


def _binary(symbol: str, swapped: bool = False) -> Callable[["Term", Num], Num]:
    def apply(term: "Term", other: Num) -> Num:
        left, right = (other, term) if swapped else (term, other)
        if not isinstance(other, Term):  # a switch that is on or off should leave no trace
            if other == 0 and (symbol == "×" or (symbol == "/" and swapped)):
                return 0
            neutral = 0 if symbol in "+−" else 1
            if other == neutral and symbol != "mod" and (not swapped or symbol in "+×"):
                return term
        return Term(_OPERATORS[symbol][0](plain(left), plain(right)), symbol=symbol, operands=(left, right))

    return apply


def _comparison(compare: Callable[[Any, Any], Any]) -> Callable[["Term", Num], bool]:
    return lambda term, other: bool(compare(term.value, plain(other)))


class Term:
    __array_ufunc__ = None  # makes numpy's scalars leave the arithmetic to this class

    def __init__(
        self,
        value: float,
        name: str = "",
        unit: str = "",
        symbol: str = "",
        operands: tuple[Num, ...] = (),
        note: str = "",
    ) -> None:
        self.value = value
        self.name = name
        self.unit = unit
        self.symbol = symbol
        self.operands = operands
        self.note = note

    __add__, __radd__ = _binary("+"), _binary("+", swapped=True)
    __sub__, __rsub__ = _binary("−"), _binary("−", swapped=True)
    __mul__, __rmul__ = _binary("×"), _binary("×", swapped=True)
    __truediv__, __rtruediv__ = _binary("/"), _binary("/", swapped=True)
    __pow__, __rpow__ = _binary("^"), _binary("^", swapped=True)
    __mod__ = _binary("mod")
    __lt__, __le__ = _comparison(operator.lt), _comparison(operator.le)
    __gt__, __ge__ = _comparison(operator.gt), _comparison(operator.ge)
    __eq__, __ne__ = _comparison(operator.eq), _comparison(operator.ne)  # pyright: ignore[reportAssignmentType]

    def __float__(self) -> float:
        return float(self.value)

    def __bool__(self) -> bool:
        return bool(self.value)

    def value_text(self) -> str:
        return _UNIT_TEXTS.get(self.unit, lambda value: f"{number_text(value)} {self.unit}".strip())(self.value)


def plain(value: Num) -> Any:
    return value.value if isinstance(value, Term) else value


def let(name: str, value: Num, unit: str = "", note: str = "") -> Num:
    """Names a step. `note` is an assumption that the reader of the derivation should know."""
    return Term(value.value, name, unit, "=", (value,), note) if isinstance(value, Term) else value


def given(name: str, value: Num, unit: str = "", note: str = "") -> Term:
    return Term(float(value), name, unit, note=note)


def _function(symbol: str, on_arrays: Callable[..., Any], on_numbers: Callable[..., Any]) -> Callable[..., Num]:
    def apply(*operands: Num) -> Num:
        for operand in operands:
            if isinstance(operand, np.ndarray):
                return on_arrays(*operands)
            if isinstance(operand, Term):
                return Term(on_numbers(*map(plain, operands)), symbol=symbol, operands=operands)
        return on_numbers(*operands)

    return apply


def _norm6(first: Any, second: Any) -> Any:
    first_cubed, second_cubed = first * first * first, second * second * second  # on arrays, far quicker than **
    return (first_cubed * first_cubed + second_cubed * second_cubed) ** (1 / 6)


maximum = _function("max", np.maximum, max)
minimum = _function("min", np.minimum, min)
sqrt = _function("√", np.sqrt, math.sqrt)
floor = _function("floor", np.floor, lambda value: float(np.floor(value)))
ceil = _function("ceil", np.ceil, lambda value: float(np.ceil(value)))
log2 = _function("log2", np.log2, lambda value: float(np.log2(value)))
ln = _function("ln", lambda values: _LN_2 * np.log2(values), lambda value: _LN_2 * float(np.log2(value)))
# Smooth maxima, for two limits that partly overlap. They have no corner, so figures do not jump during a drag.
norm2 = _function("2-norm", lambda first, second: np.sqrt(first * first + second * second), math.hypot)
norm3 = _function("3-norm", lambda a, b: np.cbrt(a * a * a + b * b * b), lambda a, b: math.cbrt(a**3 + b**3))
norm6 = _function("6-norm", _norm6, _norm6)


def where(condition: Any, if_true: Num, if_false: Num) -> Num:
    if isinstance(condition, np.ndarray):
        return np.where(condition, plain(if_true), plain(if_false))
    return if_true if condition else if_false


def is_ever(value: Num) -> bool:
    """Whether it is other than zero anywhere."""
    return bool(value.any() if isinstance(value, np.ndarray) else value)


class _Traced:
    def __init__(self, source: Any) -> None:
        self._source = source

    def __getattr__(self, attribute: str) -> Any:
        value = getattr(self._source, attribute)
        if isinstance(value, bool | np.bool_) or not isinstance(value, int | float | np.number):
            return value
        suffix = next((suffix for suffix in _UNIT_SUFFIXES if attribute.endswith(suffix)), "")
        name = attribute.removesuffix(suffix) if suffix != "_bytes" else attribute
        return given(name.replace("_", " "), float(value), _UNIT_SUFFIXES.get(suffix, ""))


Source = TypeVar("Source")


def traced(source: Source) -> Source:
    """A stand-in whose numeric attributes are named Terms. Flags and text stay as they are."""
    return cast(Source, _Traced(source))


class Step(NamedTuple):
    name: str
    formula: str
    with_values: str
    result: str


def _write(term: Num, leaf: Callable[[Term], str], lowest_rank: int = _SUM) -> str:
    if not isinstance(term, Term):
        return "(1/3)" if term == 1 / 3 else f"{float(term):,.10g}"
    if term.name:
        return leaf(term)
    if term.symbol not in _OPERATORS:
        return f"{term.symbol}({', '.join(_write(operand, leaf) for operand in term.operands)})"
    rank = _OPERATORS[term.symbol][1]
    # An operand of the same rank needs brackets on the left of a power, and on the right of all but + and ×.
    left = _write(term.operands[0], leaf, rank + 1 if term.symbol == "^" else rank)
    right = _write(term.operands[1], leaf, rank if term.symbol in "+×" else rank + 1)
    text = f"{left}^{right}" if term.symbol == "^" else f"{left} {term.symbol} {right}"
    return f"({text})" if rank < lowest_rank else text


def _named_terms(term: Num, seen: set[int]) -> Iterator[Term]:
    if isinstance(term, Term) and id(term) not in seen:
        seen.add(id(term))
        if term.name:
            yield term
        if term.value or not term.name:  # how a zero came about is of no interest
            for operand in term.operands:
                yield from _named_terms(operand, seen)


def _step_of(term: Term) -> Step:
    (formula,) = term.operands
    return Step(term.name, _write(formula, lambda leaf: leaf.name), _write(formula, Term.value_text), term.value_text())


def steps_of(term: Num) -> tuple[list[Step], list[str]]:
    """The steps that lead to a result, the last one first, and the assumptions met on the way."""
    terms = list(_named_terms(term, set()))
    steps = [_step_of(each) for each in terms if each.operands and (each.value or each is term)]
    notes = [each.note for each in terms if each.note]
    return list(dict.fromkeys(steps)), list(dict.fromkeys(notes))
