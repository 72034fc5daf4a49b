// RUN: shardpass-opt %s -sdy-aggressive-propagate | FileCheck %s
// RUN: shardpass-opt %s -sdy-aggressive-propagate='propagation-strategy=basic' | FileCheck %s --check-prefix=BASIC

sdy.mesh @mesh = <["x"=4, "y"=2, "z"=2]>

// CHECK-LABEL: @larger_operand_wins
// CHECK-NEXT: <@mesh, [{?}, {"x", ?}]>
// BASIC-LABEL: @larger_operand_wins
// BASIC-NEXT: stablehlo.dot %arg0, %arg1 :
func.func @larger_operand_wins(%a: tensor<8x8xf32> {sdy.sharding = #sdy.sharding<@mesh, [{"x"}, {}]>},
                               %b: tensor<8x64xf32> {sdy.sharding = #sdy.sharding<@mesh, [{}, {"x"}]>}) -> tensor<8x64xf32> {
  %0 = stablehlo.dot %a, %b : (tensor<8x8xf32>, tensor<8x64xf32>) -> tensor<8x64xf32>
  return %0 : tensor<8x64xf32>
}

// CHECK-LABEL: @more_shards_win
// CHECK-NEXT: <@mesh, [{?}, {"y", "z", ?}]>
func.func @more_shards_win(%a: tensor<8x8xf32> {sdy.sharding = #sdy.sharding<@mesh, [{"y"}, {}]>},
                           %b: tensor<8x8xf32> {sdy.sharding = #sdy.sharding<@mesh, [{}, {"y", "z"}]>}) -> tensor<8x8xf32> {
  %0 = stablehlo.add %a, %b : tensor<8x8xf32>
  return %0 : tensor<8x8xf32>
}

// CHECK-LABEL: @not_sideways_past_a_closed_result
// CHECK-SAME: %arg1: tensor<8x8xf32>)
func.func @not_sideways_past_a_closed_result(%a: tensor<8x8xf32> {sdy.sharding = #sdy.sharding<@mesh, [{"x"}, {}]>}, %b: tensor<8x8xf32>) -> tensor<8x8xf32> {
  %0 = stablehlo.add %a, %b {sdy.sharding = #sdy.sharding_per_value<[<@mesh, [{}, {}]>]>} : tensor<8x8xf32>
  return %0 : tensor<8x8xf32>
}
