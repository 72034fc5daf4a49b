module {
  func.func @literals() {
    %cst = stablehlo.constant dense<[0.000000e+00, -0.000000e+00]> : tensor<2xf32>
    %cst_0 = stablehlo.constant dense<[0xFF800000, 0x7FC00001, 1.401300e-45]> : tensor<3xf32>
    %cst_1 = stablehlo.constant dense<0x7C00> : tensor<f16>
    %cst_2 = stablehlo.constant dense<[0xFF80, 3.320310e-01]> : tensor<2xbf16>
    %cst_3 = stablehlo.constant dense<[0x7FF8000000000000, 3.1415926535897931, 1.000000e+300]> : tensor<3xf64>
    %cst_4 = stablehlo.constant dense<[0.899999976, 9.99999997E-7, 0.00999999977, 0x4B800000, 1.2345679E+20]> : tensor<5xf32>
    %cst_5 = stablehlo.constant dense<[4.480000e+02, 0x7F]> : tensor<2xf8E4M3FN>
    %cst_6 = stablehlo.constant dense<[[(1.000000e+00,-2.500000e+00)], [(0x7F800000,0.000000e+00)]]> : tensor<2x1xcomplex<f32>>
    %c = stablehlo.constant dense<[-128, 127]> : tensor<2xi8>
    %c_7 = stablehlo.constant dense<[-8, 7]> : tensor<2xi4>
    %c_8 = stablehlo.constant dense<18446744073709551615> : tensor<ui64>
    %c_9 = stablehlo.constant dense<[true, false]> : tensor<2xi1>
    %cst_10 = stablehlo.constant dense<> : tensor<0x3xf32>
    %cst_11 = stablehlo.constant dense<1.000000e+00> : tensor<100000x100000xf32>
    %c_12 = stablehlo.constant dense<"0x000102030405060708090A0B0C0D0E0F101112131415161718191A1B1C1D1E1F202122232425262728292A2B2C2D2E2F303132333435363738393A3B3C3D3E3F404142434445464748494A4B4C4D4E4F505152535455565758595A5B5C5D5E5F6061626364"> : tensor<101xui8>
    return
  }
}
