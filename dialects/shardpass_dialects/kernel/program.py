"""The schedule that every device runs: buffers, launches, collectives and control flow.

Every region is one block that ends in `kernel.yield`.
"""

from xdsl.dialects.builtin import (
    ArrayAttr,
    DenseArrayBase,
    DictionaryAttr,
    FunctionType,
    IntegerAttr,
    StringAttr,
    SymbolRefAttr,
    TensorType,
)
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
from xdsl.traits import IsolatedFromAbove, SymbolOpInterface

from shardpass_dialects.dense import DenseAttr

ALIGNMENT = 64
"""Of the arena's offsets, in bytes."""


@irdl_op_definition
class FusionOp(IRDLOperation):
    """StableHLO ops that will become one kernel. The body has an argument for each input."""

    name = "kernel.fusion"

    inputs = var_operand_def()
    outputs = var_result_def()
    body = region_def("single_block")
    traits = traits_def(IsolatedFromAbove())


@irdl_op_definition
class ProgramOp(IRDLOperation):
    """A lowered function. The body has a buffer for each argument, which it only reads, then one for each result.

    A buffer holds the bytes of its tensor as NumPy lays them out, and may be empty.
    """

    name = "kernel.program"

    sym_name = prop_def(StringAttr)
    function_type = prop_def(FunctionType)
    """That of the per-device function, on tensors."""
    arg_attrs = opt_prop_def(ArrayAttr[DictionaryAttr])
    res_attrs = opt_prop_def(ArrayAttr[DictionaryAttr])
    arena_bytes = prop_def(IntegerAttr)
    body = region_def("single_block")
    traits = traits_def(IsolatedFromAbove(), SymbolOpInterface())


@irdl_op_definition
class AllocOp(IRDLOperation):
    """Names the bytes of the device's arena from `offset` on. It stands directly in the program's body."""

    name = "kernel.alloc"

    result = result_def()
    offset = prop_def(IntegerAttr)


@irdl_op_definition
class DataOp(IRDLOperation):
    """A read-only buffer with the bytes of `value.array()`. It stands directly in the program's body."""

    name = "kernel.data"

    result = result_def()
    value = prop_def(DenseAttr)


@irdl_op_definition
class LaunchOp(IRDLOperation):
    """Runs a kernel to its end. It may view a buffer as any element type."""

    name = "kernel.launch"

    buffers = var_operand_def()
    callee = prop_def(SymbolRefAttr)
    integers = opt_prop_def(DenseArrayBase)


@irdl_op_definition
class CopyOp(IRDLOperation):
    """Copies between two buffers of the same number of bytes, which do not overlap."""

    name = "kernel.copy"

    source = operand_def()
    target = operand_def()


@irdl_op_definition
class CollectiveOp(IRDLOperation):
    """The StableHLO collective named `kind`, from `source` to `target`, which neither overlap nor are empty.

    A device that a permute or a broadcast sends nothing gets zeros.
    """

    name = "kernel.collective"

    source = operand_def()
    target = operand_def()
    kind = prop_def(StringAttr)
    shard = prop_def(TensorType)
    """The tensor in `source`."""
    groups = prop_def(DenseAttr)
    """A row of device ids for each group; for a permute, (source, target) pairs."""
    split_dimension = opt_prop_def(IntegerAttr)
    """Of reduce_scatter and all_to_all."""
    concat_dimension = opt_prop_def(IntegerAttr)
    """Of all_gather and all_to_all."""
    combiner = opt_prop_def(StringAttr)
    """Of the reductions: one of `COMBINERS`."""
    combine = opt_prop_def(SymbolRefAttr)
    """Of the reductions: a kernel (lhs, rhs, out, count) that applies the combiner to `count` of the shard's elements.

    The buffers may start at any element, and `out` may be `lhs`.
    """


@irdl_op_definition
class WhileOp(IRDLOperation):
    """Runs `cond`, then stops if the one byte of `flag` is zero, or else runs `body` and starts again."""

    name = "kernel.while"

    flag = operand_def()
    cond = region_def("single_block")
    body = region_def("single_block")


@irdl_op_definition
class CaseOp(IRDLOperation):
    """Runs the branch that the one i32 of `index` names, or the last if it names none."""

    name = "kernel.case"

    index = operand_def()
    branches = var_region_def("single_block")
