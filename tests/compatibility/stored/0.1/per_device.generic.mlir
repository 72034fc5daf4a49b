"builtin.module"() <{sym_name = "stored"}> ({
  "sdy.mesh"() <{mesh = #sdy.mesh<["x"=2, "y"=2], device_ids=[3, 1, 2, 0]>, sym_name = "mesh"}> : () -> ()
  "func.func"() <{arg_attrs = [{shardpass.global_type = tensor<8x6xf32>, shardpass.sharding = #sdy.sharding<@mesh, [{"x"}, {"y"}]>}, {shardpass.global_type = tensor<6x5xbf16>, shardpass.sharding = #sdy.sharding<@mesh, [{"y"}, {}]>}, {shardpass.global_type = tensor<3x1xi32>}], function_type = (tensor<4x3xf32>, tensor<3x5xbf16>, tensor<3x1xi32>) -> (tensor<4xf32>, tensor<3x5xf32>), res_attrs = [{shardpass.global_type = tensor<8xf32>, shardpass.sharding = #sdy.sharding<@mesh, [{"x"}]>}, {shardpass.global_type = tensor<3x5xf32>, shardpass.sharding = #sdy.sharding<@mesh, [{}, {}]>}], sym_name = "main", sym_visibility = "public"}> ({
  ^bb0(%arg0: tensor<4x3xf32>, %arg1: tensor<3x5xbf16>, %arg2: tensor<3x1xi32>):
    %0 = "stablehlo.slice"(%arg0) <{limit_indices = array<i64: 4, 3>, start_indices = array<i64: 3, 0>, strides = array<i64: 1, 1>}> : (tensor<4x3xf32>) -> tensor<1x3xf32>
    %1 = "stablehlo.collective_permute"(%0) <{channel_handle = #stablehlo.channel_handle<handle = 1, type = 1>, source_target_pairs = dense<[[3, 2], [2, 3], [1, 0], [0, 1]]> : tensor<4x2xi64>}> : (tensor<1x3xf32>) -> tensor<1x3xf32>
    %2 = "stablehlo.slice"(%arg0) <{limit_indices = array<i64: 3, 3>, start_indices = array<i64: 0, 0>, strides = array<i64: 1, 1>}> : (tensor<4x3xf32>) -> tensor<3x3xf32>
    %3 = "stablehlo.concatenate"(%1, %2) <{dimension = 0 : i64}> : (tensor<1x3xf32>, tensor<3x3xf32>) -> tensor<4x3xf32>
    %4 = "stablehlo.convert"(%arg1) : (tensor<3x5xbf16>) -> tensor<3x5xf32>
    %5 = "stablehlo.dot_general"(%3, %4) <{dot_dimension_numbers = #stablehlo.dot<lhs_contracting_dimensions = [1], rhs_contracting_dimensions = [0]>}> : (tensor<4x3xf32>, tensor<3x5xf32>) -> tensor<4x5xf32>
    %6 = "stablehlo.constant"() <{value = dense<0> : tensor<i32>}> : () -> tensor<i32>
    %7 = "stablehlo.constant"() <{value = dense<0.000000e+00> : tensor<4x1xf32>}> : () -> tensor<4x1xf32>
    %8 = "stablehlo.concatenate"(%5, %7) <{dimension = 1 : i64}> : (tensor<4x5xf32>, tensor<4x1xf32>) -> tensor<4x6xf32>
    %9 = "stablehlo.reduce_scatter"(%8) <{channel_handle = #stablehlo.channel_handle<handle = 1, type = 1>, replica_groups = dense<[[3, 1], [2, 0]]> : tensor<2x2xi64>, scatter_dimension = 1 : i64, use_global_device_ids}> ({
    ^bb0(%arg3: tensor<f32>, %arg4: tensor<f32>):
      %52 = "stablehlo.add"(%arg3, %arg4) : (tensor<f32>, tensor<f32>) -> tensor<f32>
      "stablehlo.return"(%52) : (tensor<f32>) -> ()
    }) : (tensor<4x6xf32>) -> tensor<4x3xf32>
    %10:2 = "stablehlo.while"(%6, %9) ({
    ^bb0(%arg3: tensor<i32>, %arg4: tensor<4x3xf32>):
      %52 = "stablehlo.constant"() <{value = dense<3> : tensor<i32>}> : () -> tensor<i32>
      %53 = "stablehlo.compare"(%arg3, %52) <{compare_type = #stablehlo<comparison_type SIGNED>, comparison_direction = #stablehlo<comparison_direction LT>}> : (tensor<i32>, tensor<i32>) -> tensor<i1>
      "stablehlo.return"(%53) : (tensor<i1>) -> ()
    }, {
    ^bb0(%arg3: tensor<i32>, %arg4: tensor<4x3xf32>):
      %52 = "stablehlo.constant"() <{value = dense<1> : tensor<i32>}> : () -> tensor<i32>
      %53 = "stablehlo.add"(%arg3, %52) : (tensor<i32>, tensor<i32>) -> tensor<i32>
      %54 = "stablehlo.add"(%arg4, %arg4) : (tensor<4x3xf32>, tensor<4x3xf32>) -> tensor<4x3xf32>
      "stablehlo.return"(%53, %54) : (tensor<i32>, tensor<4x3xf32>) -> ()
    }) : (tensor<i32>, tensor<4x3xf32>) -> (tensor<i32>, tensor<4x3xf32>)
    %11 = "stablehlo.negate"(%10#1) : (tensor<4x3xf32>) -> tensor<4x3xf32>
    %12 = "stablehlo.constant"() <{value = dense<0xFF800000> : tensor<f32>}> : () -> tensor<f32>
    %13 = "stablehlo.broadcast_in_dim"(%12) <{broadcast_dimensions = array<i64>}> : (tensor<f32>) -> tensor<4x3xf32>
    %14 = "stablehlo.iota"() <{iota_dimension = 1 : i64}> : () -> tensor<4x3xi32>
    %15 = "stablehlo.constant"() <{value = dense<[1, 1, 0, 0]> : tensor<4xi32>}> : () -> tensor<4xi32>
    %16 = "stablehlo.partition_id"() : () -> tensor<ui32>
    %17 = "stablehlo.convert"(%16) : (tensor<ui32>) -> tensor<i32>
    %18 = "stablehlo.dynamic_slice"(%15, %17) <{slice_sizes = array<i64: 1>}> : (tensor<4xi32>, tensor<i32>) -> tensor<1xi32>
    %19 = "stablehlo.reshape"(%18) : (tensor<1xi32>) -> tensor<i32>
    %20 = "stablehlo.constant"() <{value = dense<3> : tensor<i32>}> : () -> tensor<i32>
    %21 = "stablehlo.multiply"(%19, %20) : (tensor<i32>, tensor<i32>) -> tensor<i32>
    %22 = "stablehlo.broadcast_in_dim"(%21) <{broadcast_dimensions = array<i64>}> : (tensor<i32>) -> tensor<4x3xi32>
    %23 = "stablehlo.add"(%14, %22) : (tensor<4x3xi32>, tensor<4x3xi32>) -> tensor<4x3xi32>
    %24 = "stablehlo.constant"() <{value = dense<5> : tensor<4x3xi32>}> : () -> tensor<4x3xi32>
    %25 = "stablehlo.compare"(%23, %24) <{comparison_direction = #stablehlo<comparison_direction LT>}> : (tensor<4x3xi32>, tensor<4x3xi32>) -> tensor<4x3xi1>
    %26 = "stablehlo.select"(%25, %11, %13) : (tensor<4x3xi1>, tensor<4x3xf32>, tensor<4x3xf32>) -> tensor<4x3xf32>
    %27 = "stablehlo.reduce"(%26, %12) <{dimensions = array<i64: 1>}> ({
    ^bb0(%arg3: tensor<f32>, %arg4: tensor<f32>):
      %52 = "stablehlo.maximum"(%arg3, %arg4) : (tensor<f32>, tensor<f32>) -> tensor<f32>
      "stablehlo.return"(%52) : (tensor<f32>) -> ()
    }) : (tensor<4x3xf32>, tensor<f32>) -> tensor<4xf32>
    %28 = "stablehlo.all_reduce"(%27) <{channel_handle = #stablehlo.channel_handle<handle = 1, type = 1>, replica_groups = dense<[[3, 1], [2, 0]]> : tensor<2x2xi64>, use_global_device_ids}> ({
    ^bb0(%arg3: tensor<f32>, %arg4: tensor<f32>):
      %52 = "stablehlo.maximum"(%arg3, %arg4) : (tensor<f32>, tensor<f32>) -> tensor<f32>
      "stablehlo.return"(%52) : (tensor<f32>) -> ()
    }) : (tensor<4xf32>) -> tensor<4xf32>
    %29 = "stablehlo.constant"() <{value = dense<0> : tensor<3x1xi32>}> : () -> tensor<3x1xi32>
    %30 = "stablehlo.constant"() <{value = dense<7> : tensor<3x1xi32>}> : () -> tensor<3x1xi32>
    %31 = "stablehlo.clamp"(%29, %arg2, %30) : (tensor<3x1xi32>, tensor<3x1xi32>, tensor<3x1xi32>) -> tensor<3x1xi32>
    %32 = "stablehlo.constant"() <{value = dense<[1, 0, 1, 0]> : tensor<4xi32>}> : () -> tensor<4xi32>
    %33 = "stablehlo.dynamic_slice"(%32, %17) <{slice_sizes = array<i64: 1>}> : (tensor<4xi32>, tensor<i32>) -> tensor<1xi32>
    %34 = "stablehlo.reshape"(%33) : (tensor<1xi32>) -> tensor<i32>
    %35 = "stablehlo.constant"() <{value = dense<4> : tensor<i32>}> : () -> tensor<i32>
    %36 = "stablehlo.multiply"(%34, %35) : (tensor<i32>, tensor<i32>) -> tensor<i32>
    %37 = "stablehlo.broadcast_in_dim"(%36) <{broadcast_dimensions = array<i64>}> : (tensor<i32>) -> tensor<3x1xi32>
    %38 = "stablehlo.subtract"(%31, %37) : (tensor<3x1xi32>, tensor<3x1xi32>) -> tensor<3x1xi32>
    %39 = "stablehlo.gather"(%10#1, %38) <{dimension_numbers = #stablehlo.gather<offset_dims = [1], collapsed_slice_dims = [0], start_index_map = [0], index_vector_dim = 1>, slice_sizes = array<i64: 1, 3>}> : (tensor<4x3xf32>, tensor<3x1xi32>) -> tensor<3x3xf32>
    %40 = "stablehlo.reshape"(%38) : (tensor<3x1xi32>) -> tensor<3xi32>
    %41 = "stablehlo.broadcast_in_dim"(%40) <{broadcast_dimensions = array<i64: 0>}> : (tensor<3xi32>) -> tensor<3x3xi32>
    %42 = "stablehlo.constant"() <{value = dense<0> : tensor<3x3xi32>}> : () -> tensor<3x3xi32>
    %43 = "stablehlo.compare"(%41, %42) <{comparison_direction = #stablehlo<comparison_direction GE>}> : (tensor<3x3xi32>, tensor<3x3xi32>) -> tensor<3x3xi1>
    %44 = "stablehlo.constant"() <{value = dense<4> : tensor<3x3xi32>}> : () -> tensor<3x3xi32>
    %45 = "stablehlo.compare"(%41, %44) <{comparison_direction = #stablehlo<comparison_direction LT>}> : (tensor<3x3xi32>, tensor<3x3xi32>) -> tensor<3x3xi1>
    %46 = "stablehlo.and"(%43, %45) : (tensor<3x3xi1>, tensor<3x3xi1>) -> tensor<3x3xi1>
    %47 = "stablehlo.constant"() <{value = dense<-0.000000e+00> : tensor<3x3xf32>}> : () -> tensor<3x3xf32>
    %48 = "stablehlo.select"(%46, %39, %47) : (tensor<3x3xi1>, tensor<3x3xf32>, tensor<3x3xf32>) -> tensor<3x3xf32>
    %49 = "stablehlo.all_reduce"(%48) <{channel_handle = #stablehlo.channel_handle<handle = 1, type = 1>, replica_groups = dense<[[3, 2], [1, 0]]> : tensor<2x2xi64>, use_global_device_ids}> ({
    ^bb0(%arg3: tensor<f32>, %arg4: tensor<f32>):
      %52 = "stablehlo.add"(%arg3, %arg4) : (tensor<f32>, tensor<f32>) -> tensor<f32>
      "stablehlo.return"(%52) : (tensor<f32>) -> ()
    }) : (tensor<3x3xf32>) -> tensor<3x3xf32>
    %50 = "stablehlo.all_gather"(%49) <{all_gather_dim = 1 : i64, channel_handle = #stablehlo.channel_handle<handle = 1, type = 1>, replica_groups = dense<[[3, 1], [2, 0]]> : tensor<2x2xi64>, use_global_device_ids}> : (tensor<3x3xf32>) -> tensor<3x6xf32>
    %51 = "stablehlo.slice"(%50) <{limit_indices = array<i64: 3, 5>, start_indices = array<i64: 0, 0>, strides = array<i64: 1, 1>}> : (tensor<3x6xf32>) -> tensor<3x5xf32>
    "func.return"(%28, %51) : (tensor<4xf32>, tensor<3x5xf32>) -> ()
  }) : () -> ()
}) {shardpass.devices = 4 : i64, vendor.note = "kept"} : () -> ()
