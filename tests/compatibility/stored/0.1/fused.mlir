module @stored attributes {shardpass.devices = 4 : i64, vendor.note = "kept"} {
  sdy.mesh @mesh = <["x"=2, "y"=2], device_ids=[3, 1, 2, 0]>
  func.func public @main(%arg0: tensor<4x3xf32> {shardpass.global_type = tensor<8x6xf32>, shardpass.sharding = #sdy.sharding<@mesh, [{"x"}, {"y"}]>}, %arg1: tensor<3x5xbf16> {shardpass.global_type = tensor<6x5xbf16>, shardpass.sharding = #sdy.sharding<@mesh, [{"y"}, {}]>}, %arg2: tensor<3x1xi32> {shardpass.global_type = tensor<3x1xi32>}) -> (tensor<4xf32> {shardpass.global_type = tensor<8xf32>, shardpass.sharding = #sdy.sharding<@mesh, [{"x"}]>}, tensor<3x5xf32> {shardpass.global_type = tensor<3x5xf32>, shardpass.sharding = #sdy.sharding<@mesh, [{}, {}]>}) {
    %0 = kernel.fusion (%arg3: tensor<4x3xf32> = %arg0) -> tensor<1x3xf32> {
      %12 = stablehlo.slice %arg3 [3:4, 0:3] : (tensor<4x3xf32>) -> tensor<1x3xf32>
      kernel.yield %12
    }
    %1 = "stablehlo.collective_permute"(%0) <{channel_handle = #stablehlo.channel_handle<handle = 1, type = 1>, source_target_pairs = dense<[[3, 2], [2, 3], [1, 0], [0, 1]]> : tensor<4x2xi64>}> : (tensor<1x3xf32>) -> tensor<1x3xf32>
    %2 = kernel.fusion (%arg3: tensor<4x3xf32> = %arg0, %arg4: tensor<1x3xf32> = %1, %arg5: tensor<3x5xbf16> = %arg1) -> tensor<4x5xf32> {
      %12 = stablehlo.slice %arg3 [0:3, 0:3] : (tensor<4x3xf32>) -> tensor<3x3xf32>
      %13 = stablehlo.concatenate %arg4, %12, dim = 0 : (tensor<1x3xf32>, tensor<3x3xf32>) -> tensor<4x3xf32>
      %14 = stablehlo.convert %arg5 : (tensor<3x5xbf16>) -> tensor<3x5xf32>
      %15 = stablehlo.broadcast_in_dim %13, dims = [1, 0] : (tensor<4x3xf32>) -> tensor<3x4x5xf32>
      %16 = stablehlo.broadcast_in_dim %14, dims = [0, 2] : (tensor<3x5xf32>) -> tensor<3x4x5xf32>
      %17 = stablehlo.multiply %15, %16 : tensor<3x4x5xf32>
      %cst = stablehlo.constant dense<0.000000e+00> : tensor<f32>
      %18 = stablehlo.reduce(%17 init: %cst) applies stablehlo.add across dimensions = [0] : (tensor<3x4x5xf32>, tensor<f32>) -> tensor<4x5xf32>
      kernel.yield %18
    }
    %3 = kernel.fusion (%arg3: tensor<4x5xf32> = %2) -> tensor<4x6xf32> {
      %cst = stablehlo.constant dense<0.000000e+00> : tensor<4x1xf32>
      %12 = stablehlo.concatenate %arg3, %cst, dim = 1 : (tensor<4x5xf32>, tensor<4x1xf32>) -> tensor<4x6xf32>
      kernel.yield %12
    }
    %4 = "stablehlo.reduce_scatter"(%3) <{channel_handle = #stablehlo.channel_handle<handle = 1, type = 1>, replica_groups = dense<[[3, 1], [2, 0]]> : tensor<2x2xi64>, scatter_dimension = 1 : i64, use_global_device_ids}> ({
    ^bb0(%arg3: tensor<f32>, %arg4: tensor<f32>):
      %12 = stablehlo.add %arg3, %arg4 : tensor<f32>
      stablehlo.return %12 : tensor<f32>
    }) : (tensor<4x6xf32>) -> tensor<4x3xf32>
    %c = stablehlo.constant dense<0> : tensor<i32>
    %5:2 = stablehlo.while(%iterArg = %c, %iterArg_2 = %4) : tensor<i32>, tensor<4x3xf32>
    cond {
      %12 = kernel.fusion (%arg3: tensor<i32> = %iterArg) -> tensor<i1> {
        %c_3 = stablehlo.constant dense<3> : tensor<i32>
        %13 = stablehlo.compare LT, %arg3, %c_3, SIGNED : (tensor<i32>, tensor<i32>) -> tensor<i1>
        kernel.yield %13
      }
      stablehlo.return %12 : tensor<i1>
    } do {
      %12 = kernel.fusion (%arg3: tensor<i32> = %iterArg) -> tensor<i32> {
        %c_3 = stablehlo.constant dense<1> : tensor<i32>
        %14 = stablehlo.add %arg3, %c_3 : tensor<i32>
        kernel.yield %14
      }
      %13 = kernel.fusion (%arg3: tensor<4x3xf32> = %iterArg_2) -> tensor<4x3xf32> {
        %14 = stablehlo.add %arg3, %arg3 : tensor<4x3xf32>
        kernel.yield %14
      }
      stablehlo.return %12, %13 : tensor<i32>, tensor<4x3xf32>
    }
    %c_0 = stablehlo.constant dense<[1, 1, 0, 0]> : tensor<4xi32>
    %6 = kernel.fusion (%arg3: tensor<4x3xf32> = %5#1, %arg4: tensor<4xi32> = %c_0) -> tensor<4xf32> {
      %12 = stablehlo.negate %arg3 : tensor<4x3xf32>
      %cst = stablehlo.constant dense<0xFF800000> : tensor<f32>
      %13 = stablehlo.broadcast_in_dim %cst, dims = [] : (tensor<f32>) -> tensor<4x3xf32>
      %14 = stablehlo.iota dim = 1 : tensor<4x3xi32>
      %15 = stablehlo.partition_id : tensor<ui32>
      %16 = stablehlo.convert %15 : (tensor<ui32>) -> tensor<i32>
      %17 = stablehlo.dynamic_slice %arg4, %16, sizes = [1] : (tensor<4xi32>, tensor<i32>) -> tensor<1xi32>
      %18 = stablehlo.reshape %17 : (tensor<1xi32>) -> tensor<i32>
      %c_2 = stablehlo.constant dense<3> : tensor<i32>
      %19 = stablehlo.multiply %18, %c_2 : tensor<i32>
      %20 = stablehlo.broadcast_in_dim %19, dims = [] : (tensor<i32>) -> tensor<4x3xi32>
      %21 = stablehlo.add %14, %20 : tensor<4x3xi32>
      %c_3 = stablehlo.constant dense<5> : tensor<4x3xi32>
      %22 = stablehlo.compare LT, %21, %c_3 : (tensor<4x3xi32>, tensor<4x3xi32>) -> tensor<4x3xi1>
      %23 = stablehlo.select %22, %12, %13 : tensor<4x3xi1>, tensor<4x3xf32>
      %24 = stablehlo.reduce(%23 init: %cst) applies stablehlo.maximum across dimensions = [1] : (tensor<4x3xf32>, tensor<f32>) -> tensor<4xf32>
      kernel.yield %24
    }
    %7 = "stablehlo.all_reduce"(%6) <{channel_handle = #stablehlo.channel_handle<handle = 1, type = 1>, replica_groups = dense<[[3, 1], [2, 0]]> : tensor<2x2xi64>, use_global_device_ids}> ({
    ^bb0(%arg3: tensor<f32>, %arg4: tensor<f32>):
      %12 = stablehlo.maximum %arg3, %arg4 : tensor<f32>
      stablehlo.return %12 : tensor<f32>
    }) : (tensor<4xf32>) -> tensor<4xf32>
    %c_1 = stablehlo.constant dense<[1, 0, 1, 0]> : tensor<4xi32>
    %8 = kernel.fusion (%arg3: tensor<3x1xi32> = %arg2, %arg4: tensor<4xi32> = %c_1, %arg5: tensor<4x3xf32> = %5#1) -> tensor<3x3xf32> {
      %12 = stablehlo.partition_id : tensor<ui32>
      %13 = stablehlo.convert %12 : (tensor<ui32>) -> tensor<i32>
      %c_2 = stablehlo.constant dense<0> : tensor<3x1xi32>
      %c_3 = stablehlo.constant dense<7> : tensor<3x1xi32>
      %14 = stablehlo.clamp %c_2, %arg3, %c_3 : tensor<3x1xi32>
      %15 = stablehlo.dynamic_slice %arg4, %13, sizes = [1] : (tensor<4xi32>, tensor<i32>) -> tensor<1xi32>
      %16 = stablehlo.reshape %15 : (tensor<1xi32>) -> tensor<i32>
      %c_4 = stablehlo.constant dense<4> : tensor<i32>
      %17 = stablehlo.multiply %16, %c_4 : tensor<i32>
      %18 = stablehlo.broadcast_in_dim %17, dims = [] : (tensor<i32>) -> tensor<3x1xi32>
      %19 = stablehlo.subtract %14, %18 : tensor<3x1xi32>
      %20 = "stablehlo.gather"(%arg5, %19) <{dimension_numbers = #stablehlo.gather<offset_dims = [1], collapsed_slice_dims = [0], start_index_map = [0], index_vector_dim = 1>, slice_sizes = array<i64: 1, 3>}> : (tensor<4x3xf32>, tensor<3x1xi32>) -> tensor<3x3xf32>
      %21 = stablehlo.reshape %19 : (tensor<3x1xi32>) -> tensor<3xi32>
      %22 = stablehlo.broadcast_in_dim %21, dims = [0] : (tensor<3xi32>) -> tensor<3x3xi32>
      %c_5 = stablehlo.constant dense<0> : tensor<3x3xi32>
      %23 = stablehlo.compare GE, %22, %c_5 : (tensor<3x3xi32>, tensor<3x3xi32>) -> tensor<3x3xi1>
      %c_6 = stablehlo.constant dense<4> : tensor<3x3xi32>
      %24 = stablehlo.compare LT, %22, %c_6 : (tensor<3x3xi32>, tensor<3x3xi32>) -> tensor<3x3xi1>
      %25 = stablehlo.and %23, %24 : tensor<3x3xi1>
      %cst = stablehlo.constant dense<-0.000000e+00> : tensor<3x3xf32>
      %26 = stablehlo.select %25, %20, %cst : tensor<3x3xi1>, tensor<3x3xf32>
      kernel.yield %26
    }
    %9 = "stablehlo.all_reduce"(%8) <{channel_handle = #stablehlo.channel_handle<handle = 1, type = 1>, replica_groups = dense<[[3, 2], [1, 0]]> : tensor<2x2xi64>, use_global_device_ids}> ({
    ^bb0(%arg3: tensor<f32>, %arg4: tensor<f32>):
      %12 = stablehlo.add %arg3, %arg4 : tensor<f32>
      stablehlo.return %12 : tensor<f32>
    }) : (tensor<3x3xf32>) -> tensor<3x3xf32>
    %10 = "stablehlo.all_gather"(%9) <{all_gather_dim = 1 : i64, channel_handle = #stablehlo.channel_handle<handle = 1, type = 1>, replica_groups = dense<[[3, 1], [2, 0]]> : tensor<2x2xi64>, use_global_device_ids}> : (tensor<3x3xf32>) -> tensor<3x6xf32>
    %11 = kernel.fusion (%arg3: tensor<3x6xf32> = %10) -> tensor<3x5xf32> {
      %12 = stablehlo.slice %arg3 [0:3, 0:5] : (tensor<3x6xf32>) -> tensor<3x5xf32>
      kernel.yield %12
    }
    return %7, %11 : tensor<4xf32>, tensor<3x5xf32>
  }
}
