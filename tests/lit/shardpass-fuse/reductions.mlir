// RUN: shardpass-opt %s -split-input-file -shardpass-fuse | FileCheck %s
// RUN: shardpass-opt %programs/bench/norm_chain.mlir -p shardpass-partition,shardpass-fuse | FileCheck %s --check-prefix NORMS

// Two layer norms and two RMS norms over unsharded rows.
// NORMS:     kernel.fusion
// NORMS-NOT: kernel.fusion

// CHECK-LABEL: @softmax
// CHECK-NEXT:    kernel.fusion
// CHECK:           applies stablehlo.maximum
// CHECK-NOT:     kernel.fusion
// CHECK:           applies stablehlo.add
// CHECK-NOT:     kernel.fusion
// CHECK:         return
func.func @softmax(%x: tensor<16x128xf32>) -> tensor<16x128xf32> {
  %lowest = stablehlo.constant dense<0xFF800000> : tensor<f32>
  %zero = stablehlo.constant dense<0.0> : tensor<f32>
  %peak = stablehlo.reduce(%x init: %lowest) applies stablehlo.maximum across dimensions = [1] : (tensor<16x128xf32>, tensor<f32>) -> tensor<16xf32>
  %peaks = stablehlo.broadcast_in_dim %peak, dims = [0] : (tensor<16xf32>) -> tensor<16x128xf32>
  %shifted = stablehlo.subtract %x, %peaks : tensor<16x128xf32>
  %exp = stablehlo.exponential %shifted : tensor<16x128xf32>
  %total = stablehlo.reduce(%exp init: %zero) applies stablehlo.add across dimensions = [1] : (tensor<16x128xf32>, tensor<f32>) -> tensor<16xf32>
  %totals = stablehlo.broadcast_in_dim %total, dims = [0] : (tensor<16xf32>) -> tensor<16x128xf32>
  %y = stablehlo.divide %exp, %totals : tensor<16x128xf32>
  return %y : tensor<16x128xf32>
}

// -----

// A reduction down the columns cannot be done once for each row of its consumer.
// CHECK-LABEL: @centre_columns
// CHECK:         kernel.fusion
// CHECK:           stablehlo.reduce
// CHECK:         kernel.fusion
// CHECK:           stablehlo.subtract
func.func @centre_columns(%x: tensor<16x128xf32>) -> tensor<16x128xf32> {
  %zero = stablehlo.constant dense<0.0> : tensor<f32>
  %total = stablehlo.reduce(%x init: %zero) applies stablehlo.add across dimensions = [0] : (tensor<16x128xf32>, tensor<f32>) -> tensor<128xf32>
  %totals = stablehlo.broadcast_in_dim %total, dims = [1] : (tensor<128xf32>) -> tensor<16x128xf32>
  %y = stablehlo.subtract %x, %totals : tensor<16x128xf32>
  return %y : tensor<16x128xf32>
}

// -----

// A product reads a transposed operand in place and takes in its epilogue, but no arithmetic on a factor.
// CHECK-LABEL: @dense_layer
// CHECK-NEXT:    kernel.fusion
// CHECK-NEXT:      stablehlo.exponential
// CHECK:         kernel.fusion
// CHECK-NEXT:      stablehlo.transpose
// CHECK-NEXT:      stablehlo.dot_general
// CHECK-NEXT:      stablehlo.tanh
func.func @dense_layer(%x: tensor<16x32xf32>, %w: tensor<64x32xf32>) -> tensor<16x64xf32> {
  %e = stablehlo.exponential %x : tensor<16x32xf32>
  %t = stablehlo.transpose %w, dims = [1, 0] : (tensor<64x32xf32>) -> tensor<32x64xf32>
  %p = stablehlo.dot_general %e, %t, contracting_dims = [1] x [0] : (tensor<16x32xf32>, tensor<32x64xf32>) -> tensor<16x64xf32>
  %y = stablehlo.tanh %p : tensor<16x64xf32>
  return %y : tensor<16x64xf32>
}
