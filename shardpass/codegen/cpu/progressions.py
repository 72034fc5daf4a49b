"""How an index changes from one lane of a vector to the next.

That decides how memory is read: one element for all lanes, a run of neighbours, or a gather.
"""

import functools
import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from xdsl.ir import SSAValue

from shardpass_dialects.kernel import Cast, Expr, Var


class Progression(NamedTuple):
    """Lane i holds `first + i * stride`, for a `first` that is a multiple of `alignment`."""

    stride: int
    alignment: int = 1


UNIFORM = Progression(0)

Variation = Mapping[SSAValue, Progression | None]
"""The values that differ between lanes. Those that follow no progression have None."""


def progression_of(expr: Expr, variables: Sequence[SSAValue], variation: Variation, lanes: int) -> Progression | None:
    return _progression(expr, tuple(variation.get(variable, UNIFORM) for variable in variables), lanes)


@functools.lru_cache(maxsize=1 << 14)
def _progression(expr: Expr, variables: tuple[Progression | None, ...], lanes: int) -> Progression | None:
    if isinstance(expr, int):
        return Progression(0, abs(expr))
    if isinstance(expr, Var):
        return variables[expr.position]
    if isinstance(expr, Cast):
        return _progression(expr.operand, variables, lanes)
    left, right = _progression(expr.left, variables, lanes), _progression(expr.right, variables, lanes)
    if left is None or right is None:
        return None
    common = math.gcd(left.alignment, right.alignment)
    match expr.operator:
        case "+":
            return Progression(left.stride + right.stride, common)
        case "-":
            return Progression(left.stride - right.stride, common)
        case "*":
            return _product(expr.left, left, expr.right, right)
        case "/" | "%" if stays_in_block(left, common, lanes):
            return UNIFORM if expr.operator == "/" else Progression(left.stride, common)
        case _:
            return Progression(0, common) if left.stride == right.stride == 0 else None


def _product(left_expr: Expr, left: Progression, right_expr: Expr, right: Progression) -> Progression | None:
    alignment = left.alignment * right.alignment
    if isinstance(right_expr, int):
        return Progression(left.stride * right_expr, alignment)
    if isinstance(left_expr, int):
        return Progression(left_expr * right.stride, alignment)
    return Progression(0, alignment) if left.stride == right.stride == 0 else None


def stays_in_block(index: Progression, block: int, lanes: int) -> bool:
    """Whether all lanes lie between the same two multiples of `block`."""
    return 0 <= index.stride * (lanes - 1) < math.gcd(index.alignment, block)
