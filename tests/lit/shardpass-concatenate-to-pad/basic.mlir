// RUN: shardpass-opt %s -shardpass-concatenate-to-pad | FileCheck %s

sdy.mesh @mesh = <["x"=2]>

// An empty operand adds nothing.
// CHECK-LABEL: @integers
// CHECK-NEXT: %c = stablehlo.constant dense<0> : tensor<i32>
// CHECK-NEXT: %0 = stablehlo.pad %arg0, %c, low = [0, 0], high = [0, 3], interior = [0, 0]
// CHECK-NEXT: %1 = stablehlo.pad %arg2, %c, low = [0, 1], high = [0, 0], interior = [0, 0]
// CHECK-NEXT: %2 = stablehlo.add %0, %1 {vendor.tag}
// CHECK-NEXT: return %2
func.func @integers(%a: tensor<2x1xi32>, %none: tensor<2x0xi32>, %b: tensor<2x3xi32>) -> tensor<2x4xi32> {
  %0 = stablehlo.concatenate %a, %none, %b, dim = 1 {vendor.tag} : (tensor<2x1xi32>, tensor<2x0xi32>, tensor<2x3xi32>) -> tensor<2x4xi32>
  return %0 : tensor<2x4xi32>
}

// CHECK-LABEL: @booleans
// CHECK: stablehlo.or
func.func @booleans(%a: tensor<2xi1>) -> tensor<4xi1> {
  %0 = stablehlo.concatenate %a, %a, dim = 0 : (tensor<2xi1>, tensor<2xi1>) -> tensor<4xi1>
  return %0 : tensor<4xi1>
}

// CHECK-LABEL: @sharded_floats
// CHECK: stablehlo.pad {{.*}} {sdy.sharding = #sdy.sharding_per_value<[<@mesh, [{"x"}]>]>}
// CHECK: stablehlo.add {{.*}} {sdy.sharding = #sdy.sharding_per_value<[<@mesh, [{"x"}]>]>} : tensor<4xui16>
// CHECK-NEXT: stablehlo.bitcast_convert {{.*}} {sdy.sharding = #sdy.sharding_per_value<[<@mesh, [{"x"}]>]>} : (tensor<4xui16>) -> tensor<4xbf16>
func.func @sharded_floats(%a: tensor<2xbf16>) -> tensor<4xbf16> {
  %0 = stablehlo.concatenate %a, %a, dim = 0 {sdy.sharding = #sdy.sharding_per_value<[<@mesh, [{"x"}]>]>} : (tensor<2xbf16>, tensor<2xbf16>) -> tensor<4xbf16>
  return %0 : tensor<4xbf16>
}
