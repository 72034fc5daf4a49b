"""Numbers as MLIR writes them, and their exact bits."""

import functools
import math
import re
from collections.abc import Sequence
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shardpass_dialects.elements import Element, Kind, part_of

_DECIMAL_FLOAT = re.compile(r"-?[0-9]+\.[0-9]*(?:[eE][-+]?[0-9]+)?")
_INTEGER = re.compile(r"-?(?:0x[0-9a-fA-F]{1,64}|[0-9]{1,64})")
_BITS_PER_DIGIT = Fraction(196, 59)
_MOST_PADDING = 3
"""How many zeros LLVM writes to avoid an exponent."""


class NumeralError(ValueError):
    """A numeral that does not suit its type."""


def _storage(element: Element) -> np.dtype[Any]:
    return np.dtype(f"u{element.bytes}")


def _rounded(values: NDArray[np.float64], element: Element) -> NDArray[Any]:
    """Rounds once. Narrow types convert through f32, so that step rounds to odd, which keeps ties apart."""
    with np.errstate(all="ignore"):
        if element.bits >= 32:
            return values.astype(element.dtype)
        single = values.astype(np.float32)
        inexact = (single != values) & np.isfinite(single)
        toward_zero = single.view(np.uint32) - (inexact & (np.abs(single) > np.abs(values)))
        return (toward_zero | inexact).view(np.float32).astype(element.dtype)


def integer_value(numeral: str, bits: int, is_unsigned: bool) -> int:
    """A signless type takes both the signed and the unsigned reading of its bits."""
    if bits == 1 and numeral in ("true", "false"):
        return int(numeral == "true")
    if not _INTEGER.fullmatch(numeral):
        raise NumeralError(f"expected an integer, found '{numeral[:40]}'")
    value = int(numeral, 16 if "x" in numeral else 10)
    if not (0 if is_unsigned else -(2**bits // 2)) <= value < 2**bits:
        raise NumeralError(f"{numeral} does not fit in {bits} {'unsigned ' * is_unsigned}bits")
    return value


def _float_bits(numeral: str, element: Element) -> int:
    if numeral.startswith("0x"):
        return integer_value(numeral, element.bits, is_unsigned=True)
    hint = f"; write {numeral}.0" if numeral.lstrip("-").isdigit() else ""
    raise NumeralError(f"expected a float of type {element}, found '{numeral[:40]}'{hint}")


def raw_elements(numerals: Sequence[str], element: Element) -> bytes:
    """The stored bytes of the numerals. A complex element takes two."""
    element = part_of(element)
    if element.kind is not Kind.FLOAT:
        mask, is_unsigned = 2**element.bits - 1, element.kind is Kind.UNSIGNED
        values = [integer_value(numeral, element.bits, is_unsigned) & mask for numeral in numerals]
        return np.array(values, _storage(element)).tobytes()
    as_bits = {
        index: _float_bits(numeral, element)
        for index, numeral in enumerate(numerals)
        if not _DECIMAL_FLOAT.fullmatch(numeral)
    }
    decimals = np.array([0.0 if index in as_bits else float(numeral) for index, numeral in enumerate(numerals)])
    bits = _rounded(decimals, element).view(_storage(element))
    for index, pattern in as_bits.items():
        bits[index] = pattern
    return bits.tobytes()


def _digits(value: float, precision: int) -> tuple[str, int]:
    """The significant digits, and the first one's power of ten.

    To print the same text as LLVM, this rounds as it does: it first cuts off the digits that it estimates to be spare.
    """
    numerator, denominator = abs(value).as_integer_ratio()
    fraction_digits = denominator.bit_length() - 1
    whole = numerator * 5**fraction_digits
    spare_bits = max(whole.bit_length() - math.ceil(precision * _BITS_PER_DIGIT), 0)
    cut = math.floor(spare_bits / _BITS_PER_DIGIT)
    whole //= 10**cut
    excess = max(len(str(whole)) - precision, 0)
    digits = str((whole + 10**excess // 2) // 10**excess)
    return digits.rstrip("0") or "0", len(digits) - 1 + cut + excess - fraction_digits


def _short_form(value: float) -> str:
    digits, exponent = _digits(value, 6)
    return f"{digits[0]}.{digits[1:]:0<6}e{exponent:+03d}"


def _long_form(value: float, precision: int) -> str | None:
    """None where the form has no decimal point, and so would read as an integer."""
    digits, exponent = _digits(value, precision)
    trailing_zeros = exponent + 1 - len(digits)
    if trailing_zeros > _MOST_PADDING or not -_MOST_PADDING <= exponent < precision:
        return f"{digits[0]}.{digits[1:] or '0'}E{exponent:+d}"
    padded = digits.zfill(1 - trailing_zeros)
    return None if trailing_zeros >= 0 else f"{padded[:trailing_zeros]}.{padded[trailing_zeros:]}"


@functools.lru_cache(maxsize=4096)
def _spell_bits(raw: bytes, element: Element) -> str:
    """A float in six digits if they give it back, else in all its digits, else as its bits."""
    value, decimal = float(np.frombuffer(raw, element.dtype)[0]), None
    sign = "-" if math.copysign(1, value) < 0 else ""
    if math.isfinite(value):
        decimal = _short_form(value)
        if _rounded(np.array([float(sign + decimal)]), element).tobytes() != raw:
            decimal = _long_form(value, 17 if element.bits == 64 else 9)
    return sign + decimal if decimal else f"0x{int.from_bytes(raw, 'little'):X}"


def spell_elements(raw: bytes, element: Element) -> list[str]:
    if element.kind is Kind.COMPLEX:
        parts = spell_elements(raw, part_of(element))
        return [f"({real},{imaginary})" for real, imaginary in zip(parts[::2], parts[1::2], strict=True)]
    if element.kind is Kind.FLOAT:
        return [_spell_bits(raw[start : start + element.bytes], element) for start in range(0, len(raw), element.bytes)]
    return [str(value).lower() for value in np.frombuffer(raw, element.dtype).tolist()]


def spell_float(value: float, element: Element) -> str:
    return _spell_bits(_rounded(np.array([value]), element).tobytes(), element)
