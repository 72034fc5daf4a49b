"""The inline functions stay within the errors that docs/cpu.md states."""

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
    scalar = f"f{8 * operands[0].itemsize}"
    inputs = {f"x{at}": operand for at, operand in enumerate(operands)}
    body = f"""kernel.parallel (%i: i64 < {operands[0].size}) {{
        {" ".join(f"%{buffer}i = kernel.load %{buffer}[%i] : {scalar}" for buffer in inputs)}
        %result = kernel.apply {name}({", ".join(f"%{buffer}i" for buffer in inputs)}) : {scalar}
        kernel.store %result, %y[%i]
    }}"""
    return run_kernel(body, inputs, {"y": operands[0]})[0]


@np.errstate(all="ignore")
def error_in_ulps(name, *operands):
    """The largest. Infinities, NaNs and the signs of zeros must be exact."""
    got = apply(name, *operands)
    wider = np.float64 if got.dtype == np.float32 else np.longdouble
    want = FUNCTIONS[name][0](*(operand.astype(wider) for operand in operands))
    rounded = want.astype(got.dtype)
    is_finite = np.isfinite(rounded)
    np.testing.assert_array_equal(got[~is_finite], rounded[~is_finite])
    np.testing.assert_array_equal(np.signbit(got[want == 0]), np.signbit(want[want == 0]))
    ulp = np.spacing(np.minimum(np.abs(rounded), np.finfo(got.dtype).max * 0.9))
    return (np.abs(got - want) / ulp)[is_finite].max(initial=0)


@pytest.mark.parametrize("name", [name for name in FUNCTIONS if name not in ("power", "atan2")])
def test_functions_of_one_argument(name):
    assert error_in_ulps(name, arguments()) <= FUNCTIONS[name][1]


@pytest.mark.parametrize("name", ["power", "atan2"])
def test_functions_of_two_arguments(name):
    special = np.array([0, 1e-45, 0.5, 1, 1.0000001, 2, 2.5, 3, 2**24 - 1, 3e38, np.inf, np.nan], np.float32)
    pairs = np.meshgrid(*[np.concatenate([special, -special])] * 2)
    x = arguments()
    x, y = np.append(x, pairs[0]), np.append(np.random.default_rng(1).permutation(x), pairs[1])
    assert error_in_ulps(name, x, y) <= FUNCTIONS[name][1]


@pytest.mark.parametrize("name", ["exponential", "exponential_minus_one", "log", "log_plus_one", "tanh", "logistic"])
@pytest.mark.skipif(np.finfo(np.longdouble).nmant <= 52, reason="needs a long double that is wider than a double")
def test_functions_of_doubles(name):
    random = np.random.default_rng(0)
    edges = [0, 5e-324, 2.0**-1022, 1, 709.78, 709.79, 745.13, 745.14, 1.7e308, np.inf, np.nan]
    dense = [random.uniform(0, limit, 10_000) for limit in (2, 50, 750)]
    x = np.concatenate([edges, *dense, random.integers(0, 2**63, 10_000).view(np.float64)])
    assert error_in_ulps(name, np.append(x, -x)) <= FUNCTIONS[name][1]
