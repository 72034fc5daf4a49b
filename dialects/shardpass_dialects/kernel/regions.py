"""Every region of the dialect is one block that ends in `kernel.yield`, and an empty yield is left unwritten."""

from collections.abc import Sequence
from typing import Self

from xdsl.ir import Attribute, Operation, Region
from xdsl.irdl import irdl_op_definition, traits_def, var_operand_def
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import IsTerminator

from shardpass_dialects.kernel.checks import listed, require
from shardpass_dialects.kernel.syntax import KernelOp, parse_optional_value, parse_value


@irdl_op_definition
class YieldOp(KernelOp):
    name = "kernel.yield"

    inputs = var_operand_def()
    traits = traits_def(IsTerminator())

    @classmethod
    def parse_form(cls, parser: Parser) -> Self:
        values = parser.parse_optional_undelimited_comma_separated_list(
            lambda: parse_optional_value(parser), lambda: parse_value(parser)
        )
        return cls.create(operands=values or ())

    def print_form(self, printer: Printer) -> None:
        if self.inputs:
            printer.print_string(" ")
            printer.print_list(self.inputs, printer.print_ssa_value)

    def verify_(self) -> None:
        require(isinstance(self.parent_op(), KernelOp), "must end a region of a kernel op")


def parse_body(parser: Parser, arguments: Sequence[Parser.Argument] = ()) -> Region:
    region = parser.parse_region(arguments)
    for block in region.blocks:
        if not isinstance(block.last_op, YieldOp):
            block.add_op(YieldOp.create())
    return region


def is_implicit(terminator: Operation | None) -> bool:
    return isinstance(terminator, YieldOp) and not terminator.operands and not terminator.attributes


def print_body(printer: Printer, region: Region) -> None:
    printer.print_string(" ")
    printer.print_region(region, False, False, print_block_terminators=not is_implicit(region.block.last_op))


def check_yields(region: Region, types: Sequence[Attribute]) -> None:
    terminator = region.block.last_op
    require(isinstance(terminator, YieldOp), "has a region that does not end in kernel.yield")
    found = list(terminator.operand_types) if terminator else []
    require(found == list(types), f"has a region that yields ({listed(found)}), but must yield ({listed(types)})")


def check_body(region: Region, arguments: int = 0, yields: Sequence[Attribute] = ()) -> None:
    """Checks a region that holds only this dialect's ops."""
    count = len(region.block.args)
    require(count == arguments, f"has a region with {count} arguments, but needs {arguments}")
    for op in region.block.ops:
        require(isinstance(op, KernelOp), f"cannot hold {op.name}")
    check_yields(region, yields)
