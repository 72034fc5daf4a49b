// RUN: shardpass-opt %s -split-input-file -sdy-propagation-pipeline | FileCheck %s

// CHECK: sdy.mesh @mesh = <["x"=2, "unit"=1]>
// CHECK-LABEL: @inline_mesh_with_a_unit_axis
// CHECK-NEXT: {sdy.sharding = #sdy.sharding_per_value<[<@mesh, [{"x"}, {}]>]>}
func.func @inline_mesh_with_a_unit_axis(
    %a: tensor<8x8xf32> {sdy.sharding = #sdy.sharding<mesh<["x"=2, "unit"=1]>, [{"unit", "x"}, {}]>}) -> tensor<8x8xf32> {
  %0 = stablehlo.abs %a : tensor<8x8xf32>
  return %0 : tensor<8x8xf32>
}

// -----

sdy.mesh @mesh = <["x"=4]>
sdy.mesh @other = <["p"=2, "q"=2]>

// CHECK-LABEL: @nothing_crosses_between_meshes
// CHECK-NEXT: stablehlo.add %arg0, %arg1 :
func.func @nothing_crosses_between_meshes(%a: tensor<8x8xf32> {sdy.sharding = #sdy.sharding<@mesh, [{"x"}, {}]>},
    %b: tensor<8x8xf32> {sdy.sharding = #sdy.sharding<@other, [{}, {"p"}]>}) -> tensor<8x8xf32> {
  %0 = stablehlo.add %a, %b : tensor<8x8xf32>
  return %0 : tensor<8x8xf32>
}
