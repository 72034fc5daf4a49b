// RUN: shardpass-opt %s -sdy-populate-op-sharding-rules | FileCheck %s

func.func @main(%a: tensor<6x4xf32>, %row: tensor<1x4xf32>, %experts: tensor<3x4x5xf32>, %counts: tensor<3xi32>,
                %sizes: tensor<2xi32>) {
  // CHECK: ([i, j], [k, j])->([i, j]) {i=6, j=4, k=1}
  %0 = chlo.broadcast_add %a, %row : (tensor<6x4xf32>, tensor<1x4xf32>) -> tensor<6x4xf32>
  // CHECK: ([j, k], [i, k, l])->([i, j, l]) {i=3, j=6, k=4, l=5} reduction={k}
  %1 = stablehlo.einsum %a, %experts, config = "bc,acd->abd" : (tensor<6x4xf32>, tensor<3x4x5xf32>) -> tensor<3x6x5xf32>
  // CHECK: ([i, k], [l, k, j], [m])->([i, j]) {i=6, j=5, k=4, l=1, m=1} reduction={k} need_replication={i}
  %2 = "chlo.ragged_dot"(%a, %experts, %counts) {ragged_dot_dimension_numbers = #chlo.ragged_dot<
      lhs_batching_dimensions = [], rhs_batching_dimensions = [], lhs_contracting_dimensions = [1],
      rhs_contracting_dimensions = [1], lhs_ragged_dimensions = [0], rhs_group_dimensions = [0]>}
      : (tensor<6x4xf32>, tensor<3x4x5xf32>, tensor<3xi32>) -> tensor<6x5xf32>
  // CHECK: ([k, j], [i])->([i, j]) {i=3, j=4, k=1}
  %3 = "stablehlo.torch_index_select"(%a, %counts) {dim = 0 : i64, batch_dims = 0 : i64}
      : (tensor<6x4xf32>, tensor<3xi32>) -> tensor<3x4xf32>
  // CHECK: ([ij, k], [l])->([i, jk]) {i=3, j=2, k=4, l=1}
  %4 = stablehlo.dynamic_reshape %a, %sizes : (tensor<6x4xf32>, tensor<2xi32>) -> tensor<3x8xf32>
  // CHECK: ([i, j], [k], [l], [m])->([i, j]) {i=6, j=4, k=1, l=1, m=1} permutation={i}
  %5 = stablehlo.real_dynamic_slice %a, %sizes, %sizes, %sizes
      : (tensor<6x4xf32>, tensor<2xi32>, tensor<2xi32>, tensor<2xi32>) -> tensor<2x4xf32>
  // CHECK: ([i, j], [j])->([i, j], [j]) {i=6, j=4} need_replication={i}
  %zeros = stablehlo.constant dense<0.0> : tensor<4xf32>
  %6:2 = chlo.scan(%a) inits(%zeros) dimension=0 {
  ^bb0(%step: tensor<4xf32>, %total: tensor<4xf32>):
    %sum = stablehlo.add %step, %total : tensor<4xf32>
    stablehlo.return %sum, %sum : tensor<4xf32>, tensor<4xf32>
  } : (tensor<6x4xf32>, tensor<4xf32>) -> (tensor<6x4xf32>, tensor<4xf32>)
  return
}
