module @stored attributes {vendor.note = "kept"} {
  sdy.mesh @mesh = <["x"=2, "y"=2], device_ids=[3, 1, 2, 0]>
  func.func public @main(%arg0: tensor<8x6xf32> {sdy.sharding = #sdy.sharding<@mesh, [{"x"}, {"y"}]>}, %arg1: tensor<6x5xbf16> {sdy.sharding = #sdy.sharding<@mesh, [{"y"}, {}]>}, %arg2: tensor<3x1xi32>) -> (tensor<8xf32> {sdy.sharding = #sdy.sharding<@mesh, [{"x"}]>}, tensor<3x5xf32> {sdy.sharding = #sdy.sharding<@mesh, [{}, {}]>}) {
    %0 = stablehlo.slice %arg0 [7:8, 0:6] {shardpass.folded} : (tensor<8x6xf32>) -> tensor<1x6xf32>
    %1 = stablehlo.slice %arg0 [0:7, 0:6] {shardpass.folded} : (tensor<8x6xf32>) -> tensor<7x6xf32>
    %2 = stablehlo.concatenate %0, %1, dim = 0 {sdy.sharding = #sdy.sharding_per_value<[<@mesh, [{"x"}, {"y"}]>]>, shardpass.exchange} : (tensor<1x6xf32>, tensor<7x6xf32>) -> tensor<8x6xf32>
    %3 = stablehlo.convert %arg1 {sdy.sharding = #sdy.sharding_per_value<[<@mesh, [{"y"}, {}]>]>} : (tensor<6x5xbf16>) -> tensor<6x5xf32>
    %4 = stablehlo.dot_general %2, %3, contracting_dims = [1] x [0] {sdy.sharding = #sdy.sharding_per_value<[<@mesh, [{"x"}, {}], unreduced={"y"}>]>} : (tensor<8x6xf32>, tensor<6x5xf32>) -> tensor<8x5xf32>
    %5 = sdy.constant dense<0> : tensor<i32>
    %6 = sdy.reduce_scatter [{}, {"y"}] %4 out_sharding=<@mesh, [{"x"}, {"y"}]> : tensor<8x5xf32>
    %7:2 = stablehlo.while(%iterArg = %5, %iterArg_0 = %6) : tensor<i32>, tensor<8x5xf32> attributes {sdy.sharding = #sdy.sharding_per_value<[<@mesh, []>, <@mesh, [{"x"}, {"y"}]>]>}
    cond {
      %14 = sdy.constant dense<3> : tensor<i32>
      %15 = stablehlo.compare LT, %iterArg, %14, SIGNED : (tensor<i32>, tensor<i32>) -> tensor<i1>
      stablehlo.return %15 : tensor<i1>
    } do {
      %14 = sdy.constant dense<1> : tensor<i32>
      %15 = stablehlo.add %iterArg, %14 : tensor<i32>
      %16 = stablehlo.add %iterArg_0, %iterArg_0 {sdy.sharding = #sdy.sharding_per_value<[<@mesh, [{"x"}, {"y"}]>]>} : tensor<8x5xf32>
      stablehlo.return %15, %16 : tensor<i32>, tensor<8x5xf32>
    }
    %8 = stablehlo.negate %7#1 {sdy.sharding = #sdy.sharding_per_value<[<@mesh, [{"x"}, {"y"}]>]>} : tensor<8x5xf32>
    %9 = sdy.constant dense<0xFF800000> : tensor<f32>
    %10 = stablehlo.reduce(%8 init: %9) applies stablehlo.maximum across dimensions = [1] {sdy.sharding = #sdy.sharding_per_value<[<@mesh, [{"x"}]>]>, shardpass.exchange} : (tensor<8x5xf32>, tensor<f32>) -> tensor<8xf32>
    %11 = "stablehlo.gather"(%7#1, %arg2) <{dimension_numbers = #stablehlo.gather<offset_dims = [1], collapsed_slice_dims = [0], start_index_map = [0], index_vector_dim = 1>, slice_sizes = array<i64: 1, 5>}> {sdy.sharding = #sdy.sharding_per_value<[<@mesh, [{}, {"y"}], unreduced={"x"}>]>} : (tensor<8x5xf32>, tensor<3x1xi32>) -> tensor<3x5xf32>
    %12 = sdy.all_reduce {"x"} %11 out_sharding=<@mesh, [{}, {"y"}]> : tensor<3x5xf32>
    %13 = sdy.all_gather [{}, {"y"}] %12 out_sharding=<@mesh, [{}, {}]> : tensor<3x5xf32>
    return %10, %13 : tensor<8xf32>, tensor<3x5xf32>
  }
}
