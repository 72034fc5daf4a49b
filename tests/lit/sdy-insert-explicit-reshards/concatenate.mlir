// RUN: shardpass-opt %programs/reports/concatenate_repeated_operand.mlir -sdy-insert-explicit-reshards | FileCheck %s --check-prefix=REPEATED
// RUN: shardpass-opt %programs/reports/concatenate_repeated_operand.mlir -sdy-insert-explicit-reshards='enable-full-version=true' | FileCheck %s --check-prefix=REPEATED
// RUN: shardpass-opt %programs/reports/concatenate_unsharded_axis.mlir -sdy-propagation-pipeline -sdy-insert-explicit-reshards | FileCheck %s --check-prefix=ROWS
// RUN: shardpass-opt %s -sdy-insert-explicit-reshards | FileCheck %s

// REPEATED: func.func public @main(%arg0: tensor<8x16xbf16> {acme.residency = #acme.residency<on_device>
// REPEATED-NEXT: %0 = stablehlo.concatenate %arg0, %arg0, {{.*}} dim = 0 {sdy.sharding = #sdy.sharding_per_value<[<@mesh, [{}, {}]>]>}
// REPEATED-NEXT: %1 = sdy.reshard %0 <@mesh, [{"expert"}, {}]> : tensor<256x16xbf16>
// REPEATED-NEXT: %2 = stablehlo.reshape %1
// REPEATED-NEXT: %3 = stablehlo.dot_general %2, %arg1
// REPEATED-NEXT: return %3

// ROWS: func.func public @main
// ROWS-NEXT: %0 = stablehlo.concatenate %arg0, %arg1, dim = 1 {sdy.sharding = #sdy.sharding_per_value<[<@mesh, [{"x"}, {}]>]>}
// ROWS-NEXT: return %0

sdy.mesh @mesh = <["x"=2, "y"=2]>

// CHECK-LABEL: @operands_that_agree_stay
// CHECK-NEXT: %0 = stablehlo.concatenate %arg0, %arg1, dim = 0 {sdy.sharding = #sdy.sharding_per_value<[<@mesh, [{}, {"x"}]>]>}
// CHECK-NEXT: %1 = sdy.reshard %0 <@mesh, [{"x"}, {}]>
// CHECK-NEXT: return %1
func.func @operands_that_agree_stay(%a: tensor<4x8xf32> {sdy.sharding = #sdy.sharding<@mesh, [{}, {"x"}]>},
                                    %b: tensor<4x8xf32> {sdy.sharding = #sdy.sharding<@mesh, [{}, {"x"}]>})
    -> (tensor<8x8xf32> {sdy.sharding = #sdy.sharding<@mesh, [{"x"}, {}]>}) {
  %0 = stablehlo.concatenate %a, %b, dim = 0 {sdy.sharding = #sdy.sharding_per_value<[<@mesh, [{"x"}, {}]>]>}
      : (tensor<4x8xf32>, tensor<4x8xf32>) -> tensor<8x8xf32>
  return %0 : tensor<8x8xf32>
}

// CHECK-LABEL: @only_the_odd_one_moves
// CHECK-NEXT: %0 = sdy.reshard %arg1 <@mesh, [{}, {"x"}]>
// CHECK-NEXT: %1 = stablehlo.concatenate %arg0, %0, %arg0, dim = 0
// CHECK-NEXT: return %1
func.func @only_the_odd_one_moves(%a: tensor<4x8xf32> {sdy.sharding = #sdy.sharding<@mesh, [{}, {"x"}]>},
                                  %b: tensor<4x8xf32> {sdy.sharding = #sdy.sharding<@mesh, [{}, {"y"}]>})
    -> (tensor<12x8xf32> {sdy.sharding = #sdy.sharding<@mesh, [{}, {"x"}]>}) {
  %0 = stablehlo.concatenate %a, %b, %a, dim = 0 {sdy.sharding = #sdy.sharding_per_value<[<@mesh, [{}, {"x"}]>]>}
      : (tensor<4x8xf32>, tensor<4x8xf32>, tensor<4x8xf32>) -> tensor<12x8xf32>
  return %0 : tensor<12x8xf32>
}
