module {
  sdy.mesh @grid = <["rows"=4, "cols"=2]>
  func.func @computations(%arg0: tensor<8x6xf32>) {
    %0 = sdy.manual_computation(%arg0) in_shardings=[<@grid, [{"rows", "cols"}, {}]>] out_shardings=[<@grid, [{}, {"rows"}]>] manual_axes={"rows"} (%arg1: tensor<2x6xf32>) {
      %2 = sdy.manual_computation(%arg1) in_shardings=[<@grid, [{"cols"}, {}]>] out_shardings=[<@grid, [{"cols"}, {}]>] manual_axes={"cols"} (%arg2: tensor<1x6xf32>) {
        sdy.return %arg2 : tensor<1x6xf32>
      } : (tensor<2x6xf32>) -> tensor<2x6xf32>
      %3 = sdy.all_to_all [{"cols"}: 0->1] %arg1 out_sharding=<@grid, [{}, {"cols"}]> : tensor<2x6xf32>
      sdy.return %2 : tensor<2x6xf32>
    } : (tensor<8x6xf32>) -> tensor<2x24xf32>
    %1 = sdy.named_computation<"layer">(%arg0) in_shardings=[<@grid, [{"rows"}, {}]>] out_shardings=[<@grid, [{}, {"cols"}]>] (%arg1: tensor<8x6xf32>) {
      sdy.return %arg1 : tensor<8x6xf32>
    } {my.note} : (tensor<8x6xf32>) -> tensor<8x6xf32>
    return
  }
}
