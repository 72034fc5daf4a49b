"""Elementwise functions, with NumPy's broadcasting and promotion. A function of floats makes float64 of integers."""

import math
from collections.abc import Callable

from xdsl.ir import Operation

from shardpass.frontend.context import builder, error
from shardpass.frontend.operands import aligned, as_float, asarray, astype, promoted
from shardpass.frontend.tensor import Tensor, TensorLike, element_in, value_in
from shardpass_dialects import chlo
from shardpass_dialects import stablehlo as hlo
from shardpass_dialects.elements import F64, I1, Kind

_Unary = Callable[[TensorLike], Tensor]
_Binary = Callable[[TensorLike, TensorLike], Tensor]

_ANY = (Kind.BOOL, Kind.SIGNED, Kind.UNSIGNED, Kind.FLOAT)
_BITS, _NUMBERS, _INTEGERS = _ANY[:3], _ANY[1:], _ANY[1:3]
_MAX_UNROLLED_POWER = 8


def _apply(kind: type[Operation], kinds: tuple[Kind, ...], *operands: TensorLike) -> Tensor:
    tensors = promoted(*operands)
    if element_in(tensors[0]).kind not in kinds:
        raise error(f"{kind.name} does not take {tensors[0].dtype}")
    values = aligned(*tensors)
    return Tensor(builder().value(kind, values, values[0].type))


def _binary(kind: type[Operation], kinds: tuple[Kind, ...] = _ANY) -> _Binary:
    return lambda x1, x2: _apply(kind, kinds, x1, x2)


def _of_floats(kind: type[Operation]) -> _Unary:
    return lambda x: _apply(kind, _ANY, as_float(x))


def _of_float_pairs(kind: type[Operation]) -> _Binary:
    """Promoting with a float from the start lets `uint8 / 256` work, although 256 is no uint8."""
    return lambda x1, x2: _apply(kind, _ANY, *promoted(x1, x2, 0.0)[:2])


def _rounding(kind: type[Operation]) -> _Unary:
    def rounded(x: TensorLike) -> Tensor:
        x = asarray(x)
        return _apply(kind, _ANY, x) if element_in(x).kind is Kind.FLOAT else x

    return rounded


def _comparison(direction: str) -> _Binary:
    def compare(x1: TensorLike, x2: TensorLike) -> Tensor:
        operands = promoted(x1, x2)
        if element_in(operands[0]) is F64 and all(element_in(asarray(x)).is_integer for x in (x1, x2)):
            raise error("no type holds both uint64 and signed integers exactly; convert one side with astype")
        return Tensor(builder().compare(direction, *aligned(*operands)))

    return compare


def _logical(kind: type[Operation]) -> _Binary:
    return lambda x1, x2: _apply(kind, _BITS, astype(x1, bool), astype(x2, bool))


add = _binary(hlo.AddOp)
subtract = _binary(hlo.SubtractOp, _NUMBERS)
multiply = _binary(hlo.MulOp)
maximum = _binary(hlo.MaxOp)
minimum = _binary(hlo.MinOp)
divide = _of_float_pairs(hlo.DivOp)
atan2 = _of_float_pairs(hlo.Atan2Op)

exp = _of_floats(hlo.ExpOp)
expm1 = _of_floats(hlo.Expm1Op)
log = _of_floats(hlo.LogOp)
log1p = _of_floats(hlo.Log1pOp)
sqrt = _of_floats(hlo.SqrtOp)
rsqrt = _of_floats(hlo.RsqrtOp)
sin = _of_floats(hlo.SineOp)
cos = _of_floats(hlo.CosineOp)
tan = _of_floats(hlo.TanOp)
tanh = _of_floats(hlo.TanhOp)
sigmoid = _of_floats(hlo.LogisticOp)
erf = _of_floats(chlo.ErfOp)

floor = _rounding(hlo.FloorOp)
ceil = _rounding(hlo.CeilOp)
round = _rounding(hlo.RoundNearestEvenOp)

equal = _comparison("EQ")
not_equal = _comparison("NE")
less = _comparison("LT")
less_equal = _comparison("LE")
greater = _comparison("GT")
greater_equal = _comparison("GE")

bitwise_and = _binary(hlo.AndOp, _BITS)
bitwise_or = _binary(hlo.OrOp, _BITS)
bitwise_xor = _binary(hlo.XorOp, _BITS)
bitwise_left_shift = _binary(hlo.ShiftLeftOp, _INTEGERS)
logical_and = _logical(hlo.AndOp)
logical_or = _logical(hlo.OrOp)
logical_xor = _logical(hlo.XorOp)


def bitwise_right_shift(x1: TensorLike, x2: TensorLike) -> Tensor:
    x1, x2 = promoted(x1, x2)
    is_signed = element_in(x1).kind is Kind.SIGNED
    return _apply(hlo.ShiftRightArithmeticOp if is_signed else hlo.ShiftRightLogicalOp, _INTEGERS, x1, x2)


def bitwise_invert(x: TensorLike) -> Tensor:
    return _apply(hlo.NotOp, _BITS, x)


def logical_not(x: TensorLike) -> Tensor:
    return ~astype(x, bool)


def negative(x: TensorLike) -> Tensor:
    return _apply(hlo.NegOp, _NUMBERS, x)


def abs(x: TensorLike) -> Tensor:
    x = asarray(x)
    return x if element_in(x).kind in (Kind.BOOL, Kind.UNSIGNED) else _apply(hlo.AbsOp, _NUMBERS, x)


def sign(x: TensorLike) -> Tensor:
    x = asarray(x)
    return minimum(x, 1) if element_in(x).kind is Kind.UNSIGNED else _apply(hlo.SignOp, _NUMBERS, x)


def square(x: TensorLike) -> Tensor:
    return multiply(x, x)


def reciprocal(x: TensorLike) -> Tensor:
    return divide(1, x)


def log2(x: TensorLike) -> Tensor:
    return log(x) / math.log(2)


def log10(x: TensorLike) -> Tensor:
    return log(x) / math.log(10)


def isnan(x: TensorLike) -> Tensor:
    return not_equal(x, x)


def isfinite(x: TensorLike) -> Tensor:
    return Tensor(builder().unary(hlo.IsFiniteOp, value_in(as_float(x)), I1))


def isinf(x: TensorLike) -> Tensor:
    return ~(isfinite(x) | isnan(x))


def where(condition: TensorLike, x1: TensorLike, x2: TensorLike) -> Tensor:
    return Tensor(builder().select(*aligned(astype(condition, bool), *promoted(x1, x2))))


def clip(x: TensorLike, min: "TensorLike | None" = None, max: "TensorLike | None" = None) -> Tensor:
    raised = asarray(x) if min is None else maximum(x, min)
    return raised if max is None else minimum(raised, max)


def pow(x1: TensorLike, x2: TensorLike) -> Tensor:
    """A small whole exponent becomes a few products."""
    base, exponent = promoted(x1, x2)
    if isinstance(x2, int) and x2 < 0 and element_in(base).is_integer:
        raise error("an integer cannot be raised to a negative power")
    if isinstance(x2, int | float) and x2 in range(1, _MAX_UNROLLED_POWER + 1):
        return _whole_power(base, int(x2))
    return _apply(hlo.PowOp, _NUMBERS, base, exponent)


def _whole_power(base: Tensor, exponent: int) -> Tensor:
    if exponent == 1:
        return base
    even = square(_whole_power(base, exponent // 2))
    return even * base if exponent % 2 else even


def _truncated_remainder(x1: Tensor, x2: Tensor) -> tuple[Tensor, Tensor]:
    """StableHLO's remainder, and where its sign is not the divisor's, as Python's would be."""
    rest = _apply(hlo.RemOp, _NUMBERS, x1, x2)
    return rest, (rest != 0) & ((rest < 0) != (x2 < 0))


def remainder(x1: TensorLike, x2: TensorLike) -> Tensor:
    """Has the sign of `x2`. As in NumPy, an integer's remainder by zero is zero."""
    x1, x2 = promoted(x1, x2)
    rest, is_opposed = _truncated_remainder(x1, x2)
    rest = where(is_opposed, rest + x2, rest)
    return where(x2 == 0, 0, rest) if element_in(x1).is_integer else rest


def floor_divide(x1: TensorLike, x2: TensorLike) -> Tensor:
    x1, x2 = promoted(x1, x2)
    rest, is_opposed = _truncated_remainder(x1, x2)
    quotient = round(_apply(hlo.DivOp, _NUMBERS, x1 - rest, x2)) - astype(is_opposed, x1.dtype)
    return where(x2 == 0, 0 if element_in(x1).is_integer else floor(x1 / x2), quotient)
