"""Ops that apply a region over scalars across many elements."""

from xdsl.dialects.builtin import DenseArrayBase, IntegerAttr
from xdsl.irdl import (
    IRDLOperation,
    SameVariadicOperandSize,
    irdl_op_definition,
    operand_def,
    opt_prop_def,
    prop_def,
    region_def,
    result_def,
    var_operand_def,
    var_result_def,
)

from shardpass_dialects.dense import DenseAttr


@irdl_op_definition
class ReduceOp(IRDLOperation):
    name = "stablehlo.reduce"

    inputs = var_operand_def()
    init_values = var_operand_def()
    outputs = var_result_def()
    dimensions = prop_def(DenseArrayBase)
    body = region_def()
    irdl_options = (SameVariadicOperandSize(),)


@irdl_op_definition
class ReduceWindowOp(IRDLOperation):
    name = "stablehlo.reduce_window"

    inputs = var_operand_def()
    init_values = var_operand_def()
    outputs = var_result_def()
    window_dimensions = prop_def(DenseArrayBase)
    window_strides = opt_prop_def(DenseArrayBase)
    base_dilations = opt_prop_def(DenseArrayBase)
    window_dilations = opt_prop_def(DenseArrayBase)
    padding = opt_prop_def(DenseAttr)
    body = region_def()
    irdl_options = (SameVariadicOperandSize(),)


@irdl_op_definition
class SelectAndScatterOp(IRDLOperation):
    name = "stablehlo.select_and_scatter"

    operand = operand_def()
    source = operand_def()
    init_value = operand_def()
    result = result_def()
    window_dimensions = opt_prop_def(DenseArrayBase)
    window_strides = opt_prop_def(DenseArrayBase)
    padding = opt_prop_def(DenseAttr)
    select = region_def()
    scatter = region_def()


@irdl_op_definition
class SortOp(IRDLOperation):
    name = "stablehlo.sort"

    inputs = var_operand_def()
    outputs = var_result_def()
    dimension = opt_prop_def(IntegerAttr)
    is_stable = opt_prop_def(IntegerAttr)
    comparator = region_def()


@irdl_op_definition
class MapOp(IRDLOperation):
    name = "stablehlo.map"

    inputs = var_operand_def()
    result = result_def()
    dimensions = prop_def(DenseArrayBase)
    computation = region_def()
