"""Narrowing of whole programs: what it decides after partitioning, what it reports, and that results stay right."""

import numpy as np
import pytest

import shardpass
import shardpass.frontend as xp
from shardpass.lowering.narrowing import wide_kernels
from shardpass_dialects import kernel


def lowered(function, *examples, devices=1, narrowing="shardpass-narrow-indices"):
    module = xp.trace(function, *examples, mesh={"x": devices}, in_shardings=[("x",)] * len(examples))
    shardpass.apply(module, f"shardpass-partition,shardpass-fuse,shardpass-lower-to-kernels,{narrowing}")
    return module


def widths(module):
    blocks = [block for op in module.walk() for region in op.regions for block in region.blocks]
    return {kernel.scalar_of(each).bits for block in blocks for each in block.args[: len(kernel.extents_of(block))]}


HUGE = np.broadcast_to(np.int8(0), (65536, 32800))


def test_a_huge_tensor_is_narrow_once_its_shards_are_small():
    assert widths(lowered(lambda x: x + x[:, ::-1], HUGE)) == {64}
    module = lowered(lambda x: x + x[:, ::-1], HUGE, devices=2)
    assert widths(module) == {32}
    assert wide_kernels(module) == []


@pytest.mark.parametrize("enabled", ["true", "false"])
def test_the_report_names_the_expression_that_forces_i64(enabled):
    module = lowered(lambda x: x + x[:, ::-1], HUGE, narrowing=f"shardpass-narrow-indices{{enabled={enabled}}}")
    (wide,) = wide_kernels(module)
    text = shardpass.to_text(module)
    assert f"kernel.func @{wide.name}(" in text
    assert f"[{wide.expression}]" in text
    assert "* 32800 can reach 2149548000, which overflows i32" in wide.reason


def tangle(ns, x):
    """Addresses with division, padding, reversal, a reduction and an iota."""
    rows, columns = x.shape
    moved = x.T.reshape(rows, columns)[::-1]
    return [ns.pad(moved, 1)[2:, 2:] + ns.arange(columns, dtype=np.int8), x.max(axis=0)]


@pytest.mark.parametrize(("shape", "expected"), [((175, 181), {16}), ((181, 182), {64})], ids=["just fits", "just not"])
def test_results_are_right_on_both_sides_of_the_limit(shape, expected):
    """At 16 bits the limit is small enough to reach in a test."""
    x = np.random.default_rng(0).integers(-128, 128, shape, np.int8)
    module = lowered(lambda x: tangle(xp, x), x, narrowing="shardpass-narrow-indices{bits=16}")
    assert widths(module) == expected
    for found, wanted in zip(shardpass.compile(module)(x), tangle(np, x), strict=True):
        np.testing.assert_array_equal(found, wanted)


MIXED = """
module attributes {shardpass.devices = 1 : i64} {
  kernel.func @rows(%table: !kernel.buffer<f32, 185>, %rows: !kernel.buffer<i32, 3>, %out: !kernel.buffer<f32, 111>) {
    kernel.parallel (%i: i64 < 3, %j: i64 < 37) {
      %row = kernel.load %rows[%i] : i32
      %x = kernel.load %table[i64(%row) * 37 + %j] : f32
      kernel.store %x, %out[%i * 37 + %j]
    }
  }
  kernel.program @main(%table: !kernel.buffer<f32, 185>, %rows: !kernel.buffer<i32, 3>, %out: !kernel.buffer<f32, 111>)
      arena 0 : (tensor<5x37xf32>, tensor<3xi32>) -> (tensor<3x37xf32>) {
    kernel.launch @rows(%table, %rows, %out)
  }
}
"""


def test_a_loop_of_mixed_widths_runs():
    module = shardpass.parse(MIXED)
    shardpass.apply(module, "shardpass-narrow-indices")
    assert widths(module) == {32, 64}
    table, rows = np.arange(185, dtype=np.float32).reshape(5, 37), np.int32([4, 0, 2])
    np.testing.assert_array_equal(shardpass.compile(module)(table, rows)[0], table[rows])
