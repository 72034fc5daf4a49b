"""Ops that hold a computation with shardings at its boundary."""

from xdsl.dialects.builtin import StringAttr
from xdsl.irdl import (
    IRDLOperation,
    irdl_op_definition,
    opt_prop_def,
    prop_def,
    region_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.traits import IsTerminator

from shardpass_dialects.sdy.attributes import (
    ManualAxesAttr,
    TensorShardingPerValueAttr,
)


@irdl_op_definition
class ReturnOp(IRDLOperation):
    name = "sdy.return"

    inputs = var_operand_def()
    traits = traits_def(IsTerminator())


@irdl_op_definition
class ManualComputationOp(IRDLOperation):
    name = "sdy.manual_computation"

    inputs = var_operand_def()
    outputs = var_result_def()
    in_shardings = prop_def(TensorShardingPerValueAttr)
    out_shardings = prop_def(TensorShardingPerValueAttr)
    manual_axes = prop_def(ManualAxesAttr)
    body = region_def()


@irdl_op_definition
class NamedComputationOp(IRDLOperation):
    name = "sdy.named_computation"

    inputs = var_operand_def()
    outputs = var_result_def()
    in_shardings = opt_prop_def(TensorShardingPerValueAttr)
    out_shardings = opt_prop_def(TensorShardingPerValueAttr)
    body = region_def()
    computation_name = prop_def(StringAttr, prop_name="name")
