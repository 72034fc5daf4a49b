"""Ops that communicate between devices."""

import math
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray
from xdsl.dialects.builtin import UnitAttr
from xdsl.irdl import (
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
from shardpass_dialects.elements import I64, UI32
from shardpass_dialects.operation import INT, CustomOp, Op
from shardpass_dialects.rules import require, require_count, require_dims, require_like, require_tensor
from shardpass_dialects.stablehlo.attributes import ChannelHandleAttr
from shardpass_dialects.stablehlo.regions import combiner_elements
from shardpass_dialects.syntax import ONE_TYPE, usual
from shardpass_dialects.tensors import Shape, info_of, shape_of

_PADDING_ID = -1
"""Fills the rows of groups that are shorter than the others."""


def _id_table(what: str, table: DenseAttr) -> NDArray[np.int64]:
    shape, element, _ = table.data
    require(len(shape) == 2 and element is I64, f"{what} must be a matrix of i64")
    require(not table.is_splat or math.prod(shape) <= 2, f"{what} names a device twice")
    return table.array()


def _check_groups(groups: DenseAttr, *, may_be_ragged: bool = False, may_skip_devices: bool = False) -> None:
    ids = _id_table("replica_groups", groups).ravel()
    ids = np.sort(ids[ids != _PADDING_ID] if may_be_ragged else ids)
    require(np.all(ids >= 0), "replica_groups has a negative id")
    require(np.all(np.diff(ids)), "replica_groups names a device twice")
    require(may_skip_devices or np.all(ids < ids.size), f"replica_groups must hold each id below {ids.size}")


def _resized(shape: Shape, dim: int, size: int) -> Shape:
    return (*shape[:dim], size, *shape[dim + 1 :])


class CollectiveOp(Op):
    channel_handle = opt_prop_def(ChannelHandleAttr)

    def check_global_ids(self, groups: DenseAttr) -> None:
        if "use_global_device_ids" in self.properties:
            require(self.channel_handle is not None, "use_global_device_ids needs a channel_handle")
            require(groups.data.raw, "use_global_device_ids needs replica_groups")


@irdl_op_definition
class AllGatherOp(CollectiveOp):
    name = "stablehlo.all_gather"

    inputs = var_operand_def()
    outputs = var_result_def()
    all_gather_dim = prop_def(INT)
    replica_groups = prop_def(DenseAttr)
    use_global_device_ids = opt_prop_def(UnitAttr)

    def check(self) -> None:
        _check_groups(self.replica_groups)
        self.check_global_ids(self.replica_groups)
        require_count("the results", self.outputs, len(self.inputs))
        dim = self.all_gather_dim.value.data
        for operand, result in zip(self.inputs, self.outputs, strict=True):
            (shape, element), gathered = info_of(operand), shape_of(result)
            require_dims("all_gather_dim", [dim], min(len(shape), len(gathered)))
            require(
                shape[dim] and gathered[dim] % shape[dim] == 0, f"cannot gather size {shape[dim]} into {gathered[dim]}"
            )
            require_tensor("the result", result, _resized(shape, dim, gathered[dim]), element)


@irdl_op_definition
class AllReduceOp(CollectiveOp):
    name = "stablehlo.all_reduce"

    inputs = var_operand_def()
    outputs = var_result_def()
    replica_groups = prop_def(DenseAttr)
    use_global_device_ids = opt_prop_def(UnitAttr)
    computation = region_def()

    def check(self) -> None:
        _check_groups(self.replica_groups, may_be_ragged=True)
        self.check_global_ids(self.replica_groups)
        require_count("the results", self.outputs, len(self.inputs))
        for operand, result in zip(self.inputs, self.outputs, strict=True):
            require_tensor("the result", result, shape_of(operand), *combiner_elements(self.computation, [operand]))


@irdl_op_definition
class ReduceScatterOp(CollectiveOp):
    name = "stablehlo.reduce_scatter"

    operand = operand_def()
    result = result_def()
    scatter_dimension = prop_def(INT)
    replica_groups = prop_def(DenseAttr)
    use_global_device_ids = opt_prop_def(UnitAttr)
    computation = region_def()

    def check(self) -> None:
        _check_groups(self.replica_groups)
        self.check_global_ids(self.replica_groups)
        shape, part, dim = shape_of(self.operand), shape_of(self.result), self.scatter_dimension.value.data
        require_dims("scatter_dimension", [dim], min(len(shape), len(part)))
        require(
            part[dim] and shape[dim] % part[dim] == 0, f"cannot scatter size {shape[dim]} into parts of {part[dim]}"
        )
        (element,) = combiner_elements(self.computation, [self.operand])
        require_tensor("the result", self.result, _resized(shape, dim, part[dim]), element)


@irdl_op_definition
class AllToAllOp(CollectiveOp):
    name = "stablehlo.all_to_all"

    inputs = var_operand_def()
    outputs = var_result_def()
    split_dimension = prop_def(INT)
    concat_dimension = prop_def(INT)
    split_count = prop_def(INT)
    replica_groups = prop_def(DenseAttr)

    def check(self) -> None:
        split, concat, count = (x.value.data for x in (self.split_dimension, self.concat_dimension, self.split_count))
        _check_groups(self.replica_groups)
        groups, group_size = self.replica_groups.data.shape
        require(
            count > 0 and (count == group_size or not groups), f"split_count must be the size of a group, not {count}"
        )
        require_count("the results", self.outputs, len(self.inputs))
        for operand, result in zip(self.inputs, self.outputs, strict=True):
            shape, element = info_of(operand)
            require_dims("split_dimension", [split], len(shape))
            require_dims("concat_dimension", [concat], len(shape))
            require(shape[split] % count == 0, f"cannot split size {shape[split]} into {count} parts")
            shape = _resized(shape, split, shape[split] // count)
            require_tensor("the result", result, _resized(shape, concat, shape[concat] * count), element)


@irdl_op_definition
class CollectivePermuteOp(CollectiveOp):
    name = "stablehlo.collective_permute"

    operand = operand_def()
    result = result_def()
    source_target_pairs = prop_def(DenseAttr)

    def check(self) -> None:
        pairs = _id_table("source_target_pairs", self.source_target_pairs)
        require(pairs.shape[1] == 2 and np.all(pairs >= 0), "source_target_pairs must be pairs of device ids")
        for role, ids in zip(("source", "target"), pairs.T, strict=True):
            require(np.all(np.diff(np.sort(ids))), f"source_target_pairs has the same {role} twice")
        require_like("the result", self.result, self.operand)


@irdl_op_definition
class CollectiveBroadcastOp(CollectiveOp):
    name = "stablehlo.collective_broadcast"

    operand = operand_def()
    result = result_def()
    replica_groups = prop_def(DenseAttr)

    def check(self) -> None:
        _check_groups(self.replica_groups, may_skip_devices=True)
        require_like("the result", self.result, self.operand)


@irdl_op_definition
class CrossReplicaSumOp(Op):
    name = "stablehlo.cross-replica-sum"

    operand = operand_def()
    result = result_def()
    replica_groups = prop_def(DenseAttr)

    def check(self) -> None:
        _check_groups(self.replica_groups, may_be_ragged=True)
        require_like("the result", self.result, self.operand)


class _DeviceIdOp(CustomOp):
    result = result_def()

    SYNTAX: ClassVar = usual(types=ONE_TYPE)

    def check(self) -> None:
        require_tensor("the result", self.result, (), UI32)


@irdl_op_definition
class PartitionIdOp(_DeviceIdOp):
    name = "stablehlo.partition_id"


@irdl_op_definition
class ReplicaIdOp(_DeviceIdOp):
    name = "stablehlo.replica_id"
