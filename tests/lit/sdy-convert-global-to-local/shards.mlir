// RUN: shardpass-opt %s -sdy-convert-global-to-local | FileCheck %s
// RUN: shardpass-opt %programs/reports/concatenate_repeated_operand.mlir -sdy-insert-explicit-reshards -sdy-convert-global-to-local | FileCheck %s --check-prefix=OWN
// RUN: shardpass-opt %programs/reports/concatenate_repeated_operand.mlir -sdy-insert-explicit-reshards -sdy-reshard-to-collectives -sdy-convert-global-to-local | FileCheck %s --check-prefix=OWN

// A device joins 4 operands, not 32.
// OWN: func.func public @main
// OWN-NEXT: %0 = stablehlo.concatenate %arg0, %arg0, %arg0, %arg0, dim = 0
// OWN-NEXT: %1 = stablehlo.reshape %0 : (tensor<32x16xbf16>) -> tensor<4x8x16xbf16>

// CHECK: module attributes {shardpass.devices = 4 : i64}
sdy.mesh @mesh = <["x"=2, "y"=2], device_ids=[3, 2, 1, 0]>

// CHECK-LABEL: @uneven
// CHECK-SAME: %arg0: tensor<4x3xf32> {shardpass.global_type = tensor<7x3xf32>, shardpass.sharding = #sdy.sharding<@mesh, [{"x"}, {}]>}
// CHECK-NEXT: %0 = stablehlo.negate %arg0 {acme.unit = "vector"} : tensor<4x3xf32>
func.func @uneven(%a: tensor<7x3xf32> {sdy.sharding = #sdy.sharding<@mesh, [{"x"}, {}]>})
    -> (tensor<7x3xf32> {sdy.sharding = #sdy.sharding<@mesh, [{"x"}, {}]>}) {
  %0 = stablehlo.negate %a {acme.unit = "vector", sdy.sharding = #sdy.sharding_per_value<[<@mesh, [{"x"}, {}]>]>} : tensor<7x3xf32>
  return %0 : tensor<7x3xf32>
}

// CHECK-LABEL: @groups_follow_the_device_ids
// CHECK-NEXT: "stablehlo.all_gather"(%arg0) {{.*}} replica_groups = dense<{{\[\[}}3, 1], [2, 0]]>
func.func @groups_follow_the_device_ids(%a: tensor<4xf32> {sdy.sharding = #sdy.sharding<@mesh, [{"x"}]>}) -> tensor<4xf32> {
  %0 = sdy.all_gather [{"x"}] %a out_sharding=<@mesh, [{}]> : tensor<4xf32>
  return %0 : tensor<4xf32>
}

// CHECK-LABEL: @an_iota_counts_from_the_shards_offset
// CHECK-DAG: stablehlo.partition_id
// CHECK-DAG: stablehlo.iota dim = 0 : tensor<4xi32>
// CHECK: %[[SUM:.*]] = stablehlo.add {{.*}} : tensor<4xi32>
// CHECK-NEXT: return %[[SUM]]
func.func @an_iota_counts_from_the_shards_offset() -> (tensor<8xi32> {sdy.sharding = #sdy.sharding<@mesh, [{"y"}]>}) {
  %0 = stablehlo.iota dim = 0 {sdy.sharding = #sdy.sharding_per_value<[<@mesh, [{"y"}]>]>} : tensor<8xi32>
  return %0 : tensor<8xi32>
}
