module {
  func.func @unary(%arg0: tensor<4xf32>, %arg1: tensor<4xi32>, %arg2: tensor<4xcomplex<f32>>) {
    %0 = stablehlo.abs %arg0 : tensor<4xf32>
    %1 = stablehlo.cbrt %arg0 : tensor<4xf32>
    %2 = stablehlo.ceil %arg0 : tensor<4xf32>
    %3 = stablehlo.cosine %arg0 : tensor<4xf32>
    %4 = stablehlo.exponential %arg0 : tensor<4xf32>
    %5 = stablehlo.exponential_minus_one %arg0 : tensor<4xf32>
    %6 = stablehlo.floor %arg0 : tensor<4xf32>
    %7 = stablehlo.log %arg0 : tensor<4xf32>
    %8 = stablehlo.log_plus_one %arg0 : tensor<4xf32>
    %9 = stablehlo.logistic %arg0 : tensor<4xf32>
    %10 = stablehlo.negate %arg0 : tensor<4xf32>
    %11 = stablehlo.round_nearest_afz %arg0 : tensor<4xf32>
    %12 = stablehlo.round_nearest_even %arg0 : tensor<4xf32>
    %13 = stablehlo.rsqrt %arg0 : tensor<4xf32>
    %14 = stablehlo.sign %arg0 : tensor<4xf32>
    %15 = stablehlo.sine %arg0 : tensor<4xf32>
    %16 = stablehlo.sqrt %arg0 : tensor<4xf32>
    %17 = stablehlo.tan %arg0 : tensor<4xf32>
    %18 = stablehlo.tanh %arg0 : tensor<4xf32>
    %19 = stablehlo.count_leading_zeros %arg1 : tensor<4xi32>
    %20 = stablehlo.not %arg1 : tensor<4xi32>
    %21 = stablehlo.popcnt %arg1 : tensor<4xi32>
    %22 = stablehlo.abs %arg2 : (tensor<4xcomplex<f32>>) -> tensor<4xf32>
    %23 = stablehlo.real %arg2 : (tensor<4xcomplex<f32>>) -> tensor<4xf32>
    %24 = stablehlo.imag %arg2 : (tensor<4xcomplex<f32>>) -> tensor<4xf32>
    %25 = stablehlo.is_finite %arg0 : (tensor<4xf32>) -> tensor<4xi1>
    %26 = stablehlo.convert %arg0 : (tensor<4xf32>) -> tensor<4xf8E4M3FN>
    %27 = stablehlo.reduce_precision %arg0, format = e5m10 : tensor<4xf32>
    %28 = stablehlo.exponential %arg0 {result_accuracy = #stablehlo.result_accuracy<atol = 1.000000e+00, ulps = 2, mode = #stablehlo.result_accuracy_mode<TOLERANCE>>} : tensor<4xf32>
    return
  }
  func.func @binary(%arg0: tensor<4xf32>, %arg1: tensor<4xf32>, %arg2: tensor<4xui8>, %arg3: tensor<f32>, %arg4: tensor<i1>) {
    %0 = stablehlo.add %arg0, %arg1 : tensor<4xf32>
    %1 = stablehlo.atan2 %arg0, %arg1 : tensor<4xf32>
    %2 = stablehlo.divide %arg0, %arg1 : tensor<4xf32>
    %3 = stablehlo.maximum %arg0, %arg1 : tensor<4xf32>
    %4 = stablehlo.minimum %arg0, %arg1 : tensor<4xf32>
    %5 = stablehlo.multiply %arg0, %arg1 : tensor<4xf32>
    %6 = stablehlo.power %arg0, %arg1 : tensor<4xf32>
    %7 = stablehlo.remainder %arg0, %arg1 : tensor<4xf32>
    %8 = stablehlo.subtract %arg0, %arg1 : tensor<4xf32>
    %9 = stablehlo.and %arg2, %arg2 : tensor<4xui8>
    %10 = stablehlo.or %arg2, %arg2 : tensor<4xui8>
    %11 = stablehlo.xor %arg2, %arg2 : tensor<4xui8>
    %12 = stablehlo.shift_left %arg2, %arg2 : tensor<4xui8>
    %13 = stablehlo.shift_right_arithmetic %arg2, %arg2 : tensor<4xui8>
    %14 = stablehlo.shift_right_logical %arg2, %arg2 : tensor<4xui8>
    %15 = stablehlo.complex %arg0, %arg1 : tensor<4xcomplex<f32>>
    %16 = stablehlo.compare LT, %arg0, %arg1, TOTALORDER : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xi1>
    %17 = stablehlo.compare EQ, %arg2, %arg2 : (tensor<4xui8>, tensor<4xui8>) -> tensor<4xi1>
    %18 = stablehlo.select %16, %arg0, %arg1 : tensor<4xi1>, tensor<4xf32>
    %19 = stablehlo.select %arg4, %arg0, %arg1 : tensor<i1>, tensor<4xf32>
    %20 = stablehlo.clamp %arg0, %arg1, %arg0 : tensor<4xf32>
    %21 = stablehlo.clamp %arg3, %arg0, %arg3 : (tensor<f32>, tensor<4xf32>, tensor<f32>) -> tensor<4xf32>
    return
  }
}
