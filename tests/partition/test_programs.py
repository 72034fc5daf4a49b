"""Real exports and the programs from bug reports, run on shards against their unsharded reference."""

from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import AbstractMesh, NamedSharding, PartitionSpec

import shardpass
from fuzz import ONE_PASS_AT_A_TIME, check
from shardpass.cli import run
from shardpass.report import explain

PROGRAMS = Path(__file__).parents[1] / "programs"
MOST_BYTES = {
    "argmax_sharded_axis": 144,
    "concatenate_negative_pads": 8,
    "concatenate_partially_replicated": 12,
    "convolution_spatial_halo": 96,
    "mean_uneven_rows": 6,
    "partial_sum_plus_scalar": 6,
    "reshape_heads_not_divisible": 72,
    "reshard_two_axes_onto_one_dim": 252,
    "roll_static_shift": 24,
    "scatter_add_embedding_gradient": 120,
    "slice_fused_projection": 80,
    "softmax_sharded_maximum": 147,
    "while_layer_stack": 1200,
}
"""The other reports need no communication."""


def each_in(*folders):
    paths = [path for folder in folders for path in sorted((PROGRAMS / folder).glob("*.mlir"))]
    return pytest.mark.parametrize("path", paths, ids=lambda path: path.stem)


@pytest.mark.parametrize("backend", ["numpy", "cpu"])
@each_in("reports", "models")
def test_results_are_those_of_the_unsharded_program(path, backend):
    assert run.main([str(path), "--backend", backend, "--check"]) == 0


@each_in("reports")
def test_a_report_sends_no_more_than_it_must(path):
    assert explain(path).bytes_per_device <= MOST_BYTES.get(path.stem, 0)


def test_a_fused_projection_is_rotated_in_place():
    assert explain(PROGRAMS / "bench" / "rope_qkv_concat.mlir").collectives == ()


def test_the_repeated_concatenate_at_the_size_of_a_real_model():
    text = (PROGRAMS / "reports" / "concatenate_repeated_operand.mlir").read_text()
    sizes = {"8x16": "128x2880", "256x16": "4096x2880", "16x24": "2880x5760", "8x24": "128x5760"}
    for small, large in sizes.items():
        text = text.replace(f"{small}xbf16", f"{large}xbf16")
    module = shardpass.parse(text)
    shardpass.apply(module, "sdy-insert-explicit-reshards")
    (reshard,) = (op for op in module.walk() if op.name == "sdy.reshard")
    assert reshard.operands[0].owner.name == "stablehlo.concatenate"
    assert explain(text).collectives == ()


@pytest.mark.parametrize("arange", [jnp.arange, np.arange], ids=["iota", "literal"])
@pytest.mark.parametrize("shape", [(8,), (8, 3)])
def test_picking_from_each_row_sends_nothing(arange, shape):
    def picked_and_gradient(scores, labels):
        rows = arange(8).reshape(8, *[1] * (len(shape) - 1))
        picked, pull_back = jax.vjp(lambda scores: scores[rows, labels], scores)
        return picked, *pull_back(picked)

    rng, by_rows = np.random.default_rng(0), NamedSharding(AbstractMesh((4,), ("data",)), PartitionSpec("data"))
    inputs = rng.integers(0, 9, (8, 5)).astype(np.float32), rng.integers(-5, 5, shape, np.int32)
    types = [jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=by_rows) for x in inputs]
    lowered = jax.jit(picked_and_gradient, out_shardings=by_rows).trace(*types).lower(lowering_platforms=("cpu",))
    assert explain(lowered).collectives == ()
    for found, expected in zip(shardpass.compile(lowered)(*inputs), picked_and_gradient(*inputs), strict=True):
        np.testing.assert_array_equal(found, expected)


def test_a_mesh_of_five_axes_and_4096_devices():
    report = explain("""sdy.mesh @mesh = <["a"=8, "b"=8, "c"=4, "d"=4, "e"=4]>
    func.func @main(%x: tensor<256x512xf32> {sdy.sharding = #sdy.sharding<@mesh, [{"a", "b"}, {"c"}]>},
                    %w: tensor<512x64xf32> {sdy.sharding = #sdy.sharding<@mesh, [{"c"}, {"d", "e"}]>})
        -> tensor<256x64xf32> {
      %y = stablehlo.dot %x, %w : (tensor<256x512xf32>, tensor<512x64xf32>) -> tensor<256x64xf32>
      return %y : tensor<256x64xf32>
    }""")
    assert report.devices == 4096
    assert [(one.kind, one.axes, one.operand) for one in report.collectives] == [("all_reduce", ("c",), "4x4xf32")]


@pytest.mark.parametrize(("rows", "gathers_table"), [(8, True), (4096, False)])
def test_only_a_table_that_is_smaller_than_its_indices_is_gathered(rows, gathers_table):
    def on_x(type_, rest=""):
        return f'{type_} {{sdy.sharding = #sdy.sharding<@mesh, [{{"x"}}{rest}]>}}'

    table, indices, result = f"tensor<{rows}xi32>", "tensor<2048x1xi32>", "tensor<2048xi32>"
    text = f"""sdy.mesh @mesh = <["x"=4]>
      func.func @main(%table: {on_x(table)}, %at: {on_x(indices, ", {}")}) -> ({on_x(result)}) {{
        %y = "stablehlo.gather"(%table, %at) <{{slice_sizes = array<i64: 1>, dimension_numbers = #stablehlo.gather<
          collapsed_slice_dims = [0], start_index_map = [0], index_vector_dim = 1>}}> : ({table}, {indices}) -> {result}
        return %y : {result}
      }}"""
    module = shardpass.parse(text)
    shardpass.apply(module, "shardpass-partition")
    gathered = [str(op.results[0].type) for op in module.walk() if op.name == "stablehlo.all_gather"]
    assert gathered == [table if gathers_table else indices]
    at = (np.arange(2048, dtype=np.int32) * 7 % rows)[:, None]
    np.testing.assert_array_equal(shardpass.compile(module)(-np.arange(rows, dtype=np.int32), at)[0], -at[:, 0])


def through(lines, mesh, source, target):
    """A function from `%x` to `%y`. `source` and `target` are each a shape and its sharding."""
    argument, result = (
        f"tensor<{shape}xi32> {{sdy.sharding = #sdy.sharding<@mesh, [{dims}]>}}" for shape, dims in (source, target)
    )
    return f"""sdy.mesh @mesh = <[{mesh}]>
      func.func @main(%x: {argument}) -> ({result}) {{ {lines}
        return %y : tensor<{target[0]}xi32> }}"""


@pytest.mark.parametrize("passes", [("shardpass-partition",), ONE_PASS_AT_A_TIME])
def test_a_concatenate_of_one_part_is_still_sliced(passes):
    lines = """%whole = stablehlo.concatenate %x, dim = 0 : (tensor<4xi32>) -> tensor<4xi32>
      %y = stablehlo.negate %whole : tensor<4xi32>"""
    check(through(lines, '"x"=4', ("4", "{}"), ("4", '{"x"}')), [np.arange(4, dtype=np.int32)], "cpu", passes)


@pytest.mark.parametrize("passes", [("shardpass-partition",), ONE_PASS_AT_A_TIME])
@pytest.mark.parametrize("dims", ['{"y"}, {}', '{"x", "y"}, {}', '{"y", "x"}, {}'])
def test_a_reshape_with_more_shards_than_its_common_factor(passes, dims):
    lines = "%y = stablehlo.reshape %x : (tensor<12x2xi32>) -> tensor<8x3xi32>"
    text = through(lines, '"x"=4, "y"=4', ("12x2", dims), ("8x3", '{"y", "x"}, {}'))
    check(text, [np.arange(24, dtype=np.int32).reshape(12, 2)], "numpy", passes)


def test_a_concatenate_does_not_settle_on_an_axis_that_its_result_has_unreduced():
    lines = """%both = stablehlo.concatenate %x, %x, dim = 0 : (tensor<2x4xi32>, tensor<2x4xi32>) -> tensor<4x4xi32>
      %y = sdy.sharding_constraint %both <@mesh, [{}, {}], unreduced={"x"}> : tensor<4x4xi32>"""
    text = through(lines, '"x"=2', ("2x4", '{}, {"x"}'), ("4x4", "{}, {}"))
    check(text, [np.arange(8, dtype=np.int32).reshape(2, 4)], "numpy", ONE_PASS_AT_A_TIME)


@pytest.mark.parametrize("channels", [2, 6])
def test_a_depthwise_convolution_on_uneven_shards_of_its_channels(channels):
    image, kernel = f"tensor<1x5x{channels}xi32>", f"tensor<3x1x{channels}xi32>"
    lines = f"""%k = stablehlo.iota dim = 2 : {kernel}
      %y = stablehlo.convolution(%x, %k) dim_numbers = [b, 0, f]x[0, i, o]->[b, 0, f], window = {{pad = [[1, 1]]}}
        {{batch_group_count = 1 : i64, feature_group_count = {channels} : i64}} : ({image}, {kernel}) -> {image}"""
    on_channels = (f"1x5x{channels}", '{}, {}, {"x"}')
    x = np.arange(5 * channels, dtype=np.int32).reshape(1, 5, channels)
    check(through(lines, '"x"=4', on_channels, on_channels), [x], "cpu", ONE_PASS_AT_A_TIME[1:])
