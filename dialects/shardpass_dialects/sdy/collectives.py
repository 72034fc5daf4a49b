"""Collectives on global tensors: each changes the sharding and keeps the value."""

from xdsl.irdl import IRDLOperation, irdl_op_definition, operand_def, prop_def, result_def

from shardpass_dialects.sdy.attributes import (
    AllToAllParamListAttr,
    AxisRefListAttr,
    ListOfAxisRefListsAttr,
    TensorShardingAttr,
)


class CollectiveOp(IRDLOperation):
    tensor = operand_def()
    result = result_def()
    out_sharding = prop_def(TensorShardingAttr)


@irdl_op_definition
class AllGatherOp(CollectiveOp):
    name = "sdy.all_gather"

    gathering_axes = prop_def(ListOfAxisRefListsAttr)


@irdl_op_definition
class AllSliceOp(CollectiveOp):
    name = "sdy.all_slice"

    slicing_axes = prop_def(ListOfAxisRefListsAttr)


@irdl_op_definition
class AllToAllOp(CollectiveOp):
    name = "sdy.all_to_all"

    params = prop_def(AllToAllParamListAttr)


@irdl_op_definition
class CollectivePermuteOp(CollectiveOp):
    name = "sdy.collective_permute"


@irdl_op_definition
class AllReduceOp(CollectiveOp):
    name = "sdy.all_reduce"

    reduction_axes = prop_def(AxisRefListAttr)


@irdl_op_definition
class ReduceScatterOp(CollectiveOp):
    name = "sdy.reduce_scatter"

    reduce_scatter_axes = prop_def(ListOfAxisRefListsAttr)


@irdl_op_definition
class ShardedToUnreducedOp(CollectiveOp):
    name = "sdy.sharded_to_unreduced"

    axes = prop_def(ListOfAxisRefListsAttr)


@irdl_op_definition
class ReplicatedToUnreducedOp(CollectiveOp):
    name = "sdy.replicated_to_unreduced"

    axes = prop_def(AxisRefListAttr)
