// RUN: shardpass-opt %s | FileCheck %s

// Values get the names that MLIR gives them, whatever the input calls them.

// CHECK:      func.func @main(%arg0: tensor<4xf32>) -> tensor<4xf32> {
// CHECK-NEXT:   %cst = stablehlo.constant dense<1.000000e+00> : tensor<4xf32>
// CHECK-NEXT:   %c = stablehlo.constant dense<true> : tensor<i1>
// CHECK-NEXT:   %cst_0 = stablehlo.constant dense<0xFF800000> : tensor<4xf32>
// CHECK-NEXT:   %0:2 = stablehlo.while(%iterArg = %arg0, %iterArg_1 = %c) : tensor<4xf32>, tensor<i1>
// CHECK-NEXT:   cond {
// CHECK-NEXT:     stablehlo.return %iterArg_1 : tensor<i1>
// CHECK-NEXT:   } do {
// CHECK-NEXT:     %2 = stablehlo.add %iterArg, %cst : tensor<4xf32>
// CHECK-NEXT:     stablehlo.return %2, %c : tensor<4xf32>, tensor<i1>
// CHECK-NEXT:   }
// CHECK-NEXT:   %values, %indices = chlo.top_k(%0#0, k = 4) : tensor<4xf32> -> (tensor<4xf32>, tensor<4xi32>)
// CHECK-NEXT:   %1 = stablehlo.maximum %values, %cst_0 : tensor<4xf32>
// CHECK-NEXT:   return %1 : tensor<4xf32>
func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  %one = stablehlo.constant dense<1.0> : tensor<4xf32>
  %yes = stablehlo.constant dense<true> : tensor<i1>
  %low = stablehlo.constant dense<0xFF800000> : tensor<4xf32>
  %sum, %flag = stablehlo.while(%a = %x, %go = %yes) : tensor<4xf32>, tensor<i1>
  cond {
    stablehlo.return %go : tensor<i1>
  } do {
    %b = stablehlo.add %a, %one : tensor<4xf32>
    stablehlo.return %b, %yes : tensor<4xf32>, tensor<i1>
  }
  %top:2 = chlo.top_k(%sum, k = 4) : tensor<4xf32> -> (tensor<4xf32>, tensor<4xi32>)
  %y = stablehlo.maximum %top#0, %low : tensor<4xf32>
  func.return %y : tensor<4xf32>
}
