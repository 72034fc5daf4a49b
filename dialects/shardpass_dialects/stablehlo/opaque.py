"""Ops whose results the specification does not determine."""

from xdsl.dialects.builtin import ArrayAttr, IntegerAttr, StringAttr
from xdsl.ir import Attribute
from xdsl.irdl import (
    IRDLOperation,
    irdl_op_definition,
    operand_def,
    opt_prop_def,
    prop_def,
    result_def,
    var_operand_def,
    var_result_def,
)


@irdl_op_definition
class CustomCallOp(IRDLOperation):
    name = "stablehlo.custom_call"

    inputs = var_operand_def()
    outputs = var_result_def()
    call_target_name = prop_def(StringAttr)
    has_side_effect = opt_prop_def(IntegerAttr)
    backend_config = opt_prop_def(Attribute)
    api_version = opt_prop_def(IntegerAttr)
    called_computations = opt_prop_def(ArrayAttr)
    operand_layouts = opt_prop_def(ArrayAttr)
    result_layouts = opt_prop_def(ArrayAttr)
    output_operand_aliases = opt_prop_def(ArrayAttr)


@irdl_op_definition
class RngOp(IRDLOperation):
    name = "stablehlo.rng"

    a = operand_def()
    b = operand_def()
    shape = operand_def()
    result = result_def()
    rng_distribution = prop_def(Attribute)


@irdl_op_definition
class RngBitGeneratorOp(IRDLOperation):
    name = "stablehlo.rng_bit_generator"

    initial_state = operand_def()
    output_state = result_def()
    output = result_def()
    rng_algorithm = prop_def(Attribute)


@irdl_op_definition
class AfterAllOp(IRDLOperation):
    name = "stablehlo.after_all"

    inputs = var_operand_def()
    result = result_def()
