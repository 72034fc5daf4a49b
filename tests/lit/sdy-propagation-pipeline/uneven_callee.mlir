// RUN: shardpass-opt %s -sdy-propagation-pipeline | FileCheck %s
// RUN: shardpass-opt %s -sdy-propagation-pipeline='for-partitioning=true' | FileCheck %s --check-prefix=UNEVEN

// As in Shardy, a callee's signature keeps only the axes that divide it. Partitioning has no need of that.

sdy.mesh @mesh = <["x"=4]>

// CHECK:      %[[HALVES:.*]] = sdy.reshard %{{.*}} <@mesh, [{"x":(1)2}]>
// CHECK-NEXT: call @negated(%[[HALVES]]) {sdy.sharding = #sdy.sharding_per_value<[<@mesh, [{"x":(1)2}]>]>}
// UNEVEN-NOT: sdy.reshard
func.func @main(%x: tensor<8xf32> {sdy.sharding = #sdy.sharding<@mesh, [{"x"}]>}) -> tensor<6xf32> {
  %0 = stablehlo.slice %x [0:6] : (tensor<8xf32>) -> tensor<6xf32>
  %1 = call @negated(%0) : (tensor<6xf32>) -> tensor<6xf32>
  return %1 : tensor<6xf32>
}

// CHECK:  @negated(%arg0: tensor<6xf32> {sdy.sharding = #sdy.sharding<@mesh, [{"x":(1)2}]>})
// UNEVEN: @negated(%arg0: tensor<6xf32> {sdy.sharding = #sdy.sharding<@mesh, [{"x"}]>})
func.func private @negated(%x: tensor<6xf32>) -> tensor<6xf32> {
  %0 = stablehlo.negate %x : tensor<6xf32>
  return %0 : tensor<6xf32>
}
