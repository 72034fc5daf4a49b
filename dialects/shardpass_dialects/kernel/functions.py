"""The scalar functions of `kernel.apply`.

Each is defined for all inputs, and means what the StableHLO op of its name means: integers wrap, `x / 0` is all ones,
`x % 0` is `x`, the least integer over -1 is itself (remainder 0), a shift by the width or more (as unsigned) shifts
everything out, `maximum` and `minimum` pass NaN on and put -0.0 below 0.0, and `convert` rounds to nearest even, but
from a float to an integer truncates, saturates and sends NaN to 0. Each result is rounded: none is fused with the next.
"""

from collections.abc import Sequence
from typing import NamedTuple

from shardpass_dialects.elements import I1, Element, Kind
from shardpass_dialects.kernel.types import SCALARS


class Signature(NamedTuple):
    arity: int
    kinds: frozenset[Kind]
    """Of the operands, which share one type."""


_FLOAT = frozenset({Kind.FLOAT})
_INTEGER = frozenset({Kind.SIGNED, Kind.UNSIGNED})
_NUMBER = _FLOAT | _INTEGER
_BITS = _INTEGER | {Kind.BOOL}
_ANY = _NUMBER | _BITS

COMPARISONS = ("eq", "ne", "lt", "le", "gt", "ge")
"""These give an i1. Only `ne` holds for a NaN."""

FUNCTIONS = {
    **dict.fromkeys(("add", "subtract", "multiply", "divide", "remainder"), Signature(2, _NUMBER)),
    **dict.fromkeys(("maximum", "minimum", *COMPARISONS), Signature(2, _NUMBER)),
    **dict.fromkeys(("negate", "abs"), Signature(1, _NUMBER)),
    **dict.fromkeys(("and", "or", "xor"), Signature(2, _BITS)),
    "not": Signature(1, _BITS),
    **dict.fromkeys(("shift_left", "shift_right_logical", "shift_right_arithmetic"), Signature(2, _INTEGER)),
    **dict.fromkeys(("popcnt", "count_leading_zeros"), Signature(1, _INTEGER)),
    **dict.fromkeys(("floor", "ceil", "round_nearest_even", "round_nearest_afz"), Signature(1, _FLOAT)),
    **dict.fromkeys(("sqrt", "rsqrt", "cbrt", "log", "log_plus_one"), Signature(1, _FLOAT)),
    **dict.fromkeys(("exponential", "exponential_minus_one", "logistic", "tanh", "erf"), Signature(1, _FLOAT)),
    **dict.fromkeys(("sine", "cosine", "tan"), Signature(1, _FLOAT)),
    **dict.fromkeys(("power", "atan2"), Signature(2, _FLOAT)),
    "select": Signature(3, _ANY),  # the first operand is an i1
    "convert": Signature(1, _ANY),  # to any type but i1; an i1 gives 0 or 1
    "bitcast": Signature(1, _NUMBER),  # to a type of the same width
}

COMBINERS = ("add", "multiply", "maximum", "minimum", "and", "or", "xor")
"""The functions that may be applied in any order, by `kernel.reduce` and by collectives."""


def result_types(function: str, operands: Sequence[Element]) -> Sequence[Element]:
    """The types that `function` can give for these operands: none if it does not take them."""
    signature = FUNCTIONS.get(function)
    if signature is None or len(operands) != signature.arity or (function == "select" and operands[0] is not I1):
        return ()
    element, *others = operands[1:] if function == "select" else operands
    if element.kind not in signature.kinds or any(other is not element for other in others):
        return ()
    if function == "convert":
        return [scalar for scalar in SCALARS if scalar is not I1]
    if function == "bitcast":
        return [scalar for scalar in SCALARS if scalar.bits == element.bits]
    return (I1 if function in COMPARISONS else element,)


def can_combine(combiner: str, element: Element) -> bool:
    return combiner in COMBINERS and element is not I1 and element.kind in FUNCTIONS[combiner].kinds
