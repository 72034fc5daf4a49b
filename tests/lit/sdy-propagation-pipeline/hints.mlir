// RUN: shardpass-opt %s -sdy-propagation-pipeline | FileCheck %s
// RUN: shardpass-opt %s -sdy-propagation-pipeline='for-partitioning=true' | FileCheck %s --check-prefix=PINNED

sdy.mesh @mesh = <["x"=4, "y"=2, "z"=2]>

// CHECK-LABEL: @constant_ties_no_users
// CHECK-SAME: %arg1: tensor<8x8xf32>,
// CHECK-NEXT: sdy.constant {sdy.sharding = #sdy.sharding_per_value<[<@mesh, [{"x"}, {}]>]>}
// CHECK-NEXT: sdy.constant dense
// CHECK-NOT: sdy.constant
func.func @constant_ties_no_users(%a: tensor<8x8xf32> {sdy.sharding = #sdy.sharding<@mesh, [{"x"}, {}]>}, %b: tensor<8x8xf32>, %c: tensor<8x8xf32>)
    -> (tensor<8x8xf32>, tensor<8x8xf32>, tensor<8x8xf32>) {
  %one = stablehlo.constant dense<1.0> : tensor<8x8xf32>
  %0 = stablehlo.add %a, %one : tensor<8x8xf32>
  %1 = stablehlo.add %b, %one : tensor<8x8xf32>
  %2 = stablehlo.add %c, %one : tensor<8x8xf32>
  return %0, %1, %2 : tensor<8x8xf32>, tensor<8x8xf32>, tensor<8x8xf32>
}

// CHECK-LABEL: @group
// CHECK-NEXT: sdy.constant {sdy.sharding = #sdy.sharding_per_value<[<@mesh, [{"x"}, {"y"}]>]>}
// CHECK-NEXT: return
func.func @group(%a: tensor<8x8xf32> {sdy.sharding = #sdy.sharding<@mesh, [{"x"}, {"y"}]>}) -> tensor<8x8xf32> {
  %zeros = stablehlo.constant dense<0.0> : tensor<8x8xf32>
  sdy.sharding_group %a group_id=7 : tensor<8x8xf32>
  sdy.sharding_group %zeros group_id=7 : tensor<8x8xf32>
  return %zeros : tensor<8x8xf32>
}

// CHECK-LABEL: @unused_constraint
// CHECK-SAME: %arg0: tensor<8x8xf32> {sdy.sharding = #sdy.sharding<@mesh, [{}, {"y"}]>}
// CHECK-NEXT: return
func.func @unused_constraint(%a: tensor<8x8xf32>) -> tensor<8x8xf32> {
  %0 = sdy.sharding_constraint %a <@mesh, [{?}, {"y", ?}]> : tensor<8x8xf32>
  return %a : tensor<8x8xf32>
}

// CHECK-LABEL: @unreduced_axis_is_taken
// CHECK-NEXT: <@mesh, [{"x"}, {}], unreduced={"y"}>
// CHECK-NOT: shardpass.pinned
// PINNED-LABEL: @unreduced_axis_is_taken
// PINNED-NEXT: stablehlo.dot {{.*}}shardpass.pinned
// PINNED-NOT: shardpass.pinned
func.func @unreduced_axis_is_taken(%a: tensor<8x8xf32> {sdy.sharding = #sdy.sharding<@mesh, [{"x"}, {"y"}]>}, %b: tensor<8x8xf32>)
    -> (tensor<8x8xf32> {sdy.sharding = #sdy.sharding<@mesh, [{?}, {"y"}]>}) {
  %0 = stablehlo.dot %a, %b {sdy.sharding = #sdy.sharding_per_value<[<@mesh, [{?}, {?}], unreduced={"y"}>]>}
      : (tensor<8x8xf32>, tensor<8x8xf32>) -> tensor<8x8xf32>
  %1 = stablehlo.abs %0 : tensor<8x8xf32>
  return %1 : tensor<8x8xf32>
}
