module {
  func.func @rearrange(%arg0: tensor<2x3xf32>, %arg1: tensor<f32>) {
    %0 = stablehlo.iota dim = 1 : tensor<2x3xi32>
    %1 = stablehlo.bitcast_convert %arg0 : (tensor<2x3xf32>) -> tensor<2x3x4xi8>
    %2 = stablehlo.broadcast %arg0, sizes = [5] : (tensor<2x3xf32>) -> tensor<5x2x3xf32>
    %3 = stablehlo.broadcast_in_dim %arg0, dims = [2, 0] : (tensor<2x3xf32>) -> tensor<3x7x2xf32>
    %4 = stablehlo.reshape %arg0 : (tensor<2x3xf32>) -> tensor<6xf32>
    %5 = stablehlo.transpose %arg0, dims = [1, 0] : (tensor<2x3xf32>) -> tensor<3x2xf32>
    %6 = stablehlo.reverse %arg0, dims = [1] : tensor<2x3xf32>
    %7 = stablehlo.slice %arg0 [1:2, 0:3:2] : (tensor<2x3xf32>) -> tensor<1x2xf32>
    %8 = stablehlo.pad %arg0, %arg1, low = [1, -1], high = [0, 2], interior = [1, 0] : (tensor<2x3xf32>, tensor<f32>) -> tensor<4x4xf32>
    %9 = stablehlo.concatenate %arg0, %arg0, dim = 0 : (tensor<2x3xf32>, tensor<2x3xf32>) -> tensor<4x3xf32>
    %10 = stablehlo.get_dimension_size %arg0, dim = 1 : (tensor<2x3xf32>) -> tensor<i32>
    return
  }
  func.func @index(%arg0: tensor<2x5x3xf32>, %arg1: tensor<2x4x3xf32>, %arg2: tensor<2x4x1xi32>, %arg3: tensor<i32>, %arg4: tensor<f32>) {
    %0 = stablehlo.dynamic_slice %arg0, %arg3, %arg3, %arg3, sizes = [1, 2, 3] : (tensor<2x5x3xf32>, tensor<i32>, tensor<i32>, tensor<i32>) -> tensor<1x2x3xf32>
    %1 = stablehlo.dynamic_slice %arg4, sizes = [] : (tensor<f32>) -> tensor<f32>
    %2 = stablehlo.dynamic_update_slice %arg0, %arg1, %arg3, %arg3, %arg3 : (tensor<2x5x3xf32>, tensor<2x4x3xf32>, tensor<i32>, tensor<i32>, tensor<i32>) -> tensor<2x5x3xf32>
    %3 = "stablehlo.gather"(%arg0, %arg2) <{dimension_numbers = #stablehlo.gather<offset_dims = [2], collapsed_slice_dims = [1], operand_batching_dims = [0], start_indices_batching_dims = [0], start_index_map = [1], index_vector_dim = 2>, indices_are_sorted = false, slice_sizes = array<i64: 1, 1, 3>}> : (tensor<2x5x3xf32>, tensor<2x4x1xi32>) -> tensor<2x4x3xf32>
    %4 = "stablehlo.scatter"(%arg0, %arg2, %arg1) <{scatter_dimension_numbers = #stablehlo.scatter<update_window_dims = [2], inserted_window_dims = [1], input_batching_dims = [0], scatter_indices_batching_dims = [0], scatter_dims_to_operand_dims = [1], index_vector_dim = 2>, unique_indices = true}> ({
    ^bb0(%arg5: tensor<f32>, %arg6: tensor<f32>):
      %6 = stablehlo.add %arg5, %arg6 : tensor<f32>
      stablehlo.return %6 : tensor<f32>
    }) : (tensor<2x5x3xf32>, tensor<2x4x1xi32>, tensor<2x4x3xf32>) -> tensor<2x5x3xf32>
    %5 = "stablehlo.torch_index_select"(%arg0, %arg3) <{batch_dims = 0 : i64, dim = 0 : i64}> : (tensor<2x5x3xf32>, tensor<i32>) -> tensor<5x3xf32>
    return
  }
  func.func @shape_operands(%arg0: tensor<2x3xf32>, %arg1: tensor<f32>, %arg2: tensor<2xi64>, %arg3: tensor<i32>, %arg4: tensor<4x1xi32>, %arg5: tensor<?x3xf32>) {
    %0 = stablehlo.dynamic_iota %arg2, dim = 0 : (tensor<2xi64>) -> tensor<2x3xf32>
    %1 = stablehlo.dynamic_broadcast_in_dim %arg1, %arg2, dims = [] : (tensor<f32>, tensor<2xi64>) -> tensor<2x3xf32>
    %2 = stablehlo.dynamic_reshape %arg0, %arg2 : (tensor<2x3xf32>, tensor<2xi64>) -> tensor<3x2xf32>
    %3 = stablehlo.dynamic_pad %arg0, %arg1, %arg2, %arg2, %arg2 : (tensor<2x3xf32>, tensor<f32>, tensor<2xi64>, tensor<2xi64>, tensor<2xi64>) -> tensor<4x4xf32>
    %4 = stablehlo.real_dynamic_slice %arg0, %arg2, %arg2, %arg2 : (tensor<2x3xf32>, tensor<2xi64>, tensor<2xi64>, tensor<2xi64>) -> tensor<1x3xf32>
    %5 = stablehlo.set_dimension_size %arg5, %arg3, dim = 0 : (tensor<?x3xf32>, tensor<i32>) -> tensor<?x3xf32>
    %6 = "stablehlo.dynamic_gather"(%arg0, %arg4, %arg2) <{dimension_numbers = #stablehlo.gather<offset_dims = [1], collapsed_slice_dims = [0], start_index_map = [0], index_vector_dim = 1>}> : (tensor<2x3xf32>, tensor<4x1xi32>, tensor<2xi64>) -> tensor<4x3xf32>
    return
  }
}
