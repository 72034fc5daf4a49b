// RUN: shardpass-opt %s -shardpass-lower | FileCheck %s --check-prefixes=CHECK,NARROW
// RUN: shardpass-opt %s -shardpass-fuse | shardpass-opt -shardpass-lower | FileCheck %s --check-prefixes=CHECK,NARROW
// RUN: shardpass-opt %s -shardpass-lower='narrow-indices=false' | FileCheck %s --check-prefixes=CHECK,WIDE

// CHECK: kernel.func
// NARROW: kernel.parallel (%arg2: i32 < 8, %arg3: i32 < 8)
// WIDE: kernel.parallel (%arg2: i64 < 8, %arg3: i64 < 8)
// CHECK-NOT: kernel.func
// CHECK: kernel.program @main
func.func @main(%a: tensor<8x8xf32>) -> tensor<8x8xf32> {
  %0 = stablehlo.transpose %a, dims = [1, 0] : (tensor<8x8xf32>) -> tensor<8x8xf32>
  %1 = stablehlo.tanh %0 : tensor<8x8xf32>
  return %1 : tensor<8x8xf32>
}
