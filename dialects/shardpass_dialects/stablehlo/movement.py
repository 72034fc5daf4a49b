"""Ops that create or rearrange elements without computing on them."""

from xdsl.dialects.builtin import DenseArrayBase, IntegerAttr
from xdsl.irdl import (
    IRDLOperation,
    irdl_op_definition,
    operand_def,
    prop_def,
    result_def,
    var_operand_def,
)

from shardpass_dialects.dense import DenseAttr


@irdl_op_definition
class ConstantOp(IRDLOperation):
    name = "stablehlo.constant"

    output = result_def()
    value = prop_def(DenseAttr)


@irdl_op_definition
class IotaOp(IRDLOperation):
    name = "stablehlo.iota"

    output = result_def()
    iota_dimension = prop_def(IntegerAttr)


@irdl_op_definition
class BitcastConvertOp(IRDLOperation):
    name = "stablehlo.bitcast_convert"

    operand = operand_def()
    result = result_def()


@irdl_op_definition
class BroadcastOp(IRDLOperation):
    name = "stablehlo.broadcast"

    operand = operand_def()
    result = result_def()
    broadcast_sizes = prop_def(DenseArrayBase)


@irdl_op_definition
class BroadcastInDimOp(IRDLOperation):
    name = "stablehlo.broadcast_in_dim"

    operand = operand_def()
    result = result_def()
    broadcast_dimensions = prop_def(DenseArrayBase)


@irdl_op_definition
class ReshapeOp(IRDLOperation):
    name = "stablehlo.reshape"

    operand = operand_def()
    result = result_def()


@irdl_op_definition
class TransposeOp(IRDLOperation):
    name = "stablehlo.transpose"

    operand = operand_def()
    result = result_def()
    permutation = prop_def(DenseArrayBase)


@irdl_op_definition
class ReverseOp(IRDLOperation):
    name = "stablehlo.reverse"

    operand = operand_def()
    result = result_def()
    dimensions = prop_def(DenseArrayBase)


@irdl_op_definition
class SliceOp(IRDLOperation):
    name = "stablehlo.slice"

    operand = operand_def()
    result = result_def()
    start_indices = prop_def(DenseArrayBase)
    limit_indices = prop_def(DenseArrayBase)
    strides = prop_def(DenseArrayBase)


@irdl_op_definition
class PadOp(IRDLOperation):
    name = "stablehlo.pad"

    operand = operand_def()
    padding_value = operand_def()
    result = result_def()
    edge_padding_low = prop_def(DenseArrayBase)
    edge_padding_high = prop_def(DenseArrayBase)
    interior_padding = prop_def(DenseArrayBase)


@irdl_op_definition
class ConcatenateOp(IRDLOperation):
    name = "stablehlo.concatenate"

    inputs = var_operand_def()
    result = result_def()
    dimension = prop_def(IntegerAttr)


@irdl_op_definition
class GetDimensionSizeOp(IRDLOperation):
    name = "stablehlo.get_dimension_size"

    operand = operand_def()
    result = result_def()
    dimension = prop_def(IntegerAttr)
