// RUN: shardpass-opt %s -shardpass-hoist-collectives | FileCheck %s

// The permute of the carried %w leaves both loops, with the negate that it needs. The broadcast stays.
// CHECK-LABEL: @nested
// CHECK: %[[NEGATED:.*]] = stablehlo.negate %arg1
// CHECK-NEXT: %[[SENT:.*]] = "stablehlo.collective_permute"(%[[NEGATED]])
// CHECK-NEXT: stablehlo.while
// CHECK-NOT: collective_permute
// CHECK: stablehlo.broadcast_in_dim %[[SENT]]
// CHECK: "stablehlo.collective_permute"(%iterArg
func.func @nested(%go: tensor<i1>, %weight: tensor<f32>, %x: tensor<4xf32>) -> tensor<4xf32> {
  %0:2 = stablehlo.while(%w = %weight, %outer = %x) : tensor<f32>, tensor<4xf32> cond {
    stablehlo.return %go : tensor<i1>
  } do {
    %1 = stablehlo.while(%inner = %outer) : tensor<4xf32> cond {
      stablehlo.return %go : tensor<i1>
    } do {
      %negated = stablehlo.negate %w : tensor<f32>
      %same = "stablehlo.collective_permute"(%negated) {source_target_pairs = dense<[[0, 1]]> : tensor<1x2xi64>} : (tensor<f32>) -> tensor<f32>
      %wide = stablehlo.broadcast_in_dim %same, dims = [] : (tensor<f32>) -> tensor<4xf32>
      %changing = "stablehlo.collective_permute"(%inner) {source_target_pairs = dense<[[0, 1]]> : tensor<1x2xi64>} : (tensor<4xf32>) -> tensor<4xf32>
      %sum = stablehlo.add %wide, %changing : tensor<4xf32>
      stablehlo.return %sum : tensor<4xf32>
    }
    stablehlo.return %w, %1 : tensor<f32>, tensor<4xf32>
  }
  return %0#1 : tensor<4xf32>
}

// CHECK-LABEL: @no_trips
// CHECK-NOT: collective_permute
// CHECK: stablehlo.while
// CHECK: collective_permute
func.func @no_trips(%x: tensor<f32>) -> tensor<f32> {
  %one = stablehlo.constant dense<1> : tensor<i32>
  %0:2 = stablehlo.while(%i = %one, %y = %x) : tensor<i32>, tensor<f32> cond {
    %go = stablehlo.compare LT, %i, %one : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %go : tensor<i1>
  } do {
    %next = stablehlo.add %i, %one : tensor<i32>
    %sent = "stablehlo.collective_permute"(%x) {source_target_pairs = dense<[[0, 1]]> : tensor<1x2xi64>} : (tensor<f32>) -> tensor<f32>
    stablehlo.return %next, %sent : tensor<i32>, tensor<f32>
  }
  return %0#1 : tensor<f32>
}
