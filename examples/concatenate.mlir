// Four experts each multiply the same tokens by their own weights. The tokens are replicated, and are concatenated once
// for each expert; the result is split along that very dimension.
//
// Splitting the operands that way and concatenating the pieces would give each device the wrong rows. shardpass leaves
// the operands alone and reshards the result, which is a local slice: no device sends anything.
//
//   shardpass-opt examples/concatenate.mlir -p sdy-propagation-pipeline,sdy-insert-explicit-reshards
//   shardpass-run examples/concatenate.mlir --check
module @concatenate {
  sdy.mesh @mesh = <["expert"=4]>
  func.func public @main(
      %tokens: tensor<8x16xf32> {sdy.sharding = #sdy.sharding<@mesh, [{}, {}]>},
      %weights: tensor<4x16x24xf32> {sdy.sharding = #sdy.sharding<@mesh, [{"expert"}, {}, {}]>})
      -> tensor<4x8x24xf32> {
    %tiled = stablehlo.concatenate %tokens, %tokens, %tokens, %tokens, dim = 0
        {sdy.sharding = #sdy.sharding_per_value<[<@mesh, [{"expert"}, {}]>]>}
        : (tensor<8x16xf32>, tensor<8x16xf32>, tensor<8x16xf32>, tensor<8x16xf32>) -> tensor<32x16xf32>
    %per_expert = stablehlo.reshape %tiled : (tensor<32x16xf32>) -> tensor<4x8x16xf32>
    %out = stablehlo.dot_general %per_expert, %weights, batching_dims = [0] x [0], contracting_dims = [2] x [1]
        : (tensor<4x8x16xf32>, tensor<4x16x24xf32>) -> tensor<4x8x24xf32>
    return %out : tensor<4x8x24xf32>
  }
}
