"""Control flow, tuples and calls."""

from xdsl.dialects.builtin import DictionaryAttr, IntegerAttr, StringAttr, SymbolRefAttr
from xdsl.irdl import (
    IRDLOperation,
    irdl_op_definition,
    operand_def,
    opt_prop_def,
    prop_def,
    region_def,
    result_def,
    traits_def,
    var_operand_def,
    var_region_def,
    var_result_def,
)
from xdsl.traits import IsTerminator


@irdl_op_definition
class ReturnOp(IRDLOperation):
    name = "stablehlo.return"

    inputs = var_operand_def()
    traits = traits_def(IsTerminator())


@irdl_op_definition
class WhileOp(IRDLOperation):
    name = "stablehlo.while"

    inputs = var_operand_def()
    outputs = var_result_def()
    cond = region_def()
    body = region_def()


@irdl_op_definition
class IfOp(IRDLOperation):
    name = "stablehlo.if"

    pred = operand_def()
    outputs = var_result_def()
    true_branch = region_def()
    false_branch = region_def()


@irdl_op_definition
class CaseOp(IRDLOperation):
    name = "stablehlo.case"

    index = operand_def()
    outputs = var_result_def()
    branches = var_region_def()


@irdl_op_definition
class OptimizationBarrierOp(IRDLOperation):
    name = "stablehlo.optimization_barrier"

    inputs = var_operand_def()
    outputs = var_result_def()


@irdl_op_definition
class TupleOp(IRDLOperation):
    name = "stablehlo.tuple"

    inputs = var_operand_def()
    result = result_def()


@irdl_op_definition
class GetTupleElementOp(IRDLOperation):
    name = "stablehlo.get_tuple_element"

    operand = operand_def()
    result = result_def()
    index = prop_def(IntegerAttr)


@irdl_op_definition
class CompositeOp(IRDLOperation):
    name = "stablehlo.composite"

    inputs = var_operand_def()
    outputs = var_result_def()
    decomposition = prop_def(SymbolRefAttr)
    composite_attributes = opt_prop_def(DictionaryAttr)
    version = opt_prop_def(IntegerAttr)
    composite_name = prop_def(StringAttr, prop_name="name")
