"""Ops that communicate between devices."""

from xdsl.dialects.builtin import IntegerAttr, UnitAttr
from xdsl.irdl import (
    IRDLOperation,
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
from shardpass_dialects.stablehlo.attributes import ChannelHandleAttr


class CollectiveOp(IRDLOperation):
    channel_handle = opt_prop_def(ChannelHandleAttr)


@irdl_op_definition
class AllGatherOp(CollectiveOp):
    name = "stablehlo.all_gather"

    inputs = var_operand_def()
    outputs = var_result_def()
    all_gather_dim = prop_def(IntegerAttr)
    replica_groups = prop_def(DenseAttr)
    use_global_device_ids = opt_prop_def(UnitAttr)


@irdl_op_definition
class AllReduceOp(CollectiveOp):
    name = "stablehlo.all_reduce"

    inputs = var_operand_def()
    outputs = var_result_def()
    replica_groups = prop_def(DenseAttr)
    use_global_device_ids = opt_prop_def(UnitAttr)
    computation = region_def()


@irdl_op_definition
class ReduceScatterOp(CollectiveOp):
    name = "stablehlo.reduce_scatter"

    operand = operand_def()
    result = result_def()
    scatter_dimension = prop_def(IntegerAttr)
    replica_groups = prop_def(DenseAttr)
    use_global_device_ids = opt_prop_def(UnitAttr)
    computation = region_def()


@irdl_op_definition
class AllToAllOp(CollectiveOp):
    name = "stablehlo.all_to_all"

    inputs = var_operand_def()
    outputs = var_result_def()
    split_dimension = prop_def(IntegerAttr)
    concat_dimension = prop_def(IntegerAttr)
    split_count = prop_def(IntegerAttr)
    replica_groups = prop_def(DenseAttr)


@irdl_op_definition
class CollectivePermuteOp(CollectiveOp):
    name = "stablehlo.collective_permute"

    operand = operand_def()
    result = result_def()
    source_target_pairs = prop_def(DenseAttr)


@irdl_op_definition
class CollectiveBroadcastOp(CollectiveOp):
    name = "stablehlo.collective_broadcast"

    operand = operand_def()
    result = result_def()
    replica_groups = prop_def(DenseAttr)


@irdl_op_definition
class PartitionIdOp(IRDLOperation):
    name = "stablehlo.partition_id"

    result = result_def()


@irdl_op_definition
class ReplicaIdOp(IRDLOperation):
    name = "stablehlo.replica_id"

    result = result_def()
