// RUN: shardpass-opt %s -split-input-file -p shardpass-fuse,shardpass-lower-to-kernels | FileCheck %s

// Dimensions that every access walks together become one i64 loop.
// CHECK:      kernel.parallel (%[[I:.*]]: i64 < 24) {
// CHECK-NEXT:   kernel.load %arg0[%[[I]]]
func.func @main(%x: tensor<2x3x4xf32>) -> tensor<2x3x4xf32> {
  %y = stablehlo.negate %x : tensor<2x3x4xf32>
  return %y : tensor<2x3x4xf32>
}

// -----

// A flattened transpose splits its loop, and needs no division.
// CHECK:      kernel.parallel (%[[I:.*]]: i64 < 16, %[[J:.*]]: i64 < 8) {
// CHECK-NEXT:   kernel.load %arg0[%[[J]] * 16 + %[[I]]]
// CHECK:        kernel.store %{{.*}}, %arg1[%[[I]] * 8 + %[[J]]]
func.func @main(%x: tensor<8x16xf32>) -> tensor<128xf32> {
  %t = stablehlo.transpose %x, dims = [1, 0] : (tensor<8x16xf32>) -> tensor<16x8xf32>
  %flat = stablehlo.reshape %t : (tensor<16x8xf32>) -> tensor<128xf32>
  %y = stablehlo.negate %flat : tensor<128xf32>
  return %y : tensor<128xf32>
}

// -----

// A start that is data is clamped inside the index, where interval analysis sees it.
// CHECK: kernel.load %arg0[{{.*}}min(max(i64(%{{.*}}), 0), 12)
func.func @main(%x: tensor<16xf32>, %at: tensor<i32>) -> tensor<4xf32> {
  %y = stablehlo.dynamic_slice %x, %at, sizes = [4] : (tensor<16xf32>, tensor<i32>) -> tensor<4xf32>
  return %y : tensor<4xf32>
}
