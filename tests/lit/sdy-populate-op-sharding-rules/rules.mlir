// RUN: shardpass-opt %s -sdy-populate-op-sharding-rules | FileCheck %s

func.func @main(%a: tensor<6x4xf32>, %b: tensor<4x5xf32>, %features: tensor<4xf32>) {
  // CHECK: ([i, k], [k, j])->([i, j]) {i=6, j=5, k=4} reduction={k}
  %0 = stablehlo.dot %a, %b : (tensor<6x4xf32>, tensor<4x5xf32>) -> tensor<6x5xf32>
  // CHECK: ([ij, k])->([i, jk]) {i=3, j=2, k=4}
  %1 = stablehlo.reshape %a : (tensor<6x4xf32>) -> tensor<3x8xf32>
  // CHECK: ([i, j])->([i, j]) {i=6, j=4} permutation={j}
  %2 = stablehlo.reverse %a, dims = [1] : tensor<6x4xf32>
  // CHECK: ([i, j])->([i, j], [i, j]) {i=6, j=4} need_replication={j} blocked_propagation={j}
  %3:2 = chlo.top_k(%a, k = 2) : tensor<6x4xf32> -> (tensor<6x2xf32>, tensor<6x2xi32>)
  // CHECK: ([j, k])->([i, j, k]) {i=2, j=6, k=4}
  %4 = stablehlo.broadcast %a, sizes = [2] : (tensor<6x4xf32>) -> tensor<2x6x4xf32>
  // CHECK: ([i, j], [j], [j])->([i, j], [j], [j]) {i=6, j=4} need_replication={i}
  %5:3 = "stablehlo.batch_norm_training"(%a, %features, %features) {epsilon = 0.5 : f32, feature_index = 1 : i64}
      : (tensor<6x4xf32>, tensor<4xf32>, tensor<4xf32>) -> (tensor<6x4xf32>, tensor<4xf32>, tensor<4xf32>)
  return
}
