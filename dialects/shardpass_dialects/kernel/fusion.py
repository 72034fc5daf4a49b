"""Ops on tensors, which stand between fusion and lowering."""

from typing import Self

from xdsl.dialects.builtin import DenseArrayBase, i64
from typing import Any
from xdsl.dialects.builtin import DenseArrayBase, StringAttr
from xdsl.ir import Region
from xdsl.parser import Parser
from shardpass_dialects.kernel.clauses import BARE_OPERANDS, RESULTS, WORD, add_operand, attribute, index, operand, print_index, read_index, result_type, show
from shardpass_dialects.kernel.regions import ARGUMENTS, BINDINGS, Header, KernelOp, YieldOp, check_body, check_yields, form, is_implicit, print_declarations, print_region, read_declarations, read_region, region
from shardpass_dialects.rules import require
from shardpass_dialects.spelling import read_int, read_ints, read_list, spell_ints, spell_list
from shardpass_dialects.syntax import ATTRIBUTES, INT_LIST, INTEGER, SYMBOL, SYMBOL_NAME, Clause, Draft, Notation, Syntax, literal, prop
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
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import IsolatedFromAbove

from shardpass_dialects.kernel.checks import checked_tensor
from shardpass_dialects.tensors import ints, ints_attr, tensor


@irdl_op_definition
class FusionOp(KernelOp):
    """StableHLO ops that will become one kernel. The body has an argument for each input."""

    name = "kernel.fusion"
    SYNTAX = form(" ", region(0, BINDINGS, RESULTS))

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
    SYNTAX = form(operand(0), *(prop(f" {key} ", key, INT_LIST) for key in ("sizes", "strides", "dilations")), result_type())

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
        require(self.result.type == expected, f"must give a {expected}")
