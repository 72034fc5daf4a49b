"""Collectives and control flow on six devices, which share two OpenCL devices or three emulated GPUs."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import shardpass
from shardpass_dialects.elements import BY_NAME

_MODELS = Path(__file__).parents[1] / "programs" / "models"
_GROUPS = "replica_groups = dense<[[4, 0, 2], [1, 3, 5]]> : tensor<2x3xi64>"
_CHANNEL = "channel_handle = #stablehlo.channel_handle<handle = 1, type = 1>"
_GLOBAL = f"{_CHANNEL}, use_global_device_ids"


def _per_device(body, operand, results):
    """Each device gets a block of rows. The body makes %r0, %r1, ... from %x."""

    def typed(local):
        rows, rest = local.split("x", 1)
        global_type = f"shardpass.global_type = tensor<{6 * int(rows)}x{rest}>"
        return f'tensor<{local}> {{{global_type}, shardpass.sharding = #sdy.sharding<@mesh, [{{"d"}}, {{}}]>}}'

    names, types = (f"%r{i}" for i in range(len(results))), (f"tensor<{result}>" for result in results)
    return f"""module attributes {{shardpass.devices = 6 : i64}} {{
      sdy.mesh @mesh = <["d"=6]>
      func.func @main(%x: {typed(operand)}) -> ({", ".join(map(typed, results))}) {{
        {body}
        return {", ".join(names)} : {", ".join(types)}
      }}
    }}"""


def _combiner(name, element):
    scalar = f"tensor<{element}>"
    return f"""({{ ^bb0(%a: {scalar}, %b: {scalar}):
      %c = stablehlo.{name} %a, %b : {scalar}
      stablehlo.return %c : {scalar}
    }})"""


def _collectives(element, columns):
    def all_to_all(split, concat):
        dimensions = f"split_dimension = {split} : i64, concat_dimension = {concat} : i64"
        return f'"stablehlo.all_to_all"(%x) <{{{_GROUPS}, {_CHANNEL}, {dimensions}, split_count = 3 : i64}}>'

    def reduce_scatter(dimension, combiner):
        properties = f"{_GROUPS}, {_GLOBAL}, scatter_dimension = {dimension} : i64"
        return f'"stablehlo.reduce_scatter"(%x) <{{{properties}}}> {_combiner(combiner, element)}'

    def all_reduce(groups):
        return f'"stablehlo.all_reduce"(%x) <{{{groups}, {_GLOBAL}}}> {_combiner("add", element)}'

    pairs = "source_target_pairs = dense<[[0, 1], [1, 0], [2, 5], [3, 3]]> : tensor<4x2xi64>"
    ops = [
        (f'"stablehlo.all_gather"(%x) <{{{_GROUPS}, {_GLOBAL}, all_gather_dim = 0 : i64}}>', 9, columns),
        (f'"stablehlo.all_gather"(%x) <{{{_GROUPS}, {_GLOBAL}, all_gather_dim = 1 : i64}}>', 3, 3 * columns),
        (all_reduce(_GROUPS), 3, columns),
        (all_reduce("replica_groups = dense<[[0, 1, 2, 3, 4, 5]]> : tensor<1x6xi64>"), 3, columns),
        (reduce_scatter(0, "add"), 1, columns),
        (reduce_scatter(1, "maximum"), 3, columns // 3),
        (all_to_all(0, 1), 1, 3 * columns),
        (all_to_all(1, 0), 9, columns // 3),
        (all_to_all(1, 1), 3, columns),
        (f'"stablehlo.collective_permute"(%x) <{{{pairs}, {_CHANNEL}}}>', 3, columns),
        (f'"stablehlo.collective_broadcast"(%x) <{{{_GROUPS}, {_CHANNEL}}}>', 3, columns),
    ]
    operand, results = f"3x{columns}x{element}", [f"{rows}x{width}x{element}" for _, rows, width in ops]
    lines = (f"%r{i} = {ops[i][0]} : (tensor<{operand}>) -> tensor<{result}>" for i, result in enumerate(results))
    return _per_device("\n".join(lines), operand, results)


def _assert_as_numpy(machine, text, *arrays):
    for found, expected in zip(machine.run(text, *arrays), shardpass.compile(text, "numpy")(*arrays), strict=True):
        np.testing.assert_array_equal(found, expected, strict=True)


@pytest.mark.parametrize(("element", "columns"), [("f32", 12), ("bf16", 6), ("i8", 3)])
def test_collectives(machine, element, columns):
    x = np.random.default_rng(0).integers(-20, 20, (18, columns)).astype(BY_NAME[element].dtype)
    _assert_as_numpy(machine, _collectives(element, columns), x)


def _branching(taken):
    """Device d doubles its block d times. Then devices 0 and 2 alone run `taken`."""
    block = "tensor<1x2xi32>"
    body = f"""
      %unsigned = stablehlo.partition_id : tensor<ui32>
      %id = stablehlo.convert %unsigned : (tensor<ui32>) -> tensor<i32>
      %zero = stablehlo.constant dense<0> : tensor<i32>
      %one = stablehlo.constant dense<1> : tensor<i32>
      %loop:2 = stablehlo.while(%i = %zero, %y = %x) : tensor<i32>, {block} cond {{
        %more = stablehlo.compare LT, %i, %id : (tensor<i32>, tensor<i32>) -> tensor<i1>
        stablehlo.return %more : tensor<i1>
      }} do {{
        %next = stablehlo.add %i, %one : tensor<i32>
        %double = stablehlo.add %y, %y : {block}
        stablehlo.return %next, %double : tensor<i32>, {block}
      }}
      %mask = stablehlo.constant dense<-3> : tensor<i32>
      %index = stablehlo.and %id, %mask : tensor<i32>
      %r0 = "stablehlo.case"(%index) ({{
        %moved = "stablehlo.collective_permute"(%loop#1) <{{{_CHANNEL},
          source_target_pairs = dense<{taken}> : tensor<1x2xi64>}}> : ({block}) -> {block}
        stablehlo.return %moved : {block}
      }}, {{
        stablehlo.return %loop#1 : {block}
      }}) : (tensor<i32>) -> {block}"""
    return _per_device(body, "1x2xi32", ["1x2xi32"])


def test_devices_may_take_different_paths(machine):
    (found,) = machine.run(_branching("[[2, 0]]"), np.ones((6, 2), np.int32))
    assert found[:, 0].tolist() == [4, 2, 0, 8, 16, 32]


def test_a_collective_that_a_member_never_reaches_is_an_error(cuda):
    with pytest.raises(shardpass.Error, match=r":\d+:\d+: error: device 1 took another path"):
        cuda.run(_branching("[[1, 0]]"), np.ones((6, 2), np.int32))


def test_empty_tensors(machine):
    text = """func.func @main(%x: tensor<0x3xf32>) -> (tensor<0x3xf32>, tensor<3xf32>) {
      %one = stablehlo.constant dense<1.0> : tensor<f32>
      %sum = stablehlo.reduce(%x init: %one) applies stablehlo.add across dimensions = [0]
        : (tensor<0x3xf32>, tensor<f32>) -> tensor<3xf32>
      return %x, %sum : tensor<0x3xf32>, tensor<3xf32>
    }"""
    _assert_as_numpy(machine, text, np.zeros((0, 3), np.float32))


def _from_four_threads(backend):
    program = shardpass.compile(_branching("[[2, 0]]"), backend)
    with ThreadPoolExecutor(4) as threads:
        results = list(threads.map(lambda fill: program.run(program.place(np.full((6, 2), fill, np.int32))), range(8)))
    return [program.fetch(result)[0][0, 0] for result in results]


def test_runs_from_several_threads_keep_their_own_results(opencl):
    assert opencl.call(_from_four_threads, "opencl") == [4 * fill for fill in range(8)]


def _check(path, backend):
    from shardpass.cli.run import main

    return main([str(path), "--backend", backend, "--check"])


@pytest.mark.parametrize("model", ["mlp_megatron", "moe_top2"])
def test_models(machine, model):
    assert not machine.call(_check, _MODELS / f"{model}.mlir", machine.backend)
