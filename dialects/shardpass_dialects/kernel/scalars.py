"""Ops on single elements."""

from xdsl.dialects.builtin import StringAttr
from xdsl.irdl import IRDLOperation, irdl_op_definition, operand_def, prop_def, result_def, var_operand_def

from shardpass_dialects.dense import DenseAttr
from shardpass_dialects.kernel.index import IndexAttr


@irdl_op_definition
class ConstantOp(IRDLOperation):
    name = "kernel.constant"

    result = result_def()
    value = prop_def(DenseAttr)
    """Of rank 0."""


@irdl_op_definition
class ApplyOp(IRDLOperation):
    """Applies one of `FUNCTIONS`."""

    name = "kernel.apply"

    inputs = var_operand_def()
    result = result_def()
    function = prop_def(StringAttr)


@irdl_op_definition
class DeviceIdOp(IRDLOperation):
    """The id in the mesh of the device that runs the kernel, as a ui32."""

    name = "kernel.device_id"

    result = result_def()


@irdl_op_definition
class IndexOp(IRDLOperation):
    """An index as data: the expression's value as an i64, however narrow its own arithmetic is."""

    name = "kernel.index"

    variables = var_operand_def()
    result = result_def()
    index = prop_def(IndexAttr)


@irdl_op_definition
class WithinOp(IRDLOperation):
    """The i1 `0 <= index < bound`. The two expressions have one width."""

    name = "kernel.within"

    variables = var_operand_def()
    result = result_def()
    index = prop_def(IndexAttr)
    bound = prop_def(IndexAttr)


@irdl_op_definition
class LoadOp(IRDLOperation):
    """The index counts elements, and is inside the buffer whenever the op runs."""

    name = "kernel.load"

    buffer = operand_def()
    variables = var_operand_def()
    result = result_def()
    index = prop_def(IndexAttr)


@irdl_op_definition
class StoreOp(IRDLOperation):
    name = "kernel.store"

    value = operand_def()
    buffer = operand_def()
    variables = var_operand_def()
    index = prop_def(IndexAttr)


@irdl_op_definition
class ScratchOp(IRDLOperation):
    """A buffer of at most 32 KiB for one iteration of the outermost loop, in whose body it stands.

    A row kernel keeps values there from one inner loop to a later one of the same extents, at the same position.
    """

    name = "kernel.scratch"

    result = result_def()
