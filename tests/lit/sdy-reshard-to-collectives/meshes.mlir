// RUN: shardpass-opt %s -sdy-reshard-to-collectives | FileCheck %s --check-prefixes=CHECK,DROP
// RUN: shardpass-opt %s -sdy-reshard-to-collectives=keep-redundant-reshards=true | FileCheck %s --check-prefixes=CHECK,KEEP

sdy.mesh @ring = <["r"=6]>
sdy.mesh @turned = <["r"=6], device_ids=[1, 2, 3, 4, 5, 0]>
sdy.mesh @grid = <["p"=3, "q"=2]>
sdy.mesh @last = <[], device_ids=[5]>

// CHECK-LABEL: @nothing_moves
// DROP-NEXT: return %arg0
// KEEP-NEXT: sdy.reshard %arg0
func.func @nothing_moves(%x: tensor<6xi8> {sdy.sharding = #sdy.sharding<@ring, [{"r", ?}]>}) -> tensor<6xi8> {
  %0 = sdy.reshard %x <@ring, [{"r"}]> : tensor<6xi8>
  return %0 : tensor<6xi8>
}

// CHECK-LABEL: @another_order
// CHECK-NEXT: %0 = sdy.collective_permute %arg0 out_sharding=<@turned, [{"r"}]>
// CHECK-NEXT: return %0
func.func @another_order(%x: tensor<6xi8> {sdy.sharding = #sdy.sharding<@ring, [{"r"}]>}) -> tensor<6xi8> {
  %0 = sdy.reshard %x <@turned, [{"r"}]> : tensor<6xi8>
  return %0 : tensor<6xi8>
}

// CHECK-LABEL: @replicated_on_another_mesh
// CHECK-NEXT: %0 = sdy.all_gather [{"r"}] %arg0 out_sharding=<@ring, [{}]>
// CHECK-NEXT: %1 = sdy.reshard %0 <@grid, [{}]>
// CHECK-NEXT: %2 = sdy.all_slice [{"q"}] %1 out_sharding=<@grid, [{"q"}]>
// CHECK-NEXT: return %2
func.func @replicated_on_another_mesh(%x: tensor<6xi8> {sdy.sharding = #sdy.sharding<@ring, [{"r"}]>}) -> tensor<6xi8> {
  %0 = sdy.reshard %x <@grid, [{}]> : tensor<6xi8>
  %1 = sdy.reshard %0 <@grid, [{"q"}]> : tensor<6xi8>
  return %1 : tensor<6xi8>
}

// CHECK-LABEL: @no_collective_can_do_these
// CHECK-NEXT: %0 = sdy.reshard %arg0 <@grid, [{"q"}]>
// CHECK-NEXT: %1 = sdy.reshard %0 <@last, []>
func.func @no_collective_can_do_these(%x: tensor<6xi8> {sdy.sharding = #sdy.sharding<@ring, [{"r"}]>}) -> tensor<6xi8> {
  %0 = sdy.reshard %x <@grid, [{"q"}]> : tensor<6xi8>
  %1 = sdy.reshard %0 <@last, []> : tensor<6xi8>
  return %1 : tensor<6xi8>
}
