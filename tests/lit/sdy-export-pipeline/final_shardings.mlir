// RUN: shardpass-opt %s -sdy-export-pipeline | FileCheck %s

sdy.mesh @mesh = <["x"=4, "y"=2, "z"=2]>

// A signature keeps only axes that divide it, and no inferred sub-axis. Values inside may be uneven.
// CHECK-LABEL: @uneven
// CHECK-SAME: %arg0: tensor<6x6xf32> {sdy.sharding = #sdy.sharding<@mesh, [{}, {"y"}]>}
// CHECK-NEXT: {sdy.sharding = #sdy.sharding_per_value<[<@mesh, [{"x"}, {"y", "z"}]>]>}
func.func @uneven(%a: tensor<6x6xf32> {sdy.sharding = #sdy.sharding<@mesh, [{"x", ?}, {"y", "z", ?}]>}) -> tensor<6x6xf32> {
  %0 = stablehlo.abs %a {sdy.sharding = #sdy.sharding_per_value<[<@mesh, [{"x", ?}, {"y", "z", ?}]>]>} : tensor<6x6xf32>
  return %0 : tensor<6x6xf32>
}

// CHECK-LABEL: @concatenate_moves_axes_off_its_dimension
// CHECK-NEXT: stablehlo.concatenate %arg0, %arg0, dim = 0 {sdy.sharding = #sdy.sharding_per_value<[<@mesh, [{}, {"x"}]>]>}
// CHECK-NEXT: sdy.reshard %0 <@mesh, [{"x"}, {}]>
func.func @concatenate_moves_axes_off_its_dimension(%a: tensor<8x8xf32>) -> tensor<16x8xf32> {
  %0 = stablehlo.concatenate %a, %a, dim = 0 {sdy.sharding = #sdy.sharding_per_value<[<@mesh, [{"x"}, {}]>]>}
      : (tensor<8x8xf32>, tensor<8x8xf32>) -> tensor<16x8xf32>
  return %0 : tensor<16x8xf32>
}

// CHECK-LABEL: @small_product_follows_its_operands
// CHECK-NEXT: stablehlo.dot %arg0, %arg1 {sdy.sharding = #sdy.sharding_per_value<[<@mesh, [{}, {"z"}]>]>}
// CHECK-NEXT: sdy.reshard %0 <@mesh, [{}, {"y"}]>
func.func @small_product_follows_its_operands(%a: tensor<8x8xf32> {sdy.sharding = #sdy.sharding<@mesh, [{}, {"y"}]>},
    %b: tensor<8x8xf32> {sdy.sharding = #sdy.sharding<@mesh, [{"y"}, {"z"}]>}) -> tensor<8x8xf32> {
  %0 = stablehlo.dot %a, %b {sdy.sharding = #sdy.sharding_per_value<[<@mesh, [{}, {"y"}]>]>}
      : (tensor<8x8xf32>, tensor<8x8xf32>) -> tensor<8x8xf32>
  return %0 : tensor<8x8xf32>
}
