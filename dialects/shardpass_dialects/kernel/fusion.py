"""Ops on tensors, which stand between fusion and lowering."""

from typing import ClassVar

from xdsl.dialects.builtin import DenseArrayBase, i64
from xdsl.irdl import (
    irdl_op_definition,
    operand_def,
    prop_def,
    region_def,
    result_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.traits import IsolatedFromAbove
from xdsl.utils.exceptions import VerifyException

from shardpass_dialects.kernel.checks import checked_tensor
from shardpass_dialects.kernel.clauses import RESULTS, operand, result_type
from shardpass_dialects.kernel.regions import BINDINGS, KernelOp, check_yields, form, region
from shardpass_dialects.rules import require
from shardpass_dialects.syntax import INT_LIST, prop
from shardpass_dialects.tensors import ints, tensor


@irdl_op_definition
class FusionOp(KernelOp):
    """StableHLO ops that will become one kernel. The body has an argument for each input."""

    name = "kernel.fusion"
    SYNTAX: ClassVar = form(" ", region(0, BINDINGS, RESULTS))

    inputs = var_operand_def()
    outputs = var_result_def()
    body = region_def("single_block")
    traits = traits_def(IsolatedFromAbove())

    def verify_(self) -> None:
        require(list(self.body.block.arg_types) == list(self.operand_types), "needs an argument of each input's type")
        check_yields(self.body, self.result_types)


@irdl_op_definition
class WindowsOp(KernelOp):
    """Sliding windows: `result[o..., w...] = operand[o * strides + w * dilations]`, at twice the operand's rank."""

    name = "kernel.windows"
    SYNTAX: ClassVar = form(
        operand(0), *(prop(f" {key} ", key, INT_LIST) for key in ("sizes", "strides", "dilations")), result_type()
    )

    operand = operand_def()
    result = result_def()
    sizes = prop_def(DenseArrayBase)
    strides = prop_def(DenseArrayBase)
    dilations = prop_def(DenseArrayBase)

    def verify_(self) -> None:
        shape, element = checked_tensor(self.operand.type)
        for array in (self.sizes, self.strides, self.dilations):
            require(array.elt_type == i64 and len(array) == len(shape), "needs one window entry for each dimension")
        sizes, strides, dilations = ints(self.sizes), ints(self.strides), ints(self.dilations)
        require(all(step > 0 for step in strides + dilations), "needs positive strides and dilations")
        require(all(size >= 0 for size in sizes), "has a window of negative size")
        windows = zip(shape, sizes, strides, dilations, strict=True)
        counts = [len(range(0, extent - (size - 1) * dilation, stride)) for extent, size, stride, dilation in windows]
        expected = tensor([*counts, *sizes], element)
        if self.result.type != expected:
            raise VerifyException(f"must give a {expected}")
