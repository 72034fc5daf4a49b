"""Ops on tensors, which stand between fusion and lowering."""

from typing import Self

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
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import IsolatedFromAbove

from shardpass_dialects.kernel.checks import checked_tensor, require
from shardpass_dialects.kernel.regions import check_yields, parse_body, print_body
from shardpass_dialects.kernel.syntax import (
    KernelOp,
    parse_bindings,
    parse_counts,
    parse_result_types,
    parse_trailing_type,
    parse_value,
    print_bindings,
    print_result_types,
    show,
)
from shardpass_dialects.tensors import ints, ints_attr, tensor


@irdl_op_definition
class FusionOp(KernelOp):
    """StableHLO ops that will become one kernel. The body has an argument for each input."""

    name = "kernel.fusion"

    inputs = var_operand_def()
    outputs = var_result_def()
    body = region_def("single_block")
    traits = traits_def(IsolatedFromAbove())

    @classmethod
    def parse_form(cls, parser: Parser) -> Self:
        arguments, inputs = parse_bindings(parser)
        types = parse_result_types(parser)
        return cls.create(operands=inputs, result_types=types, regions=[parse_body(parser, arguments)])

    def print_form(self, printer: Printer) -> None:
        show(printer, " ")
        print_bindings(printer, self.body.block.args, self.inputs)
        print_result_types(printer, self.result_types)
        print_body(printer, self.body)

    def verify_(self) -> None:
        require(list(self.body.block.arg_types) == list(self.operand_types), "needs an argument of each input's type")
        check_yields(self.body, self.result_types)


_WINDOW_PROPERTIES = ("sizes", "strides", "dilations")


@irdl_op_definition
class WindowsOp(KernelOp):
    """Sliding windows: `result[o..., w...] = operand[o * strides + w * dilations]`, at twice the operand's rank."""

    name = "kernel.windows"

    operand = operand_def()
    result = result_def()
    sizes = prop_def(DenseArrayBase)
    strides = prop_def(DenseArrayBase)
    dilations = prop_def(DenseArrayBase)

    @classmethod
    def parse_form(cls, parser: Parser) -> Self:
        operand = parse_value(parser)
        properties = {parser.parse_keyword(name): ints_attr(parse_counts(parser)) for name in _WINDOW_PROPERTIES}
        return cls.create(operands=[operand], result_types=[parse_trailing_type(parser)], properties=properties)

    def print_form(self, printer: Printer) -> None:
        show(printer, " ", self.operand)
        for name in _WINDOW_PROPERTIES:
            show(printer, f" {name} {list(ints(getattr(self, name)))}")
        show(printer, " : ", self.result.type)

    def verify_(self) -> None:
        shape, element = checked_tensor(self.operand.type)
        for array in (self.sizes, self.strides, self.dilations):
            require(array.elt_type == i64 and len(array) == len(shape), "needs one window entry for each dimension")
        sizes, strides, dilations = ints(self.sizes), ints(self.strides), ints(self.dilations)
        require(all(step > 0 for step in strides + dilations), "needs positive strides and dilations")
        windows = zip(shape, sizes, strides, dilations, strict=True)
        counts = [len(range(0, extent - (size - 1) * dilation, stride)) for extent, size, stride, dilation in windows]
        expected = tensor([*counts, *sizes], element)
        require(self.result.type == expected, f"must give a {expected}")
