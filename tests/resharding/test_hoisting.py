import numpy as np

import shardpass
from shardpass.report import explain

PROGRAM = """
sdy.mesh @mesh = <["x"=4]>
func.func public @main(%x: tensor<8xi32>, %w: tensor<8xi32>) -> tensor<8xi32> {
  %0 = sdy.manual_computation(%x, %w) in_shardings=[<@mesh, [{"x"}]>, <@mesh, [{"x"}]>] out_shardings=[<@mesh, [{"x"}]>]
      manual_axes={"x"} (%first: tensor<2xi32>, %weight: tensor<2xi32>) {
    %zero = stablehlo.constant dense<0> : tensor<i32>
    %1:3 = stablehlo.while(%i = %zero, %y = %first, %carried = %weight)
        : tensor<i32>, tensor<2xi32>, tensor<2xi32> cond {
      %three = stablehlo.constant dense<3> : tensor<i32>
      %go = stablehlo.compare LT, %i, %three : (tensor<i32>, tensor<i32>) -> tensor<i1>
      stablehlo.return %go : tensor<i1>
    } do {
      %one = stablehlo.constant dense<1> : tensor<i32>
      %next = stablehlo.add %i, %one : tensor<i32>
      %square = stablehlo.multiply %carried, %weight : tensor<2xi32>
      %same = "stablehlo.collective_permute"(%square) ROLL : (tensor<2xi32>) -> tensor<2xi32>
      %changing = "stablehlo.collective_permute"(%y) ROLL : (tensor<2xi32>) -> tensor<2xi32>
      %both = stablehlo.add %same, %changing : tensor<2xi32>
      %sum = stablehlo.add %both, %square : tensor<2xi32>
      stablehlo.return %next, %sum, %carried : tensor<i32>, tensor<2xi32>, tensor<2xi32>
    }
    sdy.return %1#1 : tensor<2xi32>
  } : (tensor<8xi32>, tensor<8xi32>) -> tensor<8xi32>
  return %0 : tensor<8xi32>
}""".replace(
    "ROLL",
    "{source_target_pairs = dense<[[0, 1], [1, 2], [2, 3], [3, 0]]> : tensor<4x2xi64>, "
    "channel_handle = #stablehlo.channel_handle<handle = 1, type = 1>}",
)


def test_an_unchanging_collective_runs_once_and_the_result_is_the_same():
    assert [collective.trips for collective in explain(PROGRAM).collectives] == [3, 1]
    x, w = np.arange(8, dtype=np.int32), np.arange(10, 18, dtype=np.int32)
    expected = x
    for _ in range(3):
        expected = np.roll(w * w, 2) + np.roll(expected, 2) + w * w
    np.testing.assert_array_equal(shardpass.compile(PROGRAM, backend="numpy")(x, w)[0], expected)
