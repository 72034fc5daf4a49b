"""Kernels and their loops. Every region is one block that ends in `kernel.yield`, and sees the values around it."""

from xdsl.dialects.builtin import ArrayAttr, DenseArrayBase, StringAttr
from xdsl.irdl import (
    IRDLOperation,
    irdl_op_definition,
    operand_def,
    opt_prop_def,
    prop_def,
    region_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.traits import IsolatedFromAbove, IsTerminator, SymbolOpInterface

from shardpass_dialects.kernel.index import IndexListAttr


@irdl_op_definition
class YieldOp(IRDLOperation):
    name = "kernel.yield"

    inputs = var_operand_def()
    traits = traits_def(IsTerminator())


@irdl_op_definition
class FuncOp(IRDLOperation):
    """A kernel. Its parameters are buffers, then signed integers.

    The body computes and loads some scalars, and ends in exactly one `kernel.parallel` or `kernel.matmul`.
    A buffer that is written overlaps no other parameter, but see `CollectiveOp.combine`.
    """

    name = "kernel.func"

    sym_name = prop_def(StringAttr)
    bounds = opt_prop_def(DenseArrayBase)
    """For each integer parameter, the greatest value that it may have, or -1 if unknown. None is negative."""
    body = region_def("single_block")
    traits = traits_def(IsolatedFromAbove(), SymbolOpInterface())


@irdl_op_definition
class ParallelOp(IRDLOperation):
    """Runs the body at each point of `[0, extent)` for zero or more extents, in any order or at once.

    The last variable is the one along which the main accesses are contiguous. An extent is converted to its variable's
    type. Only the body of the outermost `parallel` may hold another, which holds no `parallel` itself.
    """

    name = "kernel.parallel"

    variables = var_operand_def()
    extents = prop_def(IndexListAttr)
    body = region_def("single_block")


@irdl_op_definition
class ReduceOp(IRDLOperation):
    """Combines, in any order and starting from the identity, what the body yields at each point. No result is an i1.

    As in a `parallel`, the body may store to places that no other point touches.
    """

    name = "kernel.reduce"

    variables = var_operand_def()
    outputs = var_result_def()
    extents = prop_def(IndexListAttr)
    combiners = prop_def(ArrayAttr[StringAttr])
    """One of `COMBINERS` for each result."""
    body = region_def("single_block")


@irdl_op_definition
class ForOp(IRDLOperation):
    """Runs the body in row-major order over constant extents.

    Its arguments are the loop variables, then the carried values, which start as `initial` and end as the results.
    """

    name = "kernel.for"

    initial = var_operand_def()
    outputs = var_result_def()
    extents = prop_def(IndexListAttr)
    body = region_def("single_block")


@irdl_op_definition
class IfOp(IRDLOperation):
    """Runs one of two regions. The loads and stores of the other may be out of bounds."""

    name = "kernel.if"

    condition = operand_def()
    outputs = var_result_def()
    then = region_def("single_block")
    otherwise = region_def("single_block")


@irdl_op_definition
class MatmulOp(IRDLOperation):
    """A batch of matrix products in f32 or f64, summed in any order, with fused multiply-adds if the target has them.

    The regions hold no loops. `lhs` and `rhs` only read, and may be run any number of times for an element.
    """

    name = "kernel.matmul"

    extents = prop_def(IndexListAttr)
    """The positive constants (batch, m, n, k)."""
    lhs = region_def("single_block")
    """(batch, m, k), yielding an element."""
    rhs = region_def("single_block")
    """(batch, k, n), yielding an element."""
    epilogue = region_def("single_block")
    """(batch, m, n, sum): stores what follows from one finished sum."""
