// RUN: shardpass-opt %s -sdy-user-priority-propagate | FileCheck %s

sdy.mesh @mesh = <["x"=4, "y"=2, "z"=2]>

// The later annotation keeps its axes, and still reaches what the earlier one left open.
// CHECK-LABEL: @lower_number_first
// CHECK-SAME: %arg0: tensor<8x8xf32> {sdy.sharding = #sdy.sharding<@mesh, [{"x"}, {"z"}]>}
// CHECK-NEXT: <@mesh, [{"y", ?}, {"z", ?}]>
func.func @lower_number_first(%a: tensor<8x8xf32> {sdy.sharding = #sdy.sharding<@mesh, [{"x"}p2, {"z"}p2]>},
                              %b: tensor<8x8xf32> {sdy.sharding = #sdy.sharding<@mesh, [{"y"}p1, {?}]>}) -> tensor<8x8xf32> {
  %0 = stablehlo.add %a, %b : tensor<8x8xf32>
  return %0 : tensor<8x8xf32>
}
