"""The array functions against NumPy's, in value, shape and dtype."""

import math

import ml_dtypes
import numpy as np
import pytest

import shardpass
import shardpass.frontend as xp
from frontend.frontend_checks import assert_all_same, assert_same, normal, run

FLOATS = np.array([-np.inf, -7.5, -2.0, -0.5, 0.0, 0.5, 1.0, 2.5, 3.0, np.inf, np.nan], np.float32)
SIGNED = np.array([-(2**31), -7, -2, -1, 0, 1, 3, 8, 2**31 - 1], np.int32)
UNSIGNED = np.array([0, 1, 3, 8, 2**32 - 1], np.uint32)
BOOLS = np.array([False, True])

UNARY = "abs sign negative square floor ceil round isnan isinf isfinite logical_not"
OF_FLOATS = "exp expm1 log log1p log2 log10 sqrt sin cos tan tanh reciprocal"
COMPARISONS = "equal not_equal less less_equal greater greater_equal"
BINARY = f"add multiply divide maximum minimum logical_and logical_or logical_xor {COMPARISONS}"
BITWISE = "bitwise_and bitwise_or bitwise_xor"


def check(function, *arrays):
    """`function` takes the namespace first, and gives a list."""
    with np.errstate(all="ignore"):
        expected = function(np, *arrays)
    assert_all_same(run(lambda *tensors: function(xp, *tensors), *arrays), expected)


@pytest.mark.parametrize(
    ("names", "x"),
    [(f"{UNARY} {OF_FLOATS}", FLOATS), (f"{UNARY} bitwise_invert sqrt", SIGNED), (UNARY, UNSIGNED)],
    ids=["float", "signed", "unsigned"],
)
def test_unary(names, x):
    check(lambda ns, x: [getattr(ns, name)(x) for name in names.split()], x)


@pytest.mark.parametrize(
    ("names", "x"),
    [
        (f"{BINARY} subtract pow atan2 remainder floor_divide", FLOATS),
        (f"{BINARY} {BITWISE} subtract remainder floor_divide", SIGNED),
        (f"{BINARY} {BITWISE} subtract remainder floor_divide bitwise_left_shift bitwise_right_shift", UNSIGNED),
        (f"{BINARY} {BITWISE}", BOOLS),
    ],
    ids=["float", "signed", "unsigned", "bool"],
)
def test_binary_on_every_pair(names, x):
    check(lambda ns, x: [getattr(ns, name)(x[:, None], x) for name in names.split()], x)


def test_functions_that_numpy_lacks():
    x = normal(9) * 3
    erf = np.vectorize(math.erf)
    expected = [1 / np.sqrt(abs(x)), 1 / (1 + np.exp(-x)), erf(x), np.maximum(x, 0), x * (1 + erf(x / 2**0.5)) / 2]
    assert_all_same(run(lambda x: [xp.rsqrt(abs(x)), xp.sigmoid(x), xp.erf(x), xp.relu(x), xp.gelu(x)], x), expected)


def test_operators_and_promotion():
    def function(ns, f, i, u):
        numbers = [f + 1, 2 - f, f * 0.5, 1 / f, f**3, f**-1, 2**f, i + 1, i * 0.5, i / 2, 7 // i, i % 3, i**2, i >> 1]
        mixed = [
            f + i,
            i + u,
            u / 256,
            f * np.float64(2),
            np.arange(3, dtype=np.int8) - f,
            np.float32(2) * f,
            (f > 0) + 1,
        ]
        masks = [(f < i) & (i != 2), ~(f >= 0) | True, -i, +i, abs(i)]
        chosen = [ns.where(f > 0, f, 0), ns.where(i, 1, 2.5), ns.clip(f, -0.1, 0.1), ns.clip(i, None, 2)]
        return [*numbers, *mixed, *masks, *chosen, f.astype(np.int32), i.astype(bool), ns.astype(u, np.float16)]

    check(function, normal(3, dtype=np.float32), np.array([-3, 2, 5], np.int32), np.array([1, 2, 255], np.uint8))


def test_a_python_number_keeps_a_narrow_float_narrow_and_sums_stay_accurate():
    x = np.ones(1000, ml_dtypes.bfloat16)
    expected = [np.full(1000, 0.5, x.dtype), x.dtype.type(1000), x.dtype.type(1)]
    assert_all_same(run(lambda x: [x * 0.5, x.sum(), x.mean()], x), expected)


def test_shapes():
    def function(ns, x):
        moved = [
            ns.reshape(x, (4, -1)),
            x.reshape(6, 4),
            ns.permute_dims(x, (2, 0, -2)),
            x.T,
            x.mT,
            x.transpose(1, 0, 2),
        ]
        grown = [ns.expand_dims(x, -1), ns.squeeze(x[:1], 0), ns.broadcast_to(x[:, :1], (5, 2, 3, 4)), ns.flip(x, 1)]
        joined = [
            ns.concat([x, x[:, :1], x[:, :0]], axis=-2),
            ns.concat([x, x[0]], axis=None),
            ns.stack([x, x], axis=2),
        ]
        padded = [ns.pad(x, 1), ns.pad(x, (0, 2)), ns.pad(x, [(0, 1), (2, 0), (0, 0)], constant_values=-1.5)]
        made = [ns.zeros((2, 0)), ns.ones(3, ns.int8), ns.full((2,), 1.5), ns.ones_like(x), ns.arange(9, 2, -3)]
        return [*moved, *grown, *joined, *padded, *made, *x]

    check(function, normal(2, 3, 4))


def test_basic_indexing():
    s = np.s_
    keys = [1, -1, s[1, 2, 3], s[:, 1:], s[..., ::2], s[::-1], s[:, 4:0:-3], s[None, ..., None, 1], s[2:1], s[-99:99]]
    keys += [s[:, np.int64(2)], s[1:2:5, ::-7], s[0:0:-1], (), ...]
    check(lambda ns, x: [x[key] for key in keys], normal(3, 5, 4))


@pytest.mark.parametrize(
    "shapes",
    [
        [(4,), (4,)],
        [(3, 4), (4,)],
        [(4,), (2, 4, 5)],
        [(2, 3, 4), (4, 5)],
        [(3, 4), (2, 4, 5)],
        [(2, 1, 3, 4), (6, 4, 5)],
    ],
    ids=str,
)
def test_matmul(shapes):
    check(lambda ns, a, b: [a @ b], normal(*shapes[0]), normal(*shapes[1], seed=1))


def test_a_concat_is_one_op():
    text = shardpass.to_text(xp.trace(lambda x: xp.concat([x] * 32), normal(2, 3)))
    assert text.count("stablehlo.") == text.count("stablehlo.concatenate") == 1


def test_results_may_be_nested_and_constant():
    x = normal(2)
    assert_all_same(run(lambda x: {"a": (x, [x + 1]), "b": 2}, x), [x, x + 1, 2])


def test_only_the_shape_of_an_example_is_needed():
    class Example:
        shape, dtype = (3,), np.float32

    program = shardpass.compile(xp.trace(xp.square, Example), backend="reference")
    assert_same(program(np.float32([1, 2, 3]))[0], np.float32([1, 4, 9]))
