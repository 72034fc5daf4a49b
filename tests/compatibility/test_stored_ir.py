"""IR that a release printed opens whole, and computes the same, in every later one.

Each folder under stored/ holds source.mlir after each stage, as one version printed it. Add folders; never edit one.
"""

import re
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import shardpass

STORED = sorted((Path(__file__).parent / "stored").glob("*/*.mlir"))
each_file = pytest.mark.parametrize("path", STORED, ids=lambda path: f"{path.parent.name}/{path.stem}")


@each_file
def test_it_computes_what_it_did(path):
    a = (np.arange(48, dtype=np.float32) * 5 % 11).reshape(8, 6)
    w = (np.arange(30) * 3 % 7 + 1).reshape(6, 5).astype(ml_dtypes.bfloat16)
    rows = np.array([[6], [0], [99]], np.int32)
    peaks, chosen = shardpass.compile(path)(a, w, rows)
    expected = 8 * np.roll(a, 1, axis=0) @ w.astype(np.float32)
    np.testing.assert_array_equal(peaks, (-expected).max(axis=1))
    np.testing.assert_array_equal(chosen, expected[[6, 0, 7]])


@each_file
def test_no_op_or_attribute_is_lost(path):
    def qualified_names(text):
        return set(re.findall(r"\b(?:stablehlo|sdy|kernel|shardpass|vendor)\.\w+", text))

    module = shardpass.parse(path.read_text())
    printed = shardpass.to_text(module, debug_info=True) + shardpass.to_text(module, generic=True)
    assert qualified_names(path.read_text()) <= qualified_names(printed)
