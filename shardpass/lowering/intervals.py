"""Interval analysis of index expressions, in exact integers: nothing here wraps."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from shardpass_dialects.elements import Element, Kind
from shardpass_dialects.kernel import Binary, Cast, Expr, Var


class Interval(NamedTuple):
    """Both ends are included."""

    low: int
    high: int

    def fits(self, bits: int) -> bool:
        """As a signed integer."""
        return -(2 ** (bits - 1)) <= self.low and self.high < 2 ** (bits - 1)

    @property
    def extreme(self) -> int:
        """The end that needs more bits."""
        return self.low if -self.low - 1 > self.high else self.high


def range_of(element: Element) -> Interval:
    """Every value of an integer or boolean type."""
    if element.kind is Kind.SIGNED:
        return Interval(-(2 ** (element.bits - 1)), 2 ** (element.bits - 1) - 1)
    return Interval(0, 2**element.bits - 1)


def _multiply(x: Interval, y: Interval) -> Interval:
    corners = [a * b for a in x for b in y]
    return Interval(min(corners), max(corners))


def _dividend(x: Interval) -> Interval:
    """The dialect promises that a dividend is not negative wherever the result matters."""
    return Interval(max(x.low, 0), max(x.high, 0))


def _divide(x: Interval, divisor: Interval) -> Interval:
    low, high = _dividend(x)
    return Interval(low // divisor.high, high // divisor.low)


def _remainder(x: Interval, divisor: Interval) -> Interval:
    (low, high), modulus = _dividend(x), divisor.high
    return Interval(low % modulus, high % modulus) if low // modulus == high // modulus else Interval(0, modulus - 1)


_RULES: dict[str, Callable[[Interval, Interval], Interval]] = {
    "+": lambda x, y: Interval(x.low + y.low, x.high + y.high),
    "-": lambda x, y: Interval(x.low - y.high, x.high - y.low),
    "*": _multiply,
    "/": _divide,
    "%": _remainder,
    "min": lambda x, y: Interval(min(x.low, y.low), min(x.high, y.high)),
    "max": lambda x, y: Interval(max(x.low, y.low), max(x.high, y.high)),
}


def interval_of(expr: Expr, variables: Sequence[Interval]) -> Interval:
    """Holds every value of `expr`. It is exact unless a variable is used twice or a remainder is taken."""
    match expr:
        case Var(position):
            return variables[position]
        case Cast(_, operand):
            return interval_of(operand, variables)
        case Binary(operator, left, right):
            return _RULES[operator](interval_of(left, variables), interval_of(right, variables))
        case _:
            return Interval(expr, expr)
