"""The inline f32 functions stay within the errors that docs/cpu.md states."""

import math

import numpy as np
import pytest

from cpu.harness import run_kernel

FUNCTIONS = {  # the exact function, and the largest error in ulps
    "exponential": (np.exp, 1.1),
    "exponential_minus_one": (np.expm1, 2),
    "log": (np.log, 1),
    "log_plus_one": (np.log1p, 2),
    "tanh": (np.tanh, 2.5),
    "logistic": (lambda x: 1 / (1 + np.exp(-x)), 2.5),
    "erf": (np.vectorize(math.erf), 1.5),
    "sine": (np.sin, 2.5),
    "cosine": (np.cos, 2.5),
    "power": (np.power, 1),
    "atan2": (np.arctan2, 2.5),
}


def arguments():
    """Bit patterns from the whole range, dense samples of the useful one, and the neighbours of every edge."""
    random = np.random.default_rng(0)
    edges = [0, 1, 2.0**-126, 2.0**-149, 4, 10, 20, 87.33654, 88.72284, 103.97208, 2**20, 3.4028235e38, np.inf]
    edges += [turns * np.pi / 2 for turns in (1, 2, 3, 4, 161, 322, 52174)]
    bits = np.array(edges, np.float32).view(np.uint32)[:, None] + np.arange(-3, 4).astype(np.uint32)
    patterns = np.concatenate([bits.ravel(), bits.ravel() ^ 1 << 31, random.integers(0, 2**32, 50_000, np.uint32)])
    dense = [random.uniform(-limit, limit, 30_000).astype(np.float32) for limit in (1.5, 10, 110)]
    return np.concatenate([patterns.view(np.float32), *dense])


def apply(name, *operands):
    inputs = {f"x{at}": operand for at, operand in enumerate(operands)}
    body = f"""kernel.parallel (%i: i64 < {operands[0].size}) {{
        {" ".join(f"%{buffer}i = kernel.load %{buffer}[%i] : f32" for buffer in inputs)}
        %result = kernel.apply {name}({", ".join(f"%{buffer}i" for buffer in inputs)}) : f32
        kernel.store %result, %y[%i]
    }}"""
    return run_kernel(body, inputs, {"y": operands[0]})[0]


@np.errstate(all="ignore")
def error_in_ulps(name, *operands):
    """The largest. Infinities, NaNs and the signs of zeros must be exact."""
    got, want = apply(name, *operands), FUNCTIONS[name][0](*(operand.astype(np.float64) for operand in operands))
    rounded = want.astype(np.float32)
    is_finite = np.isfinite(rounded)
    np.testing.assert_array_equal(got[~is_finite], rounded[~is_finite])
    np.testing.assert_array_equal(np.signbit(got[want == 0]), np.signbit(want[want == 0]))
    ulp = np.spacing(np.minimum(np.abs(rounded), np.float32(3e38)))
    return (np.abs(got - want) / ulp)[is_finite].max(initial=0)


@pytest.mark.parametrize("name", [name for name in FUNCTIONS if name not in ("power", "atan2")])
def test_functions_of_one_argument(name):
    assert error_in_ulps(name, arguments()) <= FUNCTIONS[name][1]


@pytest.mark.parametrize("name", ["power", "atan2"])
def test_functions_of_two_arguments(name):
    special = np.array([0, 1e-45, 0.5, 1, 1.0000001, 2, 2.5, 3, 2**24 - 1, 3e38, np.inf, np.nan], np.float32)
    pairs = np.meshgrid(*[np.concatenate([special, -special])] * 2)
    x = arguments()
    x = x[~np.isnan(x)]  # C's pow tells quiet NaNs from signalling ones
    x, y = np.append(x, pairs[0]), np.append(np.random.default_rng(1).permutation(x), pairs[1])
    assert error_in_ulps(name, x, y) <= FUNCTIONS[name][1]
