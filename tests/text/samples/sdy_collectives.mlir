module {
  sdy.mesh @grid = <["rows"=4, "cols"=2]>
  func.func @collectives(%arg0: tensor<8x6xf32> {sdy.sharding = #sdy.sharding<@grid, [{"rows"}, {}]>}) {
    %0 = sdy.all_gather [{"rows":(2)2}, {}] %arg0 out_sharding=<@grid, [{"rows":(1)2}, {}]> : tensor<8x6xf32>
    %1 = sdy.all_slice [{}, {"cols"}] %arg0 out_sharding=<@grid, [{"rows"}, {"cols"}]> : tensor<8x6xf32>
    %2 = sdy.all_to_all [{"rows"}: 0->1] %arg0 out_sharding=<@grid, [{}, {"rows"}]> : tensor<8x6xf32>
    %3 = sdy.collective_permute %arg0 out_sharding=<@grid, [{"cols", "rows":(1)2}, {}]> : tensor<8x6xf32>
    %4 = sdy.all_reduce {"cols"} %arg0 out_sharding=<@grid, [{"rows"}, {}]> : tensor<8x6xf32>
    %5 = sdy.reduce_scatter [{"cols"}, {}] %arg0 out_sharding=<@grid, [{"rows", "cols"}, {}]> : tensor<8x6xf32>
    %6 = sdy.sharded_to_unreduced [{"rows"}, {}] %arg0 out_sharding=<@grid, [{}, {}], unreduced={"rows"}> : tensor<8x6xf32>
    %7 = sdy.replicated_to_unreduced {"cols"} %arg0 out_sharding=<@grid, [{"rows"}, {}], unreduced={"cols"}> : tensor<8x6xf32>
    return
  }
}
