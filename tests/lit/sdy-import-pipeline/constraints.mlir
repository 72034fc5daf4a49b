// RUN: shardpass-opt %s -sdy-import-pipeline | FileCheck %s

sdy.mesh @mesh = <["x"=4, "y"=2, "z"=2]>

// CHECK-LABEL: @closed_constraint_binds_its_operand
// CHECK-NEXT: stablehlo.abs %arg0 {sdy.sharding = #sdy.sharding_per_value<[<@mesh, [{"x"}, {}]>]>}
// CHECK-NEXT: sdy.sharding_constraint
// CHECK-NEXT: stablehlo.negate %1 :
func.func @closed_constraint_binds_its_operand(%a: tensor<8x8xf32>) -> tensor<8x8xf32> {
  %0 = stablehlo.abs %a : tensor<8x8xf32>
  %1 = sdy.sharding_constraint %0 <@mesh, [{"x"}, {}]> : tensor<8x8xf32>
  %2 = stablehlo.negate %1 : tensor<8x8xf32>
  %3 = sdy.sharding_constraint %2 <@mesh, [{"y", ?}, {}]> : tensor<8x8xf32>
  return %3 : tensor<8x8xf32>
}

// CHECK-LABEL: @later_users_take_the_end_of_a_chain
// CHECK: stablehlo.abs %1
func.func @later_users_take_the_end_of_a_chain(%a: tensor<8x8xf32>) -> tensor<8x8xf32> {
  %0 = sdy.sharding_constraint %a <@mesh, [{"x"}, {}]> : tensor<8x8xf32>
  %1 = sdy.sharding_constraint %0 <@mesh, [{}, {"x"}]> : tensor<8x8xf32>
  %2 = stablehlo.abs %a : tensor<8x8xf32>
  return %2 : tensor<8x8xf32>
}

// CHECK-LABEL: @each_user_gets_a_copy
// CHECK-COUNT-2: stablehlo.iota
// CHECK-NEXT: stablehlo.abs %0
// CHECK-NEXT: stablehlo.abs %1
// CHECK-NEXT: return %2, %3
func.func @each_user_gets_a_copy() -> (tensor<8x8xf32>, tensor<8x8xf32>) {
  %0 = stablehlo.iota dim = 0 : tensor<8x8xf32>
  %1 = stablehlo.abs %0 : tensor<8x8xf32>
  return %1, %1 : tensor<8x8xf32>, tensor<8x8xf32>
}
