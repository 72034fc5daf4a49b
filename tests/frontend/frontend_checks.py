"""Traces a function, runs it, and compares."""

import numpy as np

import shardpass
import shardpass.frontend as xp


def normal(*shape, dtype=np.float64, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(dtype)


def run(function, *arrays, backend="reference", **options):
    """Through the printed text, so that the verifier sees what was traced."""
    text = shardpass.to_text(xp.trace(function, *arrays, **options))
    return shardpass.compile(text, backend=backend)(*arrays)


def assert_same(found, expected, tolerance=1e-6):
    expected = np.asarray(expected)
    assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
    if expected.dtype.kind in "biu":
        np.testing.assert_array_equal(found, expected)
    else:
        np.testing.assert_allclose(found.astype(np.float64), expected.astype(np.float64), tolerance, tolerance)


def assert_all_same(found, expected, tolerance=1e-6):
    assert len(found) == len(expected)
    for pair in zip(found, expected, strict=True):
        assert_same(*pair, tolerance)
