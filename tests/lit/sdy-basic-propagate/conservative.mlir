// RUN: shardpass-opt %s -sdy-basic-propagate='conservative-propagation=true' | FileCheck %s

sdy.mesh @mesh = <["x"=4, "y"=2, "z"=2]>

// CHECK-LABEL: @no_sub_axes
// CHECK-NEXT: stablehlo.reshape %arg0 :
func.func @no_sub_axes(%a: tensor<8xf32> {sdy.sharding = #sdy.sharding<@mesh, [{"x"}]>}) -> tensor<2x4xf32> {
  %0 = stablehlo.reshape %a : (tensor<8xf32>) -> tensor<2x4xf32>
  return %0 : tensor<2x4xf32>
}

// CHECK-LABEL: @not_along_a_sliced_dimension
// CHECK-NEXT: <@mesh, [{?}, {"y", ?}]>
func.func @not_along_a_sliced_dimension(%a: tensor<8x8xf32> {sdy.sharding = #sdy.sharding<@mesh, [{"x"}, {"y"}]>}) -> tensor<4x8xf32> {
  %0 = stablehlo.slice %a [2:6, 0:8] : (tensor<8x8xf32>) -> tensor<4x8xf32>
  return %0 : tensor<4x8xf32>
}
