module attributes {shardpass.devices = 2 : i64} {
  kernel.func @add(%a: !kernel.buffer<f32, ?>, %b: !kernel.buffer<f32, ?>, %out: !kernel.buffer<f32, ?>, %n: i64 <= 1024) {
    kernel.parallel (%i: i32 < %n) {
      %x = kernel.load %a[%i] : f32
      %y = kernel.load %b[%i] : f32
      %sum = kernel.apply add(%x, %y) : f32
      kernel.store %sum, %out[%i]
    }
  }
  kernel.func @rows(%in: !kernel.buffer<f32, 8>, %out: !kernel.buffer<f32, 8>) {
    %low = kernel.constant -inf : f32
    %tiny = kernel.constant 1.0e-07 : f32
    %odd = kernel.constant bits 0x7fc00001 : f32
    %yes = kernel.constant true : i1
    %device = kernel.device_id : ui32
    %shift = kernel.apply convert(%device) : i32
    kernel.parallel (%row: i64 < 2) {
      %kept = kernel.scratch : !kernel.buffer<f32, 4>
      %total, %peak = kernel.reduce [add, maximum] (%j: i64 < 4) -> f32, f32 {
        %inside = kernel.within %j - min(max(i64(%shift), 0), 1) < 3
        %x = kernel.if %inside -> f32 {
          %v = kernel.load %in[(%row * 4 + %j) div 2 * 2 + %j mod 2] : f32
          kernel.yield %v
        } else {
          kernel.yield %low
        }
        kernel.store %x, %kept[%j]
        kernel.yield %x, %x
      }
      %last = kernel.for (%k: i64 < 3) carrying (%running: f32 = %total) {
        %position = kernel.index %k - (%row + -1) : i64
        %step = kernel.apply convert(%position) : f32
        %next = kernel.apply subtract(%running, %step) : f32
        kernel.yield %next
      }
      kernel.parallel (%column: i64 < 4) {
        kernel.if %yes {
          kernel.store %last, %out[%row * 4 + %column]
        }
      } attributes {vendor.hint = "unroll"}
    }
  }
  kernel.func @product(%a: !kernel.buffer<f32, 8>, %out: !kernel.buffer<f32, 4>) {
    kernel.matmul [1, 2, 2, 4] lhs (%b: i64, %m: i64, %k: i64) {
      %x = kernel.load %a[%m * 4 + %k] : f32
      kernel.yield %x
    } rhs (%b: i64, %k: i64, %n: i64) {
      %y = kernel.load %a[%n * 4 + %k] : f32
      kernel.yield %y
    } epilogue (%b: i64, %m: i64, %n: i64, %sum: f32) {
      kernel.store %sum, %out[%m * 2 + %n]
    }
  }
  kernel.program @main(%x: !kernel.buffer<f32, 8>, %result: !kernel.buffer<f32, 4>) arena 128 : (tensor<2x4xf32> {shardpass.global_type = tensor<2x4xf32>}) -> (tensor<2x2xf32> {shardpass.global_type = tensor<2x2xf32>}) {
    %first = kernel.alloc at 0 : !kernel.buffer<f32, 8>
    %second = kernel.alloc at 64 : !kernel.buffer<f32, 8>
    %stop = kernel.data dense<false> : tensor<i1> as !kernel.buffer<ui8, 1>
    %which = kernel.data dense<1> : tensor<i32> as !kernel.buffer<i32, 1>
    kernel.launch @add(%x, %x, %first, 8)
    kernel.collective all_reduce %first to %second {combine = @add, combiner = "add", groups = dense<[[0, 1]]> : tensor<1x2xi64>} : tensor<2x4xf32>
    kernel.while %stop {
    } do {
      kernel.launch @rows(%first, %second)
    }
    kernel.case %which {
      kernel.launch @rows(%second, %first)
    }, {
      kernel.copy %second to %first
    }
    kernel.launch @product(%first, %result)
  }
  func.func private @fused(%x: tensor<4xf32>) -> tensor<4xf32> {
    %y = kernel.fusion (%inner: tensor<4xf32> = %x) -> tensor<4xf32> {
      %pairs = kernel.windows %inner sizes [2] strides [1] dilations [2] : tensor<2x2xf32>
      kernel.yield %inner
    }
    return %y : tensor<4xf32>
  }
}
