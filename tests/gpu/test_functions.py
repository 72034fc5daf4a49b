"""Every scalar function at the edges of its type, against the reference backend."""

import numpy as np
import pytest

import shardpass
from shardpass_dialects.elements import BY_NAME, Kind

_SHARED = ["add", "subtract", "multiply", "divide", "remainder", "maximum", "minimum"]
_SHIFTS = ["shift_left", "shift_right_logical", "shift_right_arithmetic"]
_ROUNDINGS = ["floor", "ceil", "round_nearest_even", "round_nearest_afz"]
_LIBRARY = ["rsqrt", "cbrt", "log", "log_plus_one", "exponential", "exponential_minus_one", "logistic", "tanh"]


def _edge_pairs(name):
    element = BY_NAME[name]
    if element.kind is Kind.FLOAT:
        limits = np.finfo(element.dtype)
        sizes = [0, limits.tiny, 0.5, 1, 2.5, 3.5, 127.5, 256, 2.0**31, 2.0**32, 2.0**63, limits.max, np.inf]
        values = np.array([*sizes, *(-float(size) for size in sizes), np.nan], element.dtype)
    else:
        top = 1 << (element.bits - 1)
        patterns = [0, 1, 2, 7, element.bits - 1, element.bits, top - 1, top, top + 1, 2 * top - 3, 2 * top - 1]
        values = np.array(patterns, np.uint64).astype(element.dtype)
    return [grid.ravel() for grid in np.meshgrid(values, values)]


def _both(machine, name, lines, result=None):
    """The lines' results are joined, so that they make one kernel."""
    x, y = _edge_pairs(name)
    operand, part, whole = (
        f"tensor<{size}x{element}>"
        for size, element in ((x.size, name), (x.size, result or name), (x.size * len(lines), result or name))
    )
    body = "\n".join(
        f"%{i} = {line} : ({', '.join([operand] * line.count('%'))}) -> {part}" for i, line in enumerate(lines)
    )
    text = f"""func.func @main(%x: {operand}, %y: {operand}) -> {whole} {{
      {body}
      %all = stablehlo.concatenate {", ".join(f"%{i}" for i in range(len(lines)))}, dim = 0
        : ({", ".join([part] * len(lines))}) -> {whole}
      return %all : {whole}
    }}"""
    (found,), (expected,) = machine.run(text, x, y), shardpass.compile(text, "reference")(x, y)
    return found.reshape(len(lines), -1), expected.reshape(len(lines), -1)


def _ops(binary=(), unary=()):
    return [*(f'"stablehlo.{op}"(%x, %y)' for op in binary), *(f'"stablehlo.{op}"(%x)' for op in unary)]


@pytest.mark.parametrize("name", ["i8", "ui16", "i32", "ui32", "i64", "ui64"])
def test_integer_functions(machine, name):
    unary = ["negate", "not", "popcnt", "count_leading_zeros", *(["abs"] if name[0] == "i" else [])]
    np.testing.assert_array_equal(*_both(machine, name, _ops([*_SHARED, *_SHIFTS, "and", "or", "xor"], unary)))


@pytest.mark.parametrize("name", ["f32", "f64"])
def test_exact_float_functions(machine, name):
    found, expected = _both(machine, name, _ops(_SHARED, ["negate", "abs", "sqrt", *_ROUNDINGS]))
    np.testing.assert_array_equal(found, expected)
    np.testing.assert_array_equal(np.signbit(found[expected == 0]), np.signbit(expected[expected == 0]))


@pytest.mark.parametrize("name", ["f32", "f64"])
def test_library_functions(machine, name):
    found, expected = _both(machine, name, _ops(["power", "atan2"], [*_LIBRARY, "sine", "cosine", "tan"]))
    limits = np.finfo(expected.dtype)
    np.testing.assert_allclose(found, expected, rtol=16 * limits.eps, atol=limits.tiny)


@pytest.mark.parametrize(("name", "result"), [("f32", "i8"), ("f32", "ui32"), ("f64", "i64"), ("ui64", "f32")])
def test_conversions_saturate_and_round(machine, name, result):
    np.testing.assert_array_equal(*_both(machine, name, _ops(unary=["convert"]), result))
