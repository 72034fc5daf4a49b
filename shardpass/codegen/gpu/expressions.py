"""Constants, scalar functions and index expressions as C expressions that are defined for every input."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from shardpass.codegen.gpu.languages import Language
from shardpass_dialects.elements import F32, I32, I64, Element, Kind
from shardpass_dialects.kernel import Binary, Cast, Expr, Var, width_of

# In the templates, {0}, {1} and {2} are names, so they may be repeated. {f} is the math library's suffix.
_COMMON = {
    "eq": "{0} == {1}",
    "ne": "{0} != {1}",
    "lt": "{0} < {1}",
    "le": "{0} <= {1}",
    "gt": "{0} > {1}",
    "ge": "{0} >= {1}",
    "and": "{0} & {1}",
    "or": "{0} | {1}",
    "xor": "{0} ^ {1}",
    "select": "{0} ? {1} : {2}",
}
_FLOAT = {
    "add": "{0} + {1}",
    "subtract": "{0} - {1}",
    "multiply": "{0} * {1}",
    "divide": "{0} / {1}",
    "remainder": "fmod{f}({0}, {1})",
    "maximum": "{0} > {1} || {0} != {0} || ({0} == {1} && signbit({1})) ? {0} : {1}",
    "minimum": "{0} < {1} || {0} != {0} || ({0} == {1} && signbit({0})) ? {0} : {1}",
    "negate": "-{0}",
    "abs": "fabs{f}({0})",
    "floor": "floor{f}({0})",
    "ceil": "ceil{f}({0})",
    "round_nearest_even": "rint{f}({0})",
    "round_nearest_afz": "round{f}({0})",
    "sqrt": "sqrt{f}({0})",
    "rsqrt": "rsqrt{f}({0})",
    "cbrt": "cbrt{f}({0})",
    "log": "log{f}({0})",
    "log_plus_one": "log1p{f}({0})",
    "exponential": "exp{f}({0})",
    "exponential_minus_one": "expm1{f}({0})",
    "logistic": "1 / (1 + exp{f}(-{0}))",
    "tanh": "tanh{f}({0})",
    "erf": "erf{f}({0})",
    "sine": "sin{f}({0})",
    "cosine": "cos{f}({0})",
    "tan": "tan{f}({0})",
    "power": "pow{f}({0}, {1})",
    "atan2": "atan2{f}({0}, {1})",
}
# Arithmetic wraps only in {word}, an unsigned type that C does not promote to int.
_UNSIGNED = {
    "add": "({word}){0} + ({word}){1}",
    "subtract": "({word}){0} - ({word}){1}",
    "multiply": "({word}){0} * ({word}){1}",
    "divide": "{1} == 0 ? ~({word})0 : {0} / {1}",
    "remainder": "{1} == 0 ? {0} : {0} % {1}",
    "maximum": "{0} > {1} ? {0} : {1}",
    "minimum": "{0} < {1} ? {0} : {1}",
    "negate": "0 - ({word}){0}",
    "abs": "{0}",
    "not": "~{0}",
    "shift_left": "({unsigned}){1} < {bits} ? ({word}){0} << {1} : 0",
    "shift_right_logical": "({unsigned}){1} < {bits} ? ({unsigned}){0} >> {1} : 0",
    "shift_right_arithmetic": "({signed}){0} >> (({unsigned}){1} < {bits} ? {1} : {bits} - 1)",
    "popcnt": "{popcount}(({word})({unsigned}){0})",
    "count_leading_zeros": "{leading_zeros}(({word})({unsigned}){0}) - {spare_bits}",
}
_SIGNED = {
    **_UNSIGNED,
    "divide": "{1} == 0 ? -1 : {1} == -1 ? ({signed})(0 - ({word}){0}) : {0} / {1}",
    "remainder": "{1} == 0 ? {0} : {1} == -1 ? 0 : {0} % {1}",
    "abs": "{0} < 0 ? 0 - ({word}){0} : ({word}){0}",
}
_TEMPLATES = {
    Kind.BOOL: {**_COMMON, "not": "!{0}"},
    Kind.FLOAT: _COMMON | _FLOAT,
    Kind.UNSIGNED: _COMMON | _UNSIGNED,
    Kind.SIGNED: _COMMON | _SIGNED,
}


def type_name(element: Element) -> str:
    return "bool" if element.kind is Kind.BOOL else element.name


def apply(language: Language, function: str, names: Sequence[str], operand: Element, result: Element) -> str:
    """One of the kernel dialect's `FUNCTIONS`. Assigning the expression converts it to `result`."""
    if function == "convert":
        return _convert(names[0], operand, result)
    if function == "bitcast":
        return _bitcast(language, names[0], operand, result)
    word_bits = max(operand.bits, 32)
    word = f"ui{word_bits}"
    return _TEMPLATES[operand.kind][function].format(
        *names,
        f=math_suffix(language, operand),
        bits=operand.bits,
        signed=f"i{operand.bits}",
        unsigned=f"ui{operand.bits}",
        word=word,
        spare_bits=word_bits - operand.bits,
        popcount=language.intrinsics["popcount", word],
        leading_zeros=language.intrinsics["leading_zeros", word],
    )


def math_suffix(language: Language, element: Element) -> str:
    return language.f32_suffix if element is F32 else ""


def _convert(name: str, operand: Element, result: Element) -> str:
    cast = f"({result.name}){name}"
    if operand.kind is not Kind.FLOAT or result.kind is Kind.FLOAT:
        return cast
    limits = np.iinfo(result.dtype)
    too_low = f"{name} <= {_number(limits.min, operand)} ? {_number(limits.min, result)}"
    too_high = f"{name} >= {_number(limits.max + 1, operand)} ? {_number(limits.max, result)}"
    return f"{name} != {name} ? 0 : {too_low} : {too_high} : {cast}"


def _bitcast(language: Language, name: str, operand: Element, result: Element) -> str:
    if (operand.kind is Kind.FLOAT) == (result.kind is Kind.FLOAT):
        return name
    if operand.kind is Kind.FLOAT:
        return f"{language.intrinsics['to_bits', operand.name]}({name})"
    return f"{language.intrinsics['from_bits', f'i{operand.bits}']}((i{operand.bits}){name})"


def constant(language: Language, value: np.ndarray[Any, Any], element: Element) -> str:
    """Exact, down to the sign and payload of a NaN."""
    if element.kind is Kind.FLOAT and np.isnan(value):
        bits = I32 if element is F32 else I64
        return _bitcast(language, _number(value.view(bits.dtype).item(), bits), bits, element)
    return _number(value.item(), element)


def _number(value: float, element: Element) -> str:
    if element.kind is not Kind.FLOAT:
        return _integer(int(value))
    if math.isinf(value):
        return "INFINITY" if value > 0 else "-INFINITY"
    return f"{float(value)!r}f" if element is F32 else repr(float(value))


def _integer(value: int) -> str:
    if value in (-(2**31), -(2**63)):  # C negates a literal, which would be too large for the type
        return f"({value + 1} - 1)"
    return f"{value}u" if value >= 2**63 else str(value)


def identity(combiner: str, element: Element) -> str:
    """The value that `combiner` leaves any other unchanged by."""
    if element.kind is Kind.FLOAT:
        least, greatest = -math.inf, math.inf
    else:
        least, greatest = np.iinfo(element.dtype).min, np.iinfo(element.dtype).max
    all_ones = -1 if element.kind is Kind.SIGNED else greatest
    values = {"add": -0.0, "multiply": 1, "maximum": least, "minimum": greatest, "and": all_ones, "or": 0, "xor": 0}
    return _number(values[combiner], element)


def index(expr: Expr, names: Sequence[str], widths: Sequence[int]) -> str:
    """`names` and `widths` are those of the op's variables."""

    def operand(inner: Expr) -> str:
        text = index(inner, names, widths)
        return f"({text})" if isinstance(inner, Binary) else text

    match expr:
        case Var(position):
            return names[position]
        case Cast(bits, inner):
            return f"(i{bits}){operand(inner)}"
        case Binary("min" | "max" as function, left, right):
            word = f"i{_word_bits(expr, widths)}"  # both languages overload these, so the two types must agree
            return f"{function}(({word}){operand(left)}, ({word}){operand(right)})"
        case Binary("/" | "%" as operator, left, right):
            word = f"i{_word_bits(expr, widths)}"  # unsigned division by a constant takes fewer instructions
            return f"({word})((u{word}){operand(left)} {operator} {operand(right)})"
        case Binary(operator, left, right):
            widened = "" if width_of(expr, widths) else "(i64)"
            return f"{widened}{operand(left)} {operator} {operand(right)}"
        case _:
            return _integer(expr)


def _word_bits(expr: Expr, widths: Sequence[int]) -> int:
    return max(width_of(expr, widths) or 64, 32)
