"builtin.module"() ({
  "kernel.func"() <{bounds = array<i64: 1024>, sym_name = "add"}> ({
  ^bb0(%arg0: !kernel.buffer<f32, ?>, %arg1: !kernel.buffer<f32, ?>, %arg2: !kernel.buffer<f32, ?>, %arg3: i64):
    "kernel.parallel"(%arg3) <{extents = #kernel.indices<v0>}> ({
    ^bb0(%arg4: i32):
      %0 = "kernel.load"(%arg0, %arg4) <{index = #kernel.index<v0>}> : (!kernel.buffer<f32, ?>, i32) -> f32
      %1 = "kernel.load"(%arg1, %arg4) <{index = #kernel.index<v0>}> : (!kernel.buffer<f32, ?>, i32) -> f32
      %2 = "kernel.apply"(%0, %1) <{function = "add"}> : (f32, f32) -> f32
      "kernel.store"(%2, %arg2, %arg4) <{index = #kernel.index<v0>}> : (f32, !kernel.buffer<f32, ?>, i32) -> ()
      "kernel.yield"() : () -> ()
    }) : (i64) -> ()
    "kernel.yield"() : () -> ()
  }) : () -> ()
  "kernel.func"() <{sym_name = "rows"}> ({
  ^bb0(%arg0: !kernel.buffer<f32, 8>, %arg1: !kernel.buffer<f32, 8>):
    %0 = "kernel.constant"() <{value = dense<0xFF800000> : tensor<f32>}> : () -> f32
    %1 = "kernel.constant"() <{value = dense<1.000000e-07> : tensor<f32>}> : () -> f32
    %2 = "kernel.constant"() <{value = dense<0x7FC00001> : tensor<f32>}> : () -> f32
    %3 = "kernel.constant"() <{value = dense<true> : tensor<i1>}> : () -> i1
    %4 = "kernel.device_id"() : () -> ui32
    %5 = "kernel.apply"(%4) <{function = "convert"}> : (ui32) -> i32
    "kernel.parallel"() <{extents = #kernel.indices<2>}> ({
    ^bb0(%arg2: i64):
      %6 = "kernel.scratch"() : () -> !kernel.buffer<f32, 4>
      %7:2 = "kernel.reduce"() <{combiners = ["add", "maximum"], extents = #kernel.indices<4>}> ({
      ^bb0(%arg3: i64):
        %9 = "kernel.within"(%arg3, %5) <{bound = #kernel.index<3>, index = #kernel.index<v0 - min(max(i64(v1), 0), 1)>}> : (i64, i32) -> i1
        %10 = "kernel.if"(%9) ({
          %11 = "kernel.load"(%arg0, %arg2, %arg3) <{index = #kernel.index<(v0 * 4 + v1) div 2 * 2 + v1 mod 2>}> : (!kernel.buffer<f32, 8>, i64, i64) -> f32
          "kernel.yield"(%11) : (f32) -> ()
        }, {
          "kernel.yield"(%0) : (f32) -> ()
        }) : (i1) -> f32
        "kernel.store"(%10, %6, %arg3) <{index = #kernel.index<v0>}> : (f32, !kernel.buffer<f32, 4>, i64) -> ()
        "kernel.yield"(%10, %10) : (f32, f32) -> ()
      }) : () -> (f32, f32)
      %8 = "kernel.for"(%7#0) <{extents = #kernel.indices<3>}> ({
      ^bb0(%arg3: i64, %arg4: f32):
        %9 = "kernel.index"(%arg3, %arg2) <{index = #kernel.index<v0 - (v1 + -1)>}> : (i64, i64) -> i64
        %10 = "kernel.apply"(%9) <{function = "convert"}> : (i64) -> f32
        %11 = "kernel.apply"(%arg4, %10) <{function = "subtract"}> : (f32, f32) -> f32
        "kernel.yield"(%11) : (f32) -> ()
      }) : (f32) -> f32
      "kernel.parallel"() <{extents = #kernel.indices<4>}> ({
      ^bb0(%arg3: i64):
        "kernel.if"(%3) ({
          "kernel.store"(%8, %arg1, %arg2, %arg3) <{index = #kernel.index<v0 * 4 + v1>}> : (f32, !kernel.buffer<f32, 8>, i64, i64) -> ()
          "kernel.yield"() : () -> ()
        }, {
          "kernel.yield"() : () -> ()
        }) : (i1) -> ()
        "kernel.yield"() : () -> ()
      }) {vendor.hint = "unroll"} : () -> ()
      "kernel.yield"() : () -> ()
    }) : () -> ()
    "kernel.yield"() : () -> ()
  }) : () -> ()
  "kernel.func"() <{sym_name = "product"}> ({
  ^bb0(%arg0: !kernel.buffer<f32, 8>, %arg1: !kernel.buffer<f32, 4>):
    "kernel.matmul"() <{extents = #kernel.indices<1, 2, 2, 4>}> ({
    ^bb0(%arg2: i64, %arg3: i64, %arg4: i64):
      %0 = "kernel.load"(%arg0, %arg3, %arg4) <{index = #kernel.index<v0 * 4 + v1>}> : (!kernel.buffer<f32, 8>, i64, i64) -> f32
      "kernel.yield"(%0) : (f32) -> ()
    }, {
    ^bb0(%arg2: i64, %arg3: i64, %arg4: i64):
      %0 = "kernel.load"(%arg0, %arg4, %arg3) <{index = #kernel.index<v0 * 4 + v1>}> : (!kernel.buffer<f32, 8>, i64, i64) -> f32
      "kernel.yield"(%0) : (f32) -> ()
    }, {
    ^bb0(%arg2: i64, %arg3: i64, %arg4: i64, %arg5: f32):
      "kernel.store"(%arg5, %arg1, %arg3, %arg4) <{index = #kernel.index<v0 * 2 + v1>}> : (f32, !kernel.buffer<f32, 4>, i64, i64) -> ()
      "kernel.yield"() : () -> ()
    }) : () -> ()
    "kernel.yield"() : () -> ()
  }) : () -> ()
  "kernel.program"() <{arena_bytes = 128 : i64, arg_attrs = [{shardpass.global_type = tensor<2x4xf32>}], function_type = (tensor<2x4xf32>) -> tensor<2x2xf32>, res_attrs = [{shardpass.global_type = tensor<2x2xf32>}], sym_name = "main"}> ({
  ^bb0(%arg0: !kernel.buffer<f32, 8>, %arg1: !kernel.buffer<f32, 4>):
    %0 = "kernel.alloc"() <{offset = 0 : i64}> : () -> !kernel.buffer<f32, 8>
    %1 = "kernel.alloc"() <{offset = 64 : i64}> : () -> !kernel.buffer<f32, 8>
    %2 = "kernel.data"() <{value = dense<false> : tensor<i1>}> : () -> !kernel.buffer<ui8, 1>
    %3 = "kernel.data"() <{value = dense<1> : tensor<i32>}> : () -> !kernel.buffer<i32, 1>
    "kernel.launch"(%arg0, %arg0, %0) <{callee = @add, integers = array<i64: 8>}> : (!kernel.buffer<f32, 8>, !kernel.buffer<f32, 8>, !kernel.buffer<f32, 8>) -> ()
    "kernel.collective"(%0, %1) <{combine = @add, combiner = "add", groups = dense<[[0, 1]]> : tensor<1x2xi64>, kind = "all_reduce", shard = tensor<2x4xf32>}> : (!kernel.buffer<f32, 8>, !kernel.buffer<f32, 8>) -> ()
    "kernel.while"(%2) ({
      "kernel.yield"() : () -> ()
    }, {
      "kernel.launch"(%0, %1) <{callee = @rows}> : (!kernel.buffer<f32, 8>, !kernel.buffer<f32, 8>) -> ()
      "kernel.yield"() : () -> ()
    }) : (!kernel.buffer<ui8, 1>) -> ()
    "kernel.case"(%3) ({
      "kernel.launch"(%1, %0) <{callee = @rows}> : (!kernel.buffer<f32, 8>, !kernel.buffer<f32, 8>) -> ()
      "kernel.yield"() : () -> ()
    }, {
      "kernel.copy"(%1, %0) : (!kernel.buffer<f32, 8>, !kernel.buffer<f32, 8>) -> ()
      "kernel.yield"() : () -> ()
    }) : (!kernel.buffer<i32, 1>) -> ()
    "kernel.launch"(%0, %arg1) <{callee = @product}> : (!kernel.buffer<f32, 8>, !kernel.buffer<f32, 4>) -> ()
    "kernel.yield"() : () -> ()
  }) : () -> ()
  "func.func"() <{function_type = (tensor<4xf32>) -> tensor<4xf32>, sym_name = "fused", sym_visibility = "private"}> ({
  ^bb0(%arg0: tensor<4xf32>):
    %0 = "kernel.fusion"(%arg0) ({
    ^bb0(%arg1: tensor<4xf32>):
      %1 = "kernel.windows"(%arg1) <{dilations = array<i64: 2>, sizes = array<i64: 2>, strides = array<i64: 1>}> : (tensor<4xf32>) -> tensor<2x2xf32>
      "kernel.yield"(%arg1) : (tensor<4xf32>) -> ()
    }) : (tensor<4xf32>) -> tensor<4xf32>
    "func.return"(%0) : (tensor<4xf32>) -> ()
  }) : () -> ()
}) {shardpass.devices = 2 : i64} : () -> ()
