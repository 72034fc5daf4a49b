"""Pieces of syntax that the ops share. Operands are written without types, so each is defined before it is used."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Self

from xdsl.ir import Attribute, Region, SSAValue
from xdsl.irdl import IRDLOperation
from xdsl.parser import Parser
from xdsl.printer import Printer


class KernelOp(IRDLOperation, ABC):
    """An op whose custom form may be followed by `attributes {...}`."""

    @classmethod
    @abstractmethod
    def parse_form(cls, parser: Parser) -> Self: ...

    @abstractmethod
    def print_form(self, printer: Printer) -> None: ...

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        op = cls.parse_form(parser)
        if (attributes := parser.parse_optional_attr_dict_with_keyword()) is not None:
            op.attributes.update(attributes.data)
        return op

    def print(self, printer: Printer) -> None:
        self.print_form(printer)
        printer.print_op_attributes(self.attributes, print_keyword=True)


def parse_optional_value(parser: Parser) -> SSAValue | None:
    operand = parser.parse_optional_unresolved_operand()
    if operand is None:
        return None
    values = parser.ssa_values.get(operand.operand_name, ())
    if operand.index >= len(values):
        parser.raise_error(f"use of undefined value %{operand.operand_name}", operand.span)
    return values[operand.index]


def parse_value(parser: Parser) -> SSAValue:
    return parser.expect(lambda: parse_optional_value(parser), "expected a value")


def parse_trailing_type(parser: Parser) -> Attribute:
    parser.parse_punctuation(":")
    return parser.parse_type()


def parse_result_types(parser: Parser) -> list[Attribute]:
    """`-> f32, i32`, or nothing."""
    if parser.parse_optional_punctuation("->") is None:
        return []
    return list(parser.parse_comma_separated_list(parser.Delimiter.NONE, parser.parse_type))


def parse_count(parser: Parser) -> int:
    start = parser.pos
    count = parser.parse_integer(allow_boolean=False, allow_negative=False)
    if count >= 2**63:
        parser.raise_error("this does not fit in an i64", start)
    return count


def parse_counts(parser: Parser) -> list[int]:
    return parser.parse_comma_separated_list(parser.Delimiter.SQUARE, lambda: parse_count(parser))


def parse_argument(parser: Parser) -> Parser.Argument:
    argument = parser.parse_argument()
    argument.location = parser.parse_optional_location()
    return argument


def parse_arguments(parser: Parser) -> list[Parser.Argument]:
    return parser.parse_comma_separated_list(parser.Delimiter.PAREN, lambda: parse_argument(parser))


def parse_bindings(parser: Parser) -> tuple[list[Parser.Argument], list[SSAValue]]:
    """`(%argument: type = %value, ...)`"""

    def binding() -> tuple[Parser.Argument, SSAValue]:
        argument = parse_argument(parser)
        parser.parse_punctuation("=")
        return argument, parse_value(parser)

    pairs = parser.parse_comma_separated_list(parser.Delimiter.PAREN, binding)
    return [argument for argument, _ in pairs], [value for _, value in pairs]


def show(printer: Printer, *pieces: str | SSAValue | Attribute) -> None:
    """Prints text, the names of values and attributes, one after another."""
    for piece in pieces:
        if isinstance(piece, str):
            printer.print_string(piece)
        elif isinstance(piece, SSAValue):
            printer.print_ssa_value(piece)
        else:
            printer.print_attribute(piece)


def print_result_types(printer: Printer, types: Sequence[Attribute]) -> None:
    if types:
        printer.print_string(" -> ")
        printer.print_list(types, printer.print_attribute)


def print_arguments(printer: Printer, region: Region) -> None:
    with printer.in_parens():
        printer.print_list(region.block.args, printer.print_block_argument)


def print_bindings(printer: Printer, arguments: Sequence[SSAValue], values: Sequence[SSAValue]) -> None:
    with printer.in_parens():
        pairs = zip(arguments, values, strict=True)
        printer.print_list(pairs, lambda pair: show(printer, pair[0], ": ", pair[0].type, " = ", pair[1]))
