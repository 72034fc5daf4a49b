"""Elementary functions: inline vector code for f32, and the C library, a lane at a time, for the rest.

Each inline function reduces its argument to a small range and evaluates a polynomial there.
tools/fit_polynomials.py gives the coefficients, and docs/cpu.md the errors in ulps.
"""

import math
from collections.abc import Callable, Sequence

from .values import F32, F64, I32, I64, Operand, Value, same_lanes

# Lowest power first.
_EXPM1 = (0.49999997, 0.16666543, 0.0416672, 0.008366541, 0.0013882526)  # (e^r - 1 - r) / r²
_LOG1P = (  # (log(1 + f) - f) / f²
    *(-0.49999988, 0.33333325, -0.25001583, 0.20001975, -0.16609077),
    *(0.14181805, -0.13243015, 0.12904574, -0.07621883),
)
_SINE = (-0.1666666, 0.008333066, -0.0001980952, 2.6055857e-06)  # (sin x - x) / x³, in x²
_ERF = (0.12837917, -0.37612626, 0.112835854, -0.026853811, 0.005188326, -0.0008010176, 7.8537996e-05)  # in x²
_LOG_ERFC = (-1.8496056, -2.6389668, -0.8431176, -0.041503504, 0.009895471, -0.0018293903, 0.00018638089)  # in x - 1
_ARCTANGENT = (  # (atan x - x) / x³, in x²
    *(-0.33333153, 0.19993773, -0.14211053, 0.10665993),
    *(-0.07552185, 0.043211482, -0.016367674, 0.0029206234),
)

# A constant in two parts. The first has few bits, so that its product with a whole number is exact.
_LN2_HIGH = round(math.log(2) * 2**15) / 2**15
_LN2_LOW = math.log(2) - _LN2_HIGH
_PI_HIGH = round(math.pi * 2**30) / 2**30
_PI_LOW = (math.pi - _PI_HIGH) + math.sin(math.pi)  # the sine is what the double lacks of pi

_MANTISSA_BITS, _BIAS = 23, 127
# A sum with one of these, in f32 or f64, is rounded to a whole number, which can be read from its low bits.
_ROUNDER, _WIDE_ROUNDER = 1.5 * 2.0**23, 1.5 * 2.0**52
_EXP_UNDERFLOW, _EXP_OVERFLOW = -103.98, 89.0
_LARGEST_INLINE_ANGLE = 2.0**20  # beyond it, multiples of _PI_HIGH are no longer exact


def _multiply_add(left: Value, right: Operand, addend: Operand) -> Value:
    return left.intrinsic("fmuladd", right, addend)


def _polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    total = x.like(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = _multiply_add(total, x, coefficient)
    return total


def _at_most(x: Value, limit: float) -> Value:
    """Keeps a NaN, and is one instruction where an IEEE minimum is several."""
    return (x > limit).select(limit, x)


def _power_of_two(exponent: Value) -> Value:
    return ((exponent + _BIAS) << _MANTISSA_BITS).bits_as(F32)


def _split_exponential(x: Value) -> tuple[Value, Value]:
    """The whole number n, and the q near zero, for which e^x = 2^n (1 + q)."""
    shifted = _multiply_add(x, math.log2(math.e), _ROUNDER)
    whole = shifted - _ROUNDER
    rest = _multiply_add(whole, -_LN2_LOW, _multiply_add(whole, -_LN2_HIGH, x))
    return shifted.bits_as(I32) - 0x4B400000, _multiply_add(_polynomial(rest, _EXPM1), rest * rest, rest)


def _exp(x: Value) -> Value:
    # Reaching zero by underflow would take the processor's slow path, and masked softmaxes are full of -inf.
    vanishes = x < _EXP_UNDERFLOW
    exponent, fraction = _split_exponential(vanishes.select(0, _at_most(x, _EXP_OVERFLOW)))
    half = exponent >> 1  # 2^n is no normal number at the ends of the range, but its square root is
    scale = _power_of_two(half)
    return vanishes.select(0, _multiply_add(fraction, scale, scale) * _power_of_two(exponent - half))


def _moderate_expm1(x: Value) -> Value:
    """For |x| < 80."""
    exponent, fraction = _split_exponential(x)
    scale = _power_of_two(exponent)
    return _multiply_add(fraction, scale, scale - 1)


def _expm1(x: Value) -> Value:
    near = _moderate_expm1(x).intrinsic("copysign", x)
    return (x.intrinsic("fabs") < 20).select(near, _exp(x) - 1)


def _tanh(x: Value) -> Value:
    magnitude = _at_most(x.intrinsic("fabs"), 10)
    grown = _moderate_expm1(magnitude + magnitude)
    return (grown / (grown + 2)).intrinsic("copysign", x)


def logistic(x: Value) -> Value:
    small = evaluate("exp", -x.intrinsic("fabs"))
    return (x < 0).select(small, 1) / (small + 1)


def _log(x: Value) -> Value:
    is_subnormal = x < 2.0**-126
    root_half = 0x3F3504F3  # taking these bits away leaves the exponent for a mantissa in [√½, √2)
    bits = is_subnormal.select(x * 2.0**_MANTISSA_BITS, x).bits_as(I32) - root_half
    exponent = (bits >> _MANTISSA_BITS).to(F32)
    exponent = is_subnormal.select(exponent - _MANTISSA_BITS, exponent)
    fraction = ((bits & (1 << _MANTISSA_BITS) - 1) + root_half).bits_as(F32) - 1
    small_part = _multiply_add(_polynomial(fraction, _LOG1P), fraction * fraction, exponent * _LN2_LOW)
    result = _multiply_add(exponent, _LN2_HIGH, small_part + fraction)
    outside = x.equals(0).select(-math.inf, (x < 0).select(math.nan, x))
    return ((x > 0) & (x < math.inf)).select(result, outside)


def _log1p(x: Value) -> Value:
    rounded = x + 1
    correction = ((rounded > 0) & (x < 2.0**24)).select((x - (rounded - 1)) / rounded, 0)
    return rounded.equals(1).select(x, _log(rounded) + correction)


def _erf(x: Value) -> Value:
    magnitude = _at_most(x.intrinsic("fabs"), 4)
    near = _multiply_add(_polynomial(magnitude * magnitude, _ERF), magnitude, magnitude)
    exponent, fraction = _split_exponential(_polynomial(magnitude - 1, _LOG_ERFC))
    scale = _power_of_two(exponent)
    far = 1 - _multiply_add(fraction, scale, scale)
    return (magnitude >= 1).select(far, near).intrinsic("copysign", x)


def _sinusoid(x: Value, name: str, half_turns: float) -> Value:
    """sin(x + half_turns * pi). The angle is reduced in f64, which keeps results near zero accurate."""
    wide = x.to(F64)
    shifted = _multiply_add(wide, 1 / math.pi, half_turns) + _WIDE_ROUNDER
    multiple = shifted - _WIDE_ROUNDER - half_turns
    rest = _multiply_add(multiple, -_PI_LOW, _multiply_add(multiple, -_PI_HIGH, wide)).to(F32)
    square = rest * rest
    sine = _multiply_add(_polynomial(square, _SINE) * square, rest, rest).intrinsic("copysign", rest)
    flipped = (sine.bits_as(I32) ^ shifted.bits_as(I64).to(I32) << 31).bits_as(F32)
    return _patched(flipped, x.intrinsic("fabs") > _LARGEST_INLINE_ANGLE, name, x)


def _atan2(y: Value, x: Value) -> Value:
    rise, run = y.intrinsic("fabs"), x.intrinsic("fabs")
    is_steep = rise > run
    ratio = is_steep.select(run, rise) / is_steep.select(rise, run)
    ratio = rise.equals(run).select(rise.equals(0).select(0, x.like(1)), ratio)  # 0/0 and inf/inf
    square = ratio * ratio
    angle = _multiply_add(_polynomial(square, _ARCTANGENT) * square, ratio, ratio)
    angle = is_steep.select(math.pi / 2 - angle, angle)
    return (x.bits_as(I32) < 0).select(math.pi - angle, angle).intrinsic("copysign", y)


def _pow(x: Value, y: Value) -> Value:
    """e^(y log|x|), in f64 because the product magnifies the error of the logarithm."""
    magnitude = x.intrinsic("fabs")
    root_half = 0x3FE6A09E667F3BCD
    bits = magnitude.to(F64).bits_as(I64) - root_half
    mantissa = ((bits & (1 << 52) - 1) + root_half).bits_as(F64)
    ratio = (mantissa - 1) / (mantissa + 1)
    logarithm = _polynomial(ratio * ratio, [2 / odd for odd in range(1, 15, 2)]) * ratio  # twice the artanh
    exponent = _multiply_add((bits >> 52).to(I32).to(F64), math.log(2), logarithm) * y.to(F64)
    exponent = -_at_most(-_at_most(exponent, 200), 200)
    shifted = _multiply_add(exponent, math.log2(math.e), _WIDE_ROUNDER)
    rest = _multiply_add(shifted - _WIDE_ROUNDER, -math.log(2), exponent)
    scale = ((shifted.bits_as(I64) + 1023) << 52).bits_as(F64)
    result = (_polynomial(rest, [1 / math.factorial(power) for power in range(9)]) * scale).to(F32)

    is_whole, is_not_even = y.intrinsic("floor").equals(y), ((y * 0.5).intrinsic("floor") * 2).differs(y)
    result = ((x < 0) & is_not_even).select(is_whole.select(-result, math.nan), result)
    result = x.equals(0).select((is_whole & is_not_even).select(x, 0), result)
    is_usual = (magnitude < math.inf) & (y.intrinsic("fabs") < math.inf) & (x.differs(0) | (y > 0))
    return _patched(result, ~is_usual, "pow", x, y)


def _patched(result: Value, is_unusual: Value, name: str, *operands: Value) -> Value:
    """`result`, with the C library's answer in the lanes that are unusual."""
    [patched] = result.function.branch(
        is_unusual.any(), lambda: [is_unusual.select(_call_library(name, *operands), result)], lambda: [result]
    )
    return patched


def _call_library(name: str, *operands: Value) -> Value:
    """Applies the C library's function `name`, or its f32 twin, to each lane."""
    function, scalar = operands[0].function, operands[0].scalar
    callee = function.external(name + "f" * (scalar == F32), scalar.spell(), [scalar] * len(operands))

    def call(arguments: Sequence[Value]) -> str:
        return f"call {scalar.spell()} {callee.name}({', '.join(map(str, arguments))})"

    lanes = max(operand.lanes for operand in operands)
    if lanes == 1:
        return function.pure(call(operands), scalar, 1, *operands)
    slots = [function.stack(lanes * scalar.bytes) for _ in operands]
    for operand, slot in zip(same_lanes(*operands), slots, strict=True):
        function.store(operand, slot)

    @function.loop(0, lanes)
    def _(lane: Value) -> None:
        arguments = [function.load(slot.offset(lane, scalar), scalar) for slot in slots]
        function.store(function.compute(call(arguments), scalar), slots[0].offset(lane, scalar))

    return function.load(slots[0], scalar, lanes)


_INLINE: dict[str, Callable[..., Value]] = {
    "exp": _exp,
    "expm1": _expm1,
    "log": _log,
    "log1p": _log1p,
    "tanh": _tanh,
    "erf": _erf,
    "atan2": _atan2,
    "pow": _pow,
    "sin": lambda x: _sinusoid(x, "sin", 0),
    "cos": lambda x: _sinusoid(x, "cos", 0.5),
}


def evaluate(name: str, *operands: Value) -> Value:
    """The function that the C library calls `name`."""
    if operands[0].scalar == F32 and name in _INLINE:
        return _INLINE[name](*operands)
    return _call_library(name, *operands)
