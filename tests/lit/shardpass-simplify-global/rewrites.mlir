// RUN: shardpass-opt %s -shardpass-simplify-global | FileCheck %s

// CHECK-LABEL: @repeats_become_a_broadcast
// CHECK-NEXT: %0 = stablehlo.broadcast_in_dim %arg0, dims = [1, 2] : (tensor<2x5xf32>) -> tensor<3x2x5xf32>
// CHECK-NEXT: return %0
func.func @repeats_become_a_broadcast(%a: tensor<2x5xf32>) -> tensor<3x2x5xf32> {
  %0 = stablehlo.concatenate %a, %a, %a, dim = 0 : (tensor<2x5xf32>, tensor<2x5xf32>, tensor<2x5xf32>) -> tensor<6x5xf32>
  %1 = stablehlo.reshape %0 : (tensor<6x5xf32>) -> tensor<3x2x5xf32>
  return %1 : tensor<3x2x5xf32>
}

// CHECK-LABEL: @a_slice_joins_only_what_it_reaches
// CHECK-NEXT: %0 = stablehlo.concatenate %arg1, %arg2, dim = 0
// CHECK-NEXT: %1 = stablehlo.slice %0 [1:6]
func.func @a_slice_joins_only_what_it_reaches(%a: tensor<4xf32>, %b: tensor<4xf32>, %c: tensor<4xf32>) -> tensor<5xf32> {
  %0 = stablehlo.concatenate %a, %b, %c, dim = 0 : (tensor<4xf32>, tensor<4xf32>, tensor<4xf32>) -> tensor<12xf32>
  %1 = stablehlo.slice %0 [5:10] : (tensor<12xf32>) -> tensor<5xf32>
  return %1 : tensor<5xf32>
}

// CHECK-LABEL: @a_row_index_becomes_a_batch
// CHECK-NEXT: "stablehlo.gather"(%arg0, %arg1) {{.*}} operand_batching_dims = [0], start_indices_batching_dims = [0], start_index_map = [1]
func.func @a_row_index_becomes_a_batch(%scores: tensor<4x6xf32>, %labels: tensor<4x1xi32>) -> tensor<4xf32> {
  %rows = stablehlo.iota dim = 0 : tensor<4x1xi32>
  %pairs = stablehlo.concatenate %rows, %labels, dim = 1 : (tensor<4x1xi32>, tensor<4x1xi32>) -> tensor<4x2xi32>
  %0 = "stablehlo.gather"(%scores, %pairs) <{dimension_numbers = #stablehlo.gather<collapsed_slice_dims = [0, 1], start_index_map = [0, 1], index_vector_dim = 1>, slice_sizes = array<i64: 1, 1>}> : (tensor<4x6xf32>, tensor<4x2xi32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// CHECK-LABEL: @a_row_index_that_wraps_around_stays
// CHECK: start_index_map = [0, 1]
func.func @a_row_index_that_wraps_around_stays(%scores: tensor<200x6xf32>, %labels: tensor<200x1xi8>) -> tensor<200xf32> {
  %rows = stablehlo.iota dim = 0 : tensor<200x1xi8>
  %pairs = stablehlo.concatenate %rows, %labels, dim = 1 : (tensor<200x1xi8>, tensor<200x1xi8>) -> tensor<200x2xi8>
  %0 = "stablehlo.gather"(%scores, %pairs) <{dimension_numbers = #stablehlo.gather<collapsed_slice_dims = [0, 1], start_index_map = [0, 1], index_vector_dim = 1>, slice_sizes = array<i64: 1, 1>}> : (tensor<200x6xf32>, tensor<200x2xi8>) -> tensor<200xf32>
  return %0 : tensor<200xf32>
}

// CHECK-LABEL: @unchanging_state_leaves_the_loop
// CHECK-NEXT: stablehlo.while(%iterArg = %arg2) : tensor<4xf32>
// CHECK: stablehlo.add %iterArg, %arg1
func.func @unchanging_state_leaves_the_loop(%go: tensor<i1>, %step: tensor<4xf32>, %start: tensor<4xf32>) -> tensor<4xf32> {
  %0:2 = stablehlo.while(%same = %step, %sum = %start) : tensor<4xf32>, tensor<4xf32> cond {
    stablehlo.return %go : tensor<i1>
  } do {
    %next = stablehlo.add %sum, %same : tensor<4xf32>
    stablehlo.return %same, %next : tensor<4xf32>, tensor<4xf32>
  }
  return %0#1 : tensor<4xf32>
}
