// RUN: shardpass-opt %s -sdy-insert-explicit-reshards -verify-diagnostics | FileCheck %s

sdy.mesh @mesh = <["x"=4]>

// CHECK-LABEL: @a_contraction_is_a_partial_sum
// CHECK-NEXT: %0 = stablehlo.dot {{.*}}<@mesh, [{}, {}], unreduced={"x"}>
// CHECK-NEXT: %1 = sdy.reshard %0 <@mesh, [{}, {}]>
// CHECK-NEXT: return %1
func.func @a_contraction_is_a_partial_sum(%a: tensor<8x64xf32> {sdy.sharding = #sdy.sharding<@mesh, [{}, {"x"}]>},
                                          %b: tensor<64x8xf32> {sdy.sharding = #sdy.sharding<@mesh, [{"x"}, {}]>})
    -> tensor<8x8xf32> {
  %0 = stablehlo.dot %a, %b : (tensor<8x64xf32>, tensor<64x8xf32>) -> tensor<8x8xf32>
  return %0 : tensor<8x8xf32>
}

// CHECK-LABEL: @one_reshard_serves_every_user
// CHECK-NEXT: %0 = sdy.reshard %arg0 <@mesh, [{}, {"x"}]>
// CHECK-NEXT: %1 = stablehlo.add %0, %arg1
// CHECK-NEXT: %2 = stablehlo.multiply %0, %1
// CHECK-NEXT: return %2
func.func @one_reshard_serves_every_user(%a: tensor<8x8xf32> {sdy.sharding = #sdy.sharding<@mesh, [{"x"}, {}]>},
                                         %b: tensor<8x8xf32> {sdy.sharding = #sdy.sharding<@mesh, [{}, {"x"}]>})
    -> (tensor<8x8xf32> {sdy.sharding = #sdy.sharding<@mesh, [{}, {"x"}]>}) {
  %0 = stablehlo.add %a, %b {sdy.sharding = #sdy.sharding_per_value<[<@mesh, [{}, {"x"}]>]>} : tensor<8x8xf32>
  %1 = stablehlo.multiply %a, %0 {sdy.sharding = #sdy.sharding_per_value<[<@mesh, [{}, {"x"}]>]>} : tensor<8x8xf32>
  return %1 : tensor<8x8xf32>
}

// CHECK-LABEL: @a_whole_gather_gets_a_remark
// CHECK-NEXT: %0 = sdy.reshard %arg0 <@mesh, [{}]>
func.func @a_whole_gather_gets_a_remark(%a: tensor<16xf32> {sdy.sharding = #sdy.sharding<@mesh, [{"x"}]>}) -> tensor<16xf32> {
  // expected-remark @+1 {{stablehlo.sort gathers the whole of a tensor<16xf32> that was sharded [{"x"}], sending 48 bytes}}
  %0 = "stablehlo.sort"(%a) ({
  ^bb0(%left: tensor<f32>, %right: tensor<f32>):
    %less = stablehlo.compare LT, %left, %right : (tensor<f32>, tensor<f32>) -> tensor<i1>
    stablehlo.return %less : tensor<i1>
  }) {dimension = 0 : i64} : (tensor<16xf32>) -> tensor<16xf32>
  return %0 : tensor<16xf32>
}
