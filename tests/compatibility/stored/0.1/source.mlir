// A roll, a sharded contraction, a loop, a lookup and a maximum over uneven shards.
module @stored attributes {vendor.note = "kept"} {
  sdy.mesh @mesh = <["x"=2, "y"=2], device_ids=[3, 1, 2, 0]>
  func.func public @main(
      %a: tensor<8x6xf32> {sdy.sharding = #sdy.sharding<@mesh, [{"x"}, {"y"}]>},
      %w: tensor<6x5xbf16> {sdy.sharding = #sdy.sharding<@mesh, [{"y"}, {}]>},
      %rows: tensor<3x1xi32>) -> (tensor<8xf32>, tensor<3x5xf32>) {
    %tail = stablehlo.slice %a [7:8, 0:6] : (tensor<8x6xf32>) -> tensor<1x6xf32>
    %head = stablehlo.slice %a [0:7, 0:6] : (tensor<8x6xf32>) -> tensor<7x6xf32>
    %rolled = stablehlo.concatenate %tail, %head, dim = 0 : (tensor<1x6xf32>, tensor<7x6xf32>) -> tensor<8x6xf32>
    %wide = stablehlo.convert %w : (tensor<6x5xbf16>) -> tensor<6x5xf32>
    %product = stablehlo.dot_general %rolled, %wide, contracting_dims = [1] x [0] : (tensor<8x6xf32>, tensor<6x5xf32>) -> tensor<8x5xf32>
    %zero = stablehlo.constant dense<0> : tensor<i32>
    %loop:2 = stablehlo.while(%i = %zero, %value = %product) : tensor<i32>, tensor<8x5xf32>
    cond {
      %three = stablehlo.constant dense<3> : tensor<i32>
      %more = stablehlo.compare LT, %i, %three, SIGNED : (tensor<i32>, tensor<i32>) -> tensor<i1>
      stablehlo.return %more : tensor<i1>
    } do {
      %one = stablehlo.constant dense<1> : tensor<i32>
      %next = stablehlo.add %i, %one : tensor<i32>
      %twice = stablehlo.add %value, %value : tensor<8x5xf32>
      stablehlo.return %next, %twice : tensor<i32>, tensor<8x5xf32>
    }
    %negated = stablehlo.negate %loop#1 {sdy.sharding = #sdy.sharding_per_value<[<@mesh, [{"x"}, {"y"}]>]>} : tensor<8x5xf32>
    %least = stablehlo.constant dense<0xFF800000> : tensor<f32>
    %peaks = stablehlo.reduce(%negated init: %least) applies stablehlo.maximum across dimensions = [1] : (tensor<8x5xf32>, tensor<f32>) -> tensor<8xf32>
    %chosen = "stablehlo.gather"(%loop#1, %rows) <{dimension_numbers = #stablehlo.gather<offset_dims = [1], collapsed_slice_dims = [0], start_index_map = [0], index_vector_dim = 1>, slice_sizes = array<i64: 1, 5>}> : (tensor<8x5xf32>, tensor<3x1xi32>) -> tensor<3x5xf32>
    return %peaks, %chosen : tensor<8xf32>, tensor<3x5xf32>
  }
}
