"""Attributes and types that we do not understand, kept as the text that spelt them."""

from xdsl.ir import BuiltinAttribute, Data, TypeAttribute
from xdsl.parser import AttrParser
from xdsl.printer import Printer


class ForeignAttr(Data[str], BuiltinAttribute):
    name = "shardpass.foreign"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> str:
        parser.raise_error("a foreign attribute goes by its own name")

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(self.data, indent=0)

    def print_builtin(self, printer: Printer) -> None:
        self.print_parameter(printer)


class ForeignType(ForeignAttr, TypeAttribute):
    name = "shardpass.foreign_type"
