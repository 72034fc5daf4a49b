module {
  sdy.mesh @grid = <["rows"=4, "cols"=2]>
  sdy.mesh @backwards = <["rows"=4, "cols"=2], device_ids=[7, 6, 5, 4, 3, 2, 1, 0]>
  sdy.mesh @nothing = <[]>
  sdy.mesh @third = <[], device_ids=[2]>
  func.func @shardings(%arg0: tensor<8x6xf32> {sdy.sharding = #sdy.sharding<@grid, [{"rows", ?}p1, {?}], replicated={"cols"}>}, %arg1: tensor<8x6xf32> {sdy.sharding = #sdy.sharding<mesh<["solo"=8]>, [{"solo":(2)2}, {}], unreduced={"solo":(1)2}>}, %arg2: tensor<8x6xf32>) {
    %0 = sdy.constant dense<1.000000e+00> : tensor<8x6xf32>
    %1 = sdy.sharding_constraint %arg0 <@backwards, [{}, {"cols", "rows"}p0]> : tensor<8x6xf32>
    %2 = sdy.reshard %arg0 <@nothing, [{}, {}]> : tensor<8x6xf32>
    sdy.sharding_group %arg0 group_id=3 : tensor<8x6xf32>
    %3 = sdy.propagation_barrier %arg0 allowed_direction=FORWARD : tensor<8x6xf32>
    %4 = stablehlo.optimization_barrier %0 : tensor<8x6xf32>
    %5 = sdy.data_flow_edge %4 sharding=<@grid, [{"cols"}, {}]> : tensor<8x6xf32>
    %6 = sdy.func_data_flow_edge %arg2 : tensor<8x6xf32>
    stablehlo.custom_call @log(%arg0) {sdy.sharding = #sdy.sharding_per_value<[<@third, []>]>} : (tensor<8x6xf32>) -> ()
    %7 = stablehlo.custom_call @fold(%arg0) {sdy.sharding_rule = #sdy.op_sharding_rule<([ij, k])->([j, i]) {i=2, j=4, k=6} reduction={k} need_replication={i} permutation={j} blocked_propagation={i}, custom>} : (tensor<8x6xf32>) -> tensor<4x2xf32>
    %8 = stablehlo.negate %arg0 {sdy.propagation_edges = #sdy.propagation_edges<[{step-0 = [{"rows" = operand-0 -> [result-0]}]}]>, sdy.sharding = #sdy.sharding_per_value<[<@grid, [{"rows"}, {}]>]>} : tensor<8x6xf32>
    return
  }
}
