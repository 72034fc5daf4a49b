// RUN: shardpass-opt %s -sdy-reshard-to-collectives | FileCheck %s

sdy.mesh @mesh = <["a"=2, "b"=4, "one"=1]>

// CHECK-LABEL: @slice_two_dimensions
// CHECK-NEXT: %0 = sdy.all_slice [{"b"}, {"a"}] %arg0 out_sharding=<@mesh, [{"b"}, {"a"}]>
// CHECK-NEXT: return %0
func.func @slice_two_dimensions(%x: tensor<8x8xf32>) -> tensor<8x8xf32> {
  %0 = sdy.reshard %x <@mesh, [{"b"}, {"a"}]> : tensor<8x8xf32>
  return %0 : tensor<8x8xf32>
}

// CHECK-LABEL: @gather_part_of_an_axis
// CHECK-NEXT: %0 = sdy.all_gather [{"b":(2)2}] %arg0 out_sharding=<@mesh, [{"a", "b":(1)2}]>
// CHECK-NEXT: return %0
func.func @gather_part_of_an_axis(%x: tensor<8xf32> {sdy.sharding = #sdy.sharding<@mesh, [{"a", "b"}]>}) -> tensor<8xf32> {
  %0 = sdy.reshard %x <@mesh, [{"a", "b":(1)2}]> : tensor<8xf32>
  return %0 : tensor<8xf32>
}

// The slice comes first, so that the all-to-all has less to send.
// CHECK-LABEL: @slice_then_move
// CHECK-NEXT: %0 = sdy.all_slice [{"b"}, {}] %arg0 out_sharding=<@mesh, [{"a", "b"}, {}]>
// CHECK-NEXT: %1 = sdy.all_to_all [{"a", "b"}: 0->1] %0 out_sharding=<@mesh, [{}, {"a", "b"}]>
// CHECK-NEXT: return %1
func.func @slice_then_move(%x: tensor<8x8xf32> {sdy.sharding = #sdy.sharding<@mesh, [{"a"}, {}]>}) -> tensor<8x8xf32> {
  %0 = sdy.reshard %x <@mesh, [{}, {"a", "b"}]> : tensor<8x8xf32>
  return %0 : tensor<8x8xf32>
}

// Gathering "a" and slicing "b" would hold the whole tensor on every device.
// CHECK-LABEL: @another_axis
// CHECK-NEXT: %0 = sdy.all_slice
// CHECK-NEXT: %1 = sdy.collective_permute %0 out_sharding=<@mesh, [{"b"}]>
// CHECK-NEXT: return %1
func.func @another_axis(%x: tensor<8xf32> {sdy.sharding = #sdy.sharding<@mesh, [{"a"}]>}) -> tensor<8xf32> {
  %0 = sdy.reshard %x <@mesh, [{"b"}]> : tensor<8xf32>
  return %0 : tensor<8xf32>
}

// CHECK-LABEL: @partial_sum
// CHECK-NEXT: %0 = sdy.reduce_scatter [{"b"}] %arg0 out_sharding=<@mesh, [{"b"}], unreduced={"a"}>
// CHECK-NEXT: %1 = sdy.all_reduce {"a"} %0 out_sharding=<@mesh, [{"b"}]>
// CHECK-NEXT: return %1
func.func @partial_sum(%x: tensor<4xf32> {sdy.sharding = #sdy.sharding<@mesh, [{}], unreduced={"a", "b"}>}) -> tensor<4xf32> {
  %0 = sdy.reshard %x <@mesh, [{"b"}]> : tensor<4xf32>
  return %0 : tensor<4xf32>
}

// CHECK-LABEL: @to_unreduced
// CHECK-NEXT: %0 = sdy.sharded_to_unreduced [{"b"}] %arg0 out_sharding=<@mesh, [{}], unreduced={"b"}>
// CHECK-NEXT: %1 = sdy.replicated_to_unreduced {"a"} %0 out_sharding=<@mesh, [{}], unreduced={"a", "b"}>
// CHECK-NEXT: return %1
func.func @to_unreduced(%x: tensor<8xf32> {sdy.sharding = #sdy.sharding<@mesh, [{"b"}]>}) -> tensor<8xf32> {
  %0 = sdy.reshard %x <@mesh, [{}], unreduced={"a", "b"}> : tensor<8xf32>
  return %0 : tensor<8xf32>
}

// CHECK-LABEL: @axis_of_size_one
// CHECK-NEXT: %0 = sdy.all_gather [{"one", "a"}] %arg0 out_sharding=<@mesh, [{}]>
// CHECK-NEXT: return %0
func.func @axis_of_size_one(%x: tensor<8xf32> {sdy.sharding = #sdy.sharding<@mesh, [{"one", "a"}]>}) -> tensor<8xf32> {
  %0 = sdy.reshard %x <@mesh, [{}]> : tensor<8xf32>
  return %0 : tensor<8xf32>
}

// CHECK-LABEL: @inside_a_manual_computation
// CHECK: sdy.all_to_all [{"b"}: 0->1] %arg1 out_sharding=<@mesh, [{}, {"b"}]> : tensor<4x8xf32>
func.func @inside_a_manual_computation(%x: tensor<8x8xf32>) -> tensor<8x8xf32> {
  %0 = sdy.manual_computation(%x) in_shardings=[<@mesh, [{"a", "b"}, {}]>] out_shardings=[<@mesh, [{"a"}, {"b"}]>]
      manual_axes={"a"} (%block: tensor<4x8xf32>) {
    %1 = sdy.reshard %block <@mesh, [{}, {"b"}]> : tensor<4x8xf32>
    sdy.return %1 : tensor<4x8xf32>
  } : (tensor<8x8xf32>) -> tensor<8x8xf32>
  return %0 : tensor<8x8xf32>
}
