"""The types that kernels spell with integers, against ml_dtypes."""

import numpy as np
import pytest

import shardpass
from shardpass_dialects.elements import BY_NAME

NARROW = ["bf16", "f16", "f8E5M2", "f8E4M3", "f8E3M4", "f8E4M3FN", "f8E5M2FNUZ", "f8E4M3FNUZ", "f8E4M3B11FNUZ"]


def convert(array, source, target):
    before, after = (f"tensor<{array.size}x{name}>" for name in (source, target))
    body = f"%y = stablehlo.convert %x : ({before}) -> {after}\n return %y : {after}"
    return shardpass.compile(f"func.func @main(%x: {before}) -> {after} {{ {body} }}")(array)[0]


def every_value(name):
    element = BY_NAME[name]
    return np.arange(1 << element.bits).astype(f"uint{element.bits}").view(element.dtype)


def assert_same(got, want):
    got, want = got.astype(np.float32), want.astype(np.float32)
    np.testing.assert_array_equal(got, want)
    np.testing.assert_array_equal(np.signbit(got[want == 0]), np.signbit(want[want == 0]))


@pytest.mark.parametrize("name", NARROW)
def test_every_value_widens_exactly(name):
    with np.errstate(invalid="ignore"):
        assert_same(convert(every_value(name), name, "f32"), every_value(name))


@pytest.mark.parametrize("name", NARROW)
def test_ties_and_their_neighbours_round_to_nearest_even(name):
    with np.errstate(all="ignore"):
        exact = np.unique(every_value(name).astype(np.float64))
        exact = exact[np.isfinite(exact)]
        beyond = 2 * exact[-1] - exact[-2]
        edges = np.concatenate([[-beyond], exact, [beyond]])
        ties = ((edges[1:] + edges[:-1]) / 2).astype(np.float32)
        around = [np.nextafter(ties, np.float32(end)) for end in (-np.inf, np.inf)]
        values = np.concatenate([ties, *around, np.float32([np.nan, np.inf, -np.inf, -0.0, 3e38, -1e-44])])
        assert_same(convert(values, "f32", name), values.astype(BY_NAME[name].dtype))


def test_f64_rounds_to_f16_once():
    just_over_a_tie = np.array([1 + 2.0**-11 + 2.0**-40])
    assert convert(just_over_a_tie, "f64", "f16")[0] == 1 + 2.0**-10
