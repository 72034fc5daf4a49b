// RUN: shardpass-opt %s -split-input-file -shardpass-fuse | FileCheck %s

// Views of every kind go into their consumer.
// CHECK-LABEL: @views
// CHECK-NEXT:    kernel.fusion
// CHECK-NEXT:      stablehlo.transpose
// CHECK-NEXT:      stablehlo.slice
// CHECK-NEXT:      stablehlo.constant
// CHECK-NEXT:      stablehlo.pad
// CHECK-NEXT:      stablehlo.concatenate
// CHECK-NEXT:      stablehlo.exponential
// CHECK-NOT:     kernel.fusion
func.func @views(%x: tensor<8x4xf32>) -> tensor<8x8xf32> {
  %t = stablehlo.transpose %x, dims = [1, 0] : (tensor<8x4xf32>) -> tensor<4x8xf32>
  %s = stablehlo.slice %t [0:4, 0:6] : (tensor<4x8xf32>) -> tensor<4x6xf32>
  %zero = stablehlo.constant dense<0.0> : tensor<f32>
  %p = stablehlo.pad %s, %zero, low = [0, 1], high = [0, 1], interior = [0, 0] : (tensor<4x6xf32>, tensor<f32>) -> tensor<4x8xf32>
  %c = stablehlo.concatenate %t, %p, dim = 0 : (tensor<4x8xf32>, tensor<4x8xf32>) -> tensor<8x8xf32>
  %e = stablehlo.exponential %c : tensor<8x8xf32>
  return %e : tensor<8x8xf32>
}

// -----

// A value that is needed elsewhere too is stored by the kernel that computes it on its way.
// CHECK-LABEL: @momentum
// CHECK-NEXT:    %[[BOTH:.*]]:2 = kernel.fusion
// CHECK-NOT:     kernel.fusion
// CHECK:         return %[[BOTH]]#0, %[[BOTH]]#1
func.func @momentum(%w: tensor<256xf32>, %m: tensor<256xf32>, %g: tensor<256xf32>) -> (tensor<256xf32>, tensor<256xf32>) {
  %moment = stablehlo.add %m, %g : tensor<256xf32>
  %weight = stablehlo.subtract %w, %moment : tensor<256xf32>
  return %weight, %moment : tensor<256xf32>, tensor<256xf32>
}

// -----

// A dear op is not repeated for every row that it is broadcast to.
// CHECK-LABEL: @dear_under_broadcast
// CHECK-NEXT:    kernel.fusion
// CHECK-NEXT:      stablehlo.sine
// CHECK-NEXT:      kernel.yield
// CHECK:         kernel.fusion
// CHECK-NEXT:      stablehlo.broadcast_in_dim
func.func @dear_under_broadcast(%x: tensor<64x32xf32>, %angle: tensor<32xf32>) -> tensor<64x32xf32> {
  %sine = stablehlo.sine %angle : tensor<32xf32>
  %wide = stablehlo.broadcast_in_dim %sine, dims = [1] : (tensor<32xf32>) -> tensor<64x32xf32>
  %y = stablehlo.multiply %x, %wide : tensor<64x32xf32>
  return %y : tensor<64x32xf32>
}
