// RUN: shardpass-opt %s -split-input-file -verify-diagnostics

func.func @f(%i: tensor<i32>) {
  // expected-error@+1 {{the operands must have float elements, not i32}}
  %0 = chlo.erf %i : tensor<i32> -> tensor<i32>
  return
}

// -----

func.func @f(%a: tensor<2x3xf32>) {
  // expected-error@+1 {{cannot take 4 elements from the last dimension of [2, 3]}}
  %0:2 = chlo.top_k(%a, k = 4) : tensor<2x3xf32> -> (tensor<2x4xf32>, tensor<2x4xi32>)
  return
}

// -----

func.func @f(%a: tensor<2x3xf32>, %v: tensor<2xf32>) {
  // expected-error@+1 {{cannot broadcast 2 against 3}}
  %0 = chlo.broadcast_add %a, %v : (tensor<2x3xf32>, tensor<2xf32>) -> tensor<2x3xf32>
  return
}
