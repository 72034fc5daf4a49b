// RUN: shardpass-opt %s -sdy-basic-propagate | FileCheck %s

sdy.mesh @mesh = <["x"=4, "y"=2, "z"=2]>

// Axes travel forwards, backwards and sideways along shared factors.
// CHECK-LABEL: @product
// CHECK-SAME: %arg1: tensor<8x8xf32> {sdy.sharding = #sdy.sharding<@mesh, [{"y", ?}, {"z", ?}]>}
// CHECK-NEXT: <@mesh, [{"x", ?}, {"z", ?}]>
func.func @product(%a: tensor<8x8xf32> {sdy.sharding = #sdy.sharding<@mesh, [{"x"}, {"y"}]>}, %b: tensor<8x8xf32>)
    -> (tensor<8x8xf32> {sdy.sharding = #sdy.sharding<@mesh, [{?}, {"z"}]>}) {
  %0 = stablehlo.dot %a, %b : (tensor<8x8xf32>, tensor<8x8xf32>) -> tensor<8x8xf32>
  return %0 : tensor<8x8xf32>
}

// CHECK-LABEL: @reshape_splits_an_axis
// CHECK-NEXT: <@mesh, [{"x":(1)2, ?}, {"x":(2)2, ?}]>
// CHECK-NEXT: <@mesh, [{"x", ?}]>
func.func @reshape_splits_an_axis(%a: tensor<8xf32> {sdy.sharding = #sdy.sharding<@mesh, [{"x"}]>}) -> tensor<8xf32> {
  %0 = stablehlo.reshape %a : (tensor<8xf32>) -> tensor<2x4xf32>
  %1 = stablehlo.reshape %0 : (tensor<2x4xf32>) -> tensor<8xf32>
  return %1 : tensor<8xf32>
}

// The shards of the merged dimension would not be contiguous.
// CHECK-LABEL: @minor_factor_alone
// CHECK-NEXT: stablehlo.reshape %arg0 :
func.func @minor_factor_alone(%a: tensor<8x8xf32> {sdy.sharding = #sdy.sharding<@mesh, [{}, {"x"}]>}) -> tensor<64xf32> {
  %0 = stablehlo.reshape %a : (tensor<8x8xf32>) -> tensor<64xf32>
  return %0 : tensor<64xf32>
}

// CHECK-LABEL: @only_the_common_prefix
// CHECK-NEXT: <@mesh, [{"x", ?}, {?}]>
func.func @only_the_common_prefix(%a: tensor<8x8xf32> {sdy.sharding = #sdy.sharding<@mesh, [{"x", "y"}, {}]>},
                                  %b: tensor<8x8xf32> {sdy.sharding = #sdy.sharding<@mesh, [{"x", "z"}, {}]>}) -> tensor<8x8xf32> {
  %0 = stablehlo.add %a, %b : tensor<8x8xf32>
  return %0 : tensor<8x8xf32>
}

// CHECK-LABEL: @a_replicated_axis_stops_at_every_tensor
// CHECK-NEXT: <@mesh, [{?}, {"y", ?}]>
func.func @a_replicated_axis_stops_at_every_tensor(
    %a: tensor<8x8xf32> {sdy.sharding = #sdy.sharding<@mesh, [{"x"}, {"y"}]>},
    %b: tensor<8x8xf32> {sdy.sharding = #sdy.sharding<@mesh, [{?}, {?}], replicated={"x"}>}) -> tensor<8x8xf32> {
  %0 = stablehlo.add %a, %b : tensor<8x8xf32>
  return %0 : tensor<8x8xf32>
}

// CHECK-LABEL: @barrier
// CHECK-SAME: %arg0: tensor<8x8xf32> {sdy.sharding = #sdy.sharding<@mesh, [{"x", ?}, {?}]>}
// CHECK-NEXT: <@mesh, [{"x", ?}, {"y", ?}]>
func.func @barrier(%a: tensor<8x8xf32> {sdy.sharding = #sdy.sharding<@mesh, [{"x", ?}, {?}]>})
    -> (tensor<8x8xf32> {sdy.sharding = #sdy.sharding<@mesh, [{?}, {"y"}]>}) {
  %0 = sdy.propagation_barrier %a allowed_direction=FORWARD : tensor<8x8xf32>
  return %0 : tensor<8x8xf32>
}
