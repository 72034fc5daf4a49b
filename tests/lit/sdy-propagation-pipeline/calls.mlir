// RUN: shardpass-opt %s -sdy-propagation-pipeline | FileCheck %s
// RUN: shardpass-opt %s -sdy-propagation-pipeline='dedup-functions-fully=true' | FileCheck %s --check-prefix=SHARED

sdy.mesh @mesh = <["x"=4, "y"=2, "z"=2]>

// CHECK-LABEL: @main
// CHECK-NEXT: call @layer(%arg0)
// CHECK-NEXT: call @layer_0(%arg1)
// CHECK-NEXT: decomposition = @layer,
// SHARED-LABEL: @main
// SHARED: sdy.reshard %arg1 <@mesh, [{"x"}, {}]>
// SHARED-NOT: @layer_0
func.func @main(%a: tensor<8x8xf32> {sdy.sharding = #sdy.sharding<@mesh, [{"x"}, {}]>},
                %b: tensor<8x8xf32> {sdy.sharding = #sdy.sharding<@mesh, [{}, {"x"}]>}) -> (tensor<8x8xf32>, tensor<8x8xf32>) {
  %0 = call @layer(%a) : (tensor<8x8xf32>) -> tensor<8x8xf32>
  %1 = call @layer(%b) : (tensor<8x8xf32>) -> tensor<8x8xf32>
  %2 = stablehlo.composite "acme.layer" %0 {decomposition = @layer} : (tensor<8x8xf32>) -> tensor<8x8xf32>
  return %1, %2 : tensor<8x8xf32>, tensor<8x8xf32>
}

// CHECK: func.func private @layer(
// CHECK-NEXT: chlo.erf {{.*}} {sdy.sharding = #sdy.sharding_per_value<[<@mesh, [{"x"}, {}]>]>}
// CHECK: func.func private @layer_0(
// CHECK-NEXT: chlo.erf {{.*}} {sdy.sharding = #sdy.sharding_per_value<[<@mesh, [{}, {"x"}]>]>}
// CHECK-NOT: func.func
func.func private @layer(%a: tensor<8x8xf32>) -> tensor<8x8xf32> {
  %0 = chlo.erf %a : tensor<8x8xf32> -> tensor<8x8xf32>
  return %0 : tensor<8x8xf32>
}
