// RUN: shardpass-opt %s -sdy-propagation-pipeline | FileCheck %s

sdy.mesh @mesh = <["x"=4, "y"=2, "z"=2]>

// CHECK-LABEL: @loop
// CHECK-SAME: %arg0: tensor<8x8xf32> {sdy.sharding = #sdy.sharding<@mesh, [{"x"}, {}]>}
// CHECK-NEXT: stablehlo.while{{.*}} {sdy.sharding = #sdy.sharding_per_value<[<@mesh, [{"x"}, {}]>]>}
func.func @loop(%start: tensor<8x8xf32>, %step: tensor<8x8xf32> {sdy.sharding = #sdy.sharding<@mesh, [{"x"}, {}]>}, %go: tensor<i1>) -> tensor<8x8xf32> {
  %0 = stablehlo.while(%state = %start) : tensor<8x8xf32> cond {
    stablehlo.return %go : tensor<i1>
  } do {
    %next = stablehlo.add %state, %step : tensor<8x8xf32>
    stablehlo.return %next : tensor<8x8xf32>
  }
  return %0 : tensor<8x8xf32>
}

// CHECK-LABEL: @branches
// CHECK-SAME: %arg2: tensor<8x8xf32> {sdy.sharding = #sdy.sharding<@mesh, [{}, {"y"}]>}
func.func @branches(%which: tensor<i1>, %a: tensor<8x8xf32> {sdy.sharding = #sdy.sharding<@mesh, [{}, {"y"}]>}, %b: tensor<8x8xf32>) -> tensor<8x8xf32> {
  %0 = "stablehlo.if"(%which) ({ stablehlo.return %a : tensor<8x8xf32> }, { stablehlo.return %b : tensor<8x8xf32> })
      : (tensor<i1>) -> tensor<8x8xf32>
  return %0 : tensor<8x8xf32>
}

// Only the free axis enters the body.
// CHECK-LABEL: @partly_manual
// CHECK-NEXT: in_shardings=[<@mesh, [{"x", "y"}, {}]>] out_shardings=[<@mesh, [{"x", "y"}, {}]>]
// CHECK-NEXT: stablehlo.abs {{.*}} {sdy.sharding = #sdy.sharding_per_value<[<@mesh, [{"y"}, {}]>]>}
func.func @partly_manual(%a: tensor<8x8xf32> {sdy.sharding = #sdy.sharding<@mesh, [{"x", "y"}, {}]>}) -> tensor<8x8xf32> {
  %0 = sdy.manual_computation(%a) in_shardings=[<@mesh, [{"x", ?}, {?}]>] out_shardings=[<@mesh, [{"x", ?}, {?}]>]
      manual_axes={"x"} (%local: tensor<2x8xf32>) {
    %1 = stablehlo.abs %local : tensor<2x8xf32>
    sdy.return %1 : tensor<2x8xf32>
  } : (tensor<8x8xf32>) -> tensor<8x8xf32>
  return %0 : tensor<8x8xf32>
}

// CHECK-LABEL: @named
// CHECK-NEXT: in_shardings=[<@mesh, [{"z"}, {}]>] out_shardings=[<@mesh, [{"z"}, {}]>]
func.func @named(%a: tensor<8x8xf32>) -> (tensor<8x8xf32> {sdy.sharding = #sdy.sharding<@mesh, [{"z"}, {}]>}) {
  %0 = sdy.named_computation<"layer">(%a) (%inner: tensor<8x8xf32>) {
    sdy.return %inner : tensor<8x8xf32>
  } : (tensor<8x8xf32>) -> tensor<8x8xf32>
  return %0 : tensor<8x8xf32>
}

// CHECK-LABEL: @tuple
// CHECK-SAME: -> (tensor<8x8xf32> {sdy.sharding = #sdy.sharding<@mesh, [{"x"}, {}]>})
func.func @tuple(%a: tensor<8x8xf32> {sdy.sharding = #sdy.sharding<@mesh, [{"x"}, {}]>}) -> tensor<8x8xf32> {
  %0 = stablehlo.tuple %a : tuple<tensor<8x8xf32>>
  %1 = stablehlo.get_tuple_element %0[0] : (tuple<tensor<8x8xf32>>) -> tensor<8x8xf32>
  return %1 : tensor<8x8xf32>
}
