"""Index expressions: signed integer arithmetic over an op's `variables`.

It is undefined to use an expression whose value, or that of a part or a cast of it, does not fit its width.
"""

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

from xdsl.utils.exceptions import VerifyException

WIDTHS = (8, 16, 32, 64)
OPERATORS = ("+", "-", "*", "/", "%", "min", "max")


class Var(NamedTuple):
    """One of the op's `variables`: a loop variable, a scalar parameter or loaded data, of a signed integer type."""

    position: int


class Cast(NamedTuple):
    """Sign-extends or truncates."""

    bits: int
    operand: "Expr"


class Binary(NamedTuple):
    """Both sides have one width, which a constant takes from the other side.

    The operators are `+`, `-`, `*`, `/`, `%`, `min` and `max`. The right of `/` and `%` is a positive constant. Their
    left is not negative wherever the result matters, so a backend may use unsigned division.
    """

    operator: str
    left: "Expr"
    right: "Expr"


Expr: TypeAlias = int | Var | Cast | Binary
"""An expression with no variable is 64 bits wide."""


def positions_in(expr: Expr) -> list[int]:
    """Those of the variables, from left to right, with repeats."""
    match expr:
        case Var(position):
            return [position]
        case Cast(_, operand):
            return positions_in(operand)
        case Binary(_, left, right):
            return positions_in(left) + positions_in(right)
        case _:
            return []


def width_of(expr: Expr, widths: Sequence[int]) -> int | None:
    """The bits of `expr`, given those of the variables; None for a constant, which takes them from its context."""
    match expr:
        case Var(position):
            return widths[position]
        case Cast(bits, _):
            return bits
        case Binary(_, left, right):
            return width_of(left, widths) or width_of(right, widths)
        case _:
            return None


def common_width(exprs: Sequence[Expr], widths: Sequence[int]) -> int:
    """The bits of expressions that must have one width."""
    return next(filter(None, (width_of(expr, widths) for expr in exprs)), 64)


def check_expressions(exprs: Sequence[Expr], widths: Sequence[int]) -> None:
    """Verifies expressions that must have one width."""
    if any(not 0 <= position < len(widths) for expr in exprs for position in positions_in(expr)):
        raise VerifyException(f"has {len(widths)} variables, but its index uses another")
    for expr in exprs:
        _check(expr, common_width(exprs, widths), widths)


def _check(expr: Expr, bits: int, widths: Sequence[int]) -> None:
    if (own := width_of(expr, widths)) not in (None, bits):
        raise VerifyException(f"mixes i{bits} and i{own} in an index; write a cast such as i{bits}(...)")
    match expr:
        case int() if not -(2 ** (bits - 1)) <= expr < 2 ** (bits - 1):
            raise VerifyException(f"has the constant {expr} in an index of type i{bits}")
        case Cast(_, operand):
            if bits not in WIDTHS:
                raise VerifyException(f"casts an index to i{bits}")
            _check(operand, common_width([operand], widths), widths)
        case Binary(operator, left, right):
            if operator not in OPERATORS:
                raise VerifyException(f"has the unknown operator {operator!r} in an index")
            if operator in "/%" and not (isinstance(right, int) and right > 0):
                raise VerifyException("divides an index by something other than a positive constant")
            _check(left, bits, widths)
            _check(right, bits, widths)
