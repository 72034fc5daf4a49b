module @stored attributes {shardpass.devices = 4 : i64, vendor.note = "kept"} {
  sdy.mesh @mesh = <["x"=2, "y"=2], device_ids=[3, 1, 2, 0]>
  kernel.func @slice_0(%arg0: !kernel.buffer<f32, 12>, %arg1: !kernel.buffer<f32, 3>) {
    kernel.parallel (%arg2: i32 < 3) {
      %0 = kernel.load %arg0[%arg2 + 9] : f32
      kernel.store %0, %arg1[%arg2]
    }
  }
  kernel.func @reduce_1(%arg0: !kernel.buffer<f32, 12>, %arg1: !kernel.buffer<f32, 3>, %arg2: !kernel.buffer<ui16, 15>, %arg3: !kernel.buffer<f32, 20>) {
    %0 = kernel.constant 16 : ui32
    %1 = kernel.constant 0.0 : f32
    kernel.parallel (%arg4: i32 < 4, %arg5: i32 < 5) {
      %2 = kernel.within %arg4 < 1
      %3 = kernel.reduce [add] (%arg6: i32 < 3) -> f32 {
        %5 = kernel.if %2 -> f32 {
          %11 = kernel.load %arg1[%arg4 * 3 + %arg6] : f32
          kernel.yield %11
        } else {
          %11 = kernel.load %arg0[%arg4 * 3 + %arg6 - 3] : f32
          kernel.yield %11
        }
        %6 = kernel.load %arg2[%arg6 * 5 + %arg5] : ui16
        %7 = kernel.apply convert(%6) : ui32
        %8 = kernel.apply shift_left(%7, %0) : ui32
        %9 = kernel.apply bitcast(%8) : f32
        %10 = kernel.apply multiply(%5, %9) : f32
        kernel.yield %10
      }
      %4 = kernel.apply add(%1, %3) : f32
      kernel.store %4, %arg3[%arg4 * 5 + %arg5]
    }
  }
  kernel.func @concatenate_2(%arg0: !kernel.buffer<f32, 20>, %arg1: !kernel.buffer<f32, 24>) {
    %0 = kernel.constant 0.0 : f32
    kernel.parallel (%arg2: i32 < 4, %arg3: i32 < 6) {
      %1 = kernel.within %arg3 < 5
      %2 = kernel.if %1 -> f32 {
        %3 = kernel.load %arg0[%arg2 * 5 + %arg3] : f32
        kernel.yield %3
      } else {
        kernel.yield %0
      }
      kernel.store %2, %arg1[%arg2 * 6 + %arg3]
    }
  }
  kernel.func @combine_3(%arg0: !kernel.buffer<f32, ?>, %arg1: !kernel.buffer<f32, ?>, %arg2: !kernel.buffer<f32, ?>, %arg3: i64 <= 67108864) {
    kernel.parallel (%arg4: i32 < %arg3) {
      %0 = kernel.load %arg0[%arg4] : f32
      %1 = kernel.load %arg1[%arg4] : f32
      %2 = kernel.apply add(%0, %1) : f32
      kernel.store %2, %arg2[%arg4]
    }
  }
  kernel.func @compare_4(%arg0: !kernel.buffer<i32, 1>, %arg1: !kernel.buffer<ui8, 1>) {
    %0 = kernel.constant 3 : i32
    kernel.parallel () {
      %1 = kernel.load %arg0[0] : i32
      %2 = kernel.apply lt(%1, %0) : i1
      %3 = kernel.apply convert(%2) : ui8
      kernel.store %3, %arg1[0]
    }
  }
  kernel.func @add_5(%arg0: !kernel.buffer<i32, 1>) {
    %0 = kernel.constant 1 : i32
    kernel.parallel () {
      %1 = kernel.load %arg0[0] : i32
      %2 = kernel.apply add(%1, %0) : i32
      kernel.store %2, %arg0[0]
    }
  }
  kernel.func @add_6(%arg0: !kernel.buffer<f32, 12>) {
    kernel.parallel (%arg1: i32 < 12) {
      %0 = kernel.load %arg0[%arg1] : f32
      %1 = kernel.apply add(%0, %0) : f32
      kernel.store %1, %arg0[%arg1]
    }
  }
  kernel.func @reduce_7(%arg0: !kernel.buffer<f32, 12>, %arg1: !kernel.buffer<i32, 4>, %arg2: !kernel.buffer<f32, 4>) {
    %0 = kernel.device_id : ui32
    %1 = kernel.apply convert(%0) : i32
    %2 = kernel.load %arg1[min(max(i64(%1), 0), 3)] : i32
    %3 = kernel.constant 3 : i32
    %4 = kernel.apply multiply(%2, %3) : i32
    %5 = kernel.constant 5 : i32
    %6 = kernel.constant -inf : f32
    kernel.parallel (%arg3: i32 < 4) {
      %7 = kernel.reduce [maximum] (%arg4: i32 < 3) -> f32 {
        %9 = kernel.index %arg4 : i64
        %10 = kernel.apply convert(%9) : i32
        %11 = kernel.apply add(%10, %4) : i32
        %12 = kernel.apply lt(%11, %5) : i1
        %13 = kernel.load %arg0[%arg3 * 3 + %arg4] : f32
        %14 = kernel.apply negate(%13) : f32
        %15 = kernel.apply select(%12, %14, %6) : f32
        kernel.yield %15
      }
      %8 = kernel.apply maximum(%6, %7) : f32
      kernel.store %8, %arg2[%arg3]
    }
  }
  kernel.func @combine_8(%arg0: !kernel.buffer<f32, ?>, %arg1: !kernel.buffer<f32, ?>, %arg2: !kernel.buffer<f32, ?>, %arg3: i64 <= 67108864) {
    kernel.parallel (%arg4: i32 < %arg3) {
      %0 = kernel.load %arg0[%arg4] : f32
      %1 = kernel.load %arg1[%arg4] : f32
      %2 = kernel.apply maximum(%0, %1) : f32
      kernel.store %2, %arg2[%arg4]
    }
  }
  kernel.func @select_9(%arg0: !kernel.buffer<i32, 3>, %arg1: !kernel.buffer<i32, 4>, %arg2: !kernel.buffer<f32, 12>, %arg3: !kernel.buffer<f32, 9>) {
    %0 = kernel.constant 0 : i32
    %1 = kernel.constant 7 : i32
    %2 = kernel.device_id : ui32
    %3 = kernel.apply convert(%2) : i32
    %4 = kernel.load %arg1[min(max(i64(%3), 0), 3)] : i32
    %5 = kernel.constant 4 : i32
    %6 = kernel.apply multiply(%4, %5) : i32
    %7 = kernel.constant -0.0 : f32
    kernel.parallel (%arg4: i32 < 3, %arg5: i32 < 3) {
      %8 = kernel.load %arg0[%arg4] : i32
      %9 = kernel.apply maximum(%8, %0) : i32
      %10 = kernel.apply minimum(%9, %1) : i32
      %11 = kernel.apply subtract(%10, %6) : i32
      %12 = kernel.apply ge(%11, %0) : i1
      %13 = kernel.apply lt(%11, %5) : i1
      %14 = kernel.apply and(%12, %13) : i1
      %15 = kernel.load %arg2[i32(min(max(i64(%11), 0), 3) * 3) + %arg5] : f32
      %16 = kernel.apply select(%14, %15, %7) : f32
      kernel.store %16, %arg3[%arg4 * 3 + %arg5]
    }
  }
  kernel.func @slice_10(%arg0: !kernel.buffer<f32, 18>, %arg1: !kernel.buffer<f32, 15>) {
    kernel.parallel (%arg2: i32 < 3, %arg3: i32 < 5) {
      %0 = kernel.load %arg0[%arg2 * 6 + %arg3] : f32
      kernel.store %0, %arg1[%arg2 * 5 + %arg3]
    }
  }
  kernel.program @main(%arg0: !kernel.buffer<f32, 12>, %arg1: !kernel.buffer<ui16, 15>, %arg2: !kernel.buffer<i32, 3>, %arg3: !kernel.buffer<f32, 4>, %arg4: !kernel.buffer<f32, 15>) arena 208 : (tensor<4x3xf32> {shardpass.global_type = tensor<8x6xf32>, shardpass.sharding = #sdy.sharding<@mesh, [{"x"}, {"y"}]>}, tensor<3x5xbf16> {shardpass.global_type = tensor<6x5xbf16>, shardpass.sharding = #sdy.sharding<@mesh, [{"y"}, {}]>}, tensor<3x1xi32> {shardpass.global_type = tensor<3x1xi32>}) -> (tensor<4xf32> {shardpass.global_type = tensor<8xf32>, shardpass.sharding = #sdy.sharding<@mesh, [{"x"}]>}, tensor<3x5xf32> {shardpass.global_type = tensor<3x5xf32>, shardpass.sharding = #sdy.sharding<@mesh, [{}, {}]>}) {
    %0 = kernel.alloc at 0 : !kernel.buffer<f32, 3>
    %1 = kernel.alloc at 64 : !kernel.buffer<f32, 3>
    %2 = kernel.alloc at 128 : !kernel.buffer<f32, 20>
    %3 = kernel.alloc at 0 : !kernel.buffer<f32, 24>
    %4 = kernel.alloc at 128 : !kernel.buffer<f32, 12>
    %5 = kernel.data dense<0> : tensor<i32> as !kernel.buffer<i32, 1>
    %6 = kernel.alloc at 0 : !kernel.buffer<i32, 1>
    %7 = kernel.alloc at 64 : !kernel.buffer<ui8, 1>
    %8 = kernel.data dense<[1, 1, 0, 0]> : tensor<4xi32> as !kernel.buffer<i32, 4>
    %9 = kernel.alloc at 0 : !kernel.buffer<f32, 4>
    %10 = kernel.data dense<[1, 0, 1, 0]> : tensor<4xi32> as !kernel.buffer<i32, 4>
    %11 = kernel.alloc at 0 : !kernel.buffer<f32, 9>
    %12 = kernel.alloc at 64 : !kernel.buffer<f32, 9>
    %13 = kernel.alloc at 128 : !kernel.buffer<f32, 18>
    kernel.launch @slice_0(%arg0, %0)
    kernel.collective collective_permute %0 to %1 {groups = dense<[[3, 2], [2, 3], [1, 0], [0, 1]]> : tensor<4x2xi64>} : tensor<1x3xf32>
    kernel.launch @reduce_1(%arg0, %1, %arg1, %2)
    kernel.launch @concatenate_2(%2, %3)
    kernel.collective reduce_scatter %3 to %4 {combine = @combine_3, combiner = "add", groups = dense<[[3, 1], [2, 0]]> : tensor<2x2xi64>, split_dimension = 1 : i64} : tensor<4x6xf32>
    kernel.copy %5 to %6
    kernel.while %7 {
      kernel.launch @compare_4(%6, %7)
    } do {
      kernel.launch @add_5(%6)
      kernel.launch @add_6(%4)
    }
    kernel.launch @reduce_7(%4, %8, %9)
    kernel.collective all_reduce %9 to %arg3 {combine = @combine_8, combiner = "maximum", groups = dense<[[3, 1], [2, 0]]> : tensor<2x2xi64>} : tensor<4xf32>
    kernel.launch @select_9(%arg2, %10, %4, %11)
    kernel.collective all_reduce %11 to %12 {combine = @combine_3, combiner = "add", groups = dense<[[3, 2], [1, 0]]> : tensor<2x2xi64>} : tensor<3x3xf32>
    kernel.collective all_gather %12 to %13 {concat_dimension = 1 : i64, groups = dense<[[3, 1], [2, 0]]> : tensor<2x2xi64>} : tensor<3x3xf32>
    kernel.launch @slice_10(%13, %arg4)
  }
}
