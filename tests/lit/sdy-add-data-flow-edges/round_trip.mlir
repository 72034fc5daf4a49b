// RUN: shardpass-opt %s -sdy-add-data-flow-edges -sdy-basic-propagate | FileCheck %s
// RUN: shardpass-opt %s -sdy-add-data-flow-edges -sdy-basic-propagate -sdy-sink-data-flow-edges \
// RUN:   | FileCheck %s --check-prefix=SUNK

sdy.mesh @mesh = <["x"=4, "y"=2, "z"=2]>

// CHECK: %0 = stablehlo.optimization_barrier
// CHECK-NEXT: %1 = sdy.data_flow_edge %0 sharding=<@mesh, [{"x", ?}, {?}]>
// CHECK-NEXT: return %1
// SUNK: %0 = stablehlo.optimization_barrier {sdy.sharding = #sdy.sharding_per_value<[<@mesh, [{"x", ?}, {?}]>]>}
// SUNK-NEXT: return %0
func.func @main(%a: tensor<8x8xf32> {sdy.sharding = #sdy.sharding<@mesh, [{"x"}, {}]>}) -> tensor<8x8xf32> {
  %0 = stablehlo.optimization_barrier %a : tensor<8x8xf32>
  return %0 : tensor<8x8xf32>
}
