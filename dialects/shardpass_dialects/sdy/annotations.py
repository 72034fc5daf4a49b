"""Ops that declare meshes, and ops that annotate a value without changing it."""

from xdsl.dialects.builtin import IntegerAttr, StringAttr
from xdsl.irdl import (
    IRDLOperation,
    irdl_op_definition,
    operand_def,
    opt_prop_def,
    prop_def,
    result_def,
    traits_def,
)
from xdsl.traits import SymbolOpInterface

from shardpass_dialects.dense import DenseAttr
from shardpass_dialects.sdy.attributes import MeshAttr, TensorShardingAttr


@irdl_op_definition
class MeshOp(IRDLOperation):
    name = "sdy.mesh"

    sym_name = prop_def(StringAttr)
    mesh = prop_def(MeshAttr)
    traits = traits_def(SymbolOpInterface())


@irdl_op_definition
class ConstantOp(IRDLOperation):
    name = "sdy.constant"

    output = result_def()
    value = prop_def(DenseAttr)


@irdl_op_definition
class ShardingConstraintOp(IRDLOperation):
    name = "sdy.sharding_constraint"

    input = operand_def()
    result = result_def()
    sharding = prop_def(TensorShardingAttr)


@irdl_op_definition
class ReshardOp(IRDLOperation):
    name = "sdy.reshard"

    input = operand_def()
    result = result_def()
    sharding = prop_def(TensorShardingAttr)


@irdl_op_definition
class ShardingGroupOp(IRDLOperation):
    name = "sdy.sharding_group"

    input = operand_def()
    group_id = prop_def(IntegerAttr)


@irdl_op_definition
class PropagationBarrierOp(IRDLOperation):
    name = "sdy.propagation_barrier"

    input = operand_def()
    result = result_def()
    allowed_direction = prop_def(IntegerAttr)


@irdl_op_definition
class DataFlowEdgeOp(IRDLOperation):
    name = "sdy.data_flow_edge"

    input = operand_def()
    result = result_def()
    sharding = opt_prop_def(TensorShardingAttr)


@irdl_op_definition
class FuncDataFlowEdgeOp(IRDLOperation):
    name = "sdy.func_data_flow_edge"

    input = operand_def()
    result = result_def()
