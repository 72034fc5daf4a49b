"""Ops on single elements."""

from collections.abc import Sequence
from typing import Self

from xdsl.dialects.builtin import StringAttr
from xdsl.ir import SSAValue
from xdsl.irdl import irdl_op_definition, operand_def, prop_def, result_def, var_operand_def
from xdsl.parser import Parser
from xdsl.printer import Printer

from shardpass_dialects.dense import DenseAttr
from shardpass_dialects.elements import I1, I64, UI32
from shardpass_dialects.kernel.checks import (
    ancestors,
    checked_buffer,
    checked_scalar,
    checked_width,
    listed,
    require,
    require_inside,
)
from shardpass_dialects.kernel.func import FuncOp
from shardpass_dialects.kernel.functions import result_types
from shardpass_dialects.kernel.index import Expr, check_expressions
from shardpass_dialects.kernel.index_text import IndexAttr, parse_index, print_index
from shardpass_dialects.kernel.literals import format_literal, parse_literal
from shardpass_dialects.kernel.loops import MatmulOp, ParallelOp, check_data
from shardpass_dialects.kernel.syntax import KernelOp, parse_trailing_type, parse_value, show

MAX_SCRATCH_BYTES = 32 * 1024


def _check_index(op: KernelOp, variables: Sequence[SSAValue], *exprs: Expr) -> None:
    require_inside(op, FuncOp.name)
    check_expressions(exprs, [checked_width(variable) for variable in variables])


def _parse_access(parser: Parser) -> tuple[list[SSAValue], IndexAttr]:
    """`%buffer[index]`, as the buffer followed by the variables, and the index."""
    buffer = parse_value(parser)
    variables: list[SSAValue] = []
    with parser.in_square_brackets():
        index = parse_index(parser, variables)
    return [buffer, *variables], IndexAttr.of(index)


def _print_access(printer: Printer, op: "LoadOp | StoreOp") -> None:
    show(printer, " ", op.buffer)
    with printer.in_square_brackets():
        print_index(printer, op.index.data, op.variables)


def _check_access(op: "LoadOp | StoreOp", value: SSAValue) -> None:
    _check_index(op, op.variables, op.index.data)
    element = checked_buffer(op.buffer).element
    require(value.type == element.type, f"accesses a buffer of {element} as {value.type}")


@irdl_op_definition
class ConstantOp(KernelOp):
    name = "kernel.constant"

    result = result_def()
    value = prop_def(DenseAttr)
    """Of rank 0."""

    @classmethod
    def parse_form(cls, parser: Parser) -> Self:
        value = parse_literal(parser)
        return cls.create(result_types=[value.data.element.type], properties={"value": value})

    def print_form(self, printer: Printer) -> None:
        show(printer, f" {format_literal(self.value)} : ", self.result.type)

    def verify_(self) -> None:
        require_inside(self, FuncOp.name)
        shape, element, _ = self.value.data
        require(not shape and element is checked_scalar(self.result.type), f"needs one {self.result.type} as its value")


@irdl_op_definition
class ApplyOp(KernelOp):
    """Applies one of `FUNCTIONS`."""

    name = "kernel.apply"

    inputs = var_operand_def()
    result = result_def()
    function = prop_def(StringAttr)

    @classmethod
    def parse_form(cls, parser: Parser) -> Self:
        function = StringAttr(parser.parse_identifier())
        inputs = parser.parse_comma_separated_list(parser.Delimiter.PAREN, lambda: parse_value(parser))
        type_ = parse_trailing_type(parser)
        return cls.create(operands=inputs, result_types=[type_], properties={"function": function})

    def print_form(self, printer: Printer) -> None:
        show(printer, f" {self.function.data}")
        with printer.in_parens():
            printer.print_list(self.inputs, printer.print_ssa_value)
        show(printer, " : ", self.result.type)

    def verify_(self) -> None:
        require_inside(self, FuncOp.name)
        function, operands = self.function.data, [check_data(value) for value in self.inputs]
        results = result_types(function, operands)
        require(results, f"has no function {function}({listed(operands)})")
        result = checked_scalar(self.result.type)
        require(result in results, f"cannot give {result} from {function}({listed(operands)})")


@irdl_op_definition
class DeviceIdOp(KernelOp):
    """The id in the mesh of the device that runs the kernel, as a ui32."""

    name = "kernel.device_id"

    result = result_def(UI32.type)

    @classmethod
    def parse_form(cls, parser: Parser) -> Self:
        return cls.create(result_types=[parse_trailing_type(parser)])

    def print_form(self, printer: Printer) -> None:
        show(printer, " : ", self.result.type)

    def verify_(self) -> None:
        require_inside(self, FuncOp.name)


@irdl_op_definition
class IndexOp(KernelOp):
    """An index as data: the expression's value as an i64, however narrow its own arithmetic is."""

    name = "kernel.index"

    variables = var_operand_def()
    result = result_def(I64.type)
    index = prop_def(IndexAttr)

    @classmethod
    def parse_form(cls, parser: Parser) -> Self:
        variables: list[SSAValue] = []
        index = IndexAttr.of(parse_index(parser, variables))
        return cls.create(operands=variables, result_types=[parse_trailing_type(parser)], properties={"index": index})

    def print_form(self, printer: Printer) -> None:
        show(printer, " ")
        print_index(printer, self.index.data, self.variables)
        show(printer, " : ", self.result.type)

    def verify_(self) -> None:
        _check_index(self, self.variables, self.index.data)


@irdl_op_definition
class WithinOp(KernelOp):
    """The i1 `0 <= index < bound`. The two expressions have one width."""

    name = "kernel.within"

    variables = var_operand_def()
    result = result_def(I1.type)
    index = prop_def(IndexAttr)
    bound = prop_def(IndexAttr)

    @classmethod
    def parse_form(cls, parser: Parser) -> Self:
        variables: list[SSAValue] = []
        index = IndexAttr.of(parse_index(parser, variables))
        parser.parse_punctuation("<")
        bound = IndexAttr.of(parse_index(parser, variables))
        return cls.create(operands=variables, result_types=[I1.type], properties={"index": index, "bound": bound})

    def print_form(self, printer: Printer) -> None:
        show(printer, " ")
        print_index(printer, self.index.data, self.variables)
        show(printer, " < ")
        print_index(printer, self.bound.data, self.variables)

    def verify_(self) -> None:
        _check_index(self, self.variables, self.index.data, self.bound.data)


@irdl_op_definition
class LoadOp(KernelOp):
    """The index counts elements, and is inside the buffer whenever the op runs."""

    name = "kernel.load"

    buffer = operand_def()
    variables = var_operand_def()
    result = result_def()
    index = prop_def(IndexAttr)

    @classmethod
    def parse_form(cls, parser: Parser) -> Self:
        operands, index = _parse_access(parser)
        return cls.create(operands=operands, result_types=[parse_trailing_type(parser)], properties={"index": index})

    def print_form(self, printer: Printer) -> None:
        _print_access(printer, self)
        show(printer, " : ", self.result.type)

    def verify_(self) -> None:
        _check_access(self, self.result)


@irdl_op_definition
class StoreOp(KernelOp):
    name = "kernel.store"

    value = operand_def()
    buffer = operand_def()
    variables = var_operand_def()
    index = prop_def(IndexAttr)

    @classmethod
    def parse_form(cls, parser: Parser) -> Self:
        value = parse_value(parser)
        parser.parse_punctuation(",")
        operands, index = _parse_access(parser)
        return cls.create(operands=[value, *operands], properties={"index": index})

    def print_form(self, printer: Printer) -> None:
        show(printer, " ", self.value, ",")
        _print_access(printer, self)

    def verify_(self) -> None:
        check_data(self.value)
        _check_access(self, self.value)
        require_inside(self, ParallelOp.name, MatmulOp.name)


@irdl_op_definition
class ScratchOp(KernelOp):
    """A buffer of at most 32 KiB for one iteration of the outermost loop, in whose body it stands.

    A row kernel keeps values there from one inner loop to a later one of the same extents, at the same position.
    """

    name = "kernel.scratch"

    result = result_def()

    @classmethod
    def parse_form(cls, parser: Parser) -> Self:
        return cls.create(result_types=[parse_trailing_type(parser)])

    def print_form(self, printer: Printer) -> None:
        show(printer, " : ", self.result.type)

    def verify_(self) -> None:
        around = [outer.name for outer in ancestors(self)]
        require(around[:2] == [ParallelOp.name, FuncOp.name], "must stand directly in the outermost kernel.parallel")
        element, size = checked_buffer(self.result)
        is_small = size is not None and size * element.bytes <= MAX_SCRATCH_BYTES
        require(is_small, f"needs a fixed size of at most {MAX_SCRATCH_BYTES} bytes")


def written_parameters(kernel: FuncOp) -> set[int]:
    """The positions of the buffers that the kernel stores to."""
    stored_to = {op.buffer for op in kernel.walk() if isinstance(op, StoreOp)}
    return {parameter.index for parameter in kernel.body.block.args if parameter in stored_to}
