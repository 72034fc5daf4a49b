module {
  func.func private @same(tensor<f32>) -> tensor<f32>
  func.func @control(%arg0: tensor<f32>, %arg1: tensor<i1>, %arg2: tensor<i32>) {
    %0:2 = stablehlo.while(%iterArg = %arg0, %iterArg_0 = %arg1) : tensor<f32>, tensor<i1> attributes {my.unroll = 2 : i64}
    cond {
      stablehlo.return %iterArg_0 : tensor<i1>
    } do {
      %7 = func.call @same(%iterArg) : (tensor<f32>) -> tensor<f32>
      stablehlo.return %7, %arg1 : tensor<f32>, tensor<i1>
    }
    %1 = "stablehlo.if"(%arg1) ({
      stablehlo.return %arg0 : tensor<f32>
    }, {
      stablehlo.return %arg0 : tensor<f32>
    }) : (tensor<i1>) -> tensor<f32>
    "stablehlo.case"(%arg2) ({
      stablehlo.return
    }) : (tensor<i32>) -> ()
    %2:2 = stablehlo.optimization_barrier %arg0, %arg2 : tensor<f32>, tensor<i32>
    stablehlo.optimization_barrier()
    %3 = stablehlo.tuple %arg0, %arg2 : tuple<tensor<f32>, tensor<i32>>
    %4 = stablehlo.get_tuple_element %3[1] : (tuple<tensor<f32>, tensor<i32>>) -> tensor<i32>
    %5 = stablehlo.composite "my.same" %arg0 {composite_attributes = {k = 1 : i64}, decomposition = @same, version = 1 : i32} : (tensor<f32>) -> tensor<f32>
    %6 = call @same(%arg0) : (tensor<f32>) -> tensor<f32>
    return
  }
  func.func private @comparator(%arg0: tensor<i1>) -> tensor<i1> {
    stablehlo.return %arg0 : tensor<i1>
  }
  func.func @opaque(%arg0: tensor<f32>, %arg1: tensor<2x3xf32>, %arg2: tensor<1xi64>, %arg3: tensor<2xui64>) {
    %0 = stablehlo.custom_call @"my-kernel"(%arg1) {api_version = 4 : i32, backend_config = {k = "v"}, has_side_effect = true, operand_layouts = [dense<[1, 0]> : tensor<2xindex>], output_operand_aliases = [#stablehlo.output_operand_alias<output_tuple_indices = [], operand_index = 0, operand_tuple_indices = []>], result_layouts = [dense<[0, 1]> : tensor<2xindex>]} : (tensor<2x3xf32>) -> tensor<2x3xf32>
    %1 = stablehlo.rng %arg0, %arg0, %arg2, distribution = NORMAL : (tensor<f32>, tensor<f32>, tensor<1xi64>) -> tensor<5xf32>
    %output_state, %output = stablehlo.rng_bit_generator %arg3, algorithm = THREE_FRY : (tensor<2xui64>) -> (tensor<2xui64>, tensor<4xui32>)
    return
  }
  func.func @effects(%arg0: tensor<4xf32>) {
    %0 = stablehlo.create_token : !stablehlo.token
    %1 = stablehlo.after_all %0, %0 : !stablehlo.token
    %2:2 = "stablehlo.infeed"(%0) <{infeed_config = "in", layout = [[0]]}> : (!stablehlo.token) -> (tensor<4xf32>, !stablehlo.token)
    %3 = "stablehlo.outfeed"(%arg0, %0) <{outfeed_config = "out"}> : (tensor<4xf32>, !stablehlo.token) -> !stablehlo.token
    %4 = "stablehlo.send"(%arg0, %0) <{channel_handle = #stablehlo.channel_handle<handle = 1, type = 2>, is_host_transfer = true}> : (tensor<4xf32>, !stablehlo.token) -> !stablehlo.token
    %5:2 = "stablehlo.recv"(%0) <{channel_handle = #stablehlo.channel_handle<handle = 1, type = 3>, is_host_transfer = true}> : (!stablehlo.token) -> (tensor<4xf32>, !stablehlo.token)
    %6 = "stablehlo.async_start"(%arg0) ({
    ^bb0(%arg1: tensor<4xf32>):
      %8 = "stablehlo.collective_permute"(%arg1) <{source_target_pairs = dense<[[0, 1]]> : tensor<1x2xi64>}> : (tensor<4xf32>) -> tensor<4xf32>
      stablehlo.return %8 : tensor<4xf32>
    }) : (tensor<4xf32>) -> !stablehlo.future<tensor<4xf32>>
    %7 = "stablehlo.async_done"(%6) : (!stablehlo.future<tensor<4xf32>>) -> tensor<4xf32>
    return
  }
}
