"""The base of the ops, and their regions: each is one block that ends in `kernel.yield`, left unwritten if empty."""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar, NamedTuple, Self

from xdsl.ir import Attribute, BlockArgument, Operation, Region
from xdsl.irdl import IRDLOperation, irdl_op_definition, traits_def, var_operand_def
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import IsTerminator
from xdsl.utils.exceptions import VerifyException

from shardpass_dialects.kernel.checks import listed
from shardpass_dialects.kernel.clauses import OPERANDS, read_operand, show
from shardpass_dialects.metaclass import PlainSubclassing
from shardpass_dialects.rules import require
from shardpass_dialects.syntax import (
    KEYWORD_ATTRIBUTES,
    Clause,
    Draft,
    Syntax,
    print_arguments,
    read_argument,
    read_arguments,
)


def form(*clauses: Clause | str) -> Syntax:
    """`clauses`, then an optional `attributes {...}`."""
    return Syntax(*clauses, KEYWORD_ATTRIBUTES)


class KernelOp(IRDLOperation, metaclass=PlainSubclassing):
    """Unlike a `CustomOp`, it cannot be read or verified apart from the ops around it, so neither is memoised."""

    SYNTAX: ClassVar[Syntax]

    __hash__ = object.__hash__

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        return cls.SYNTAX.parse(parser, cls)

    def print(self, printer: Printer) -> None:
        self.SYNTAX.print(printer, self)


@irdl_op_definition
class YieldOp(KernelOp):
    name = "kernel.yield"
    SYNTAX: ClassVar = form(OPERANDS)

    inputs = var_operand_def()
    traits = traits_def(IsTerminator())

    def verify_(self) -> None:
        require(isinstance(self.parent_op(), KernelOp), "must end a region of a kernel op")


def read_region(draft: Draft, arguments: Sequence[Parser.Argument] = ()) -> None:
    region = draft.parser.parse_region(arguments)
    for block in region.blocks:
        if not isinstance(block.last_op, YieldOp):
            block.add_op(YieldOp.create())
    draft.regions.append(region)


def is_implicit(terminator: Operation | None) -> bool:
    return isinstance(terminator, YieldOp) and not terminator.operands and not terminator.attributes


def print_region(printer: Printer, region: Region) -> None:
    printer.print_string(" ")
    printer.print_region(region, False, False, print_block_terminators=not is_implicit(region.block.last_op))


class Header(NamedTuple):
    """A clause that declares arguments of the region that follows."""

    parse: Callable[[Draft], list[Parser.Argument]]
    print: Callable[[Printer, Any, Region], None]
    shows: tuple[str, ...] = ()


def region(position: int, *before: Header | Clause) -> Clause:
    """The clauses `before`, then the op's region at `position`."""

    def parse(draft: Draft) -> None:
        read_region(draft, [argument for clause in before for argument in clause.parse(draft) or ()])

    def print_(printer: Printer, op: Operation) -> None:
        for clause in before:
            if isinstance(clause, Header):
                clause.print(printer, op, op.regions[position])
            else:
                clause.print(printer, op)
        print_region(printer, op.regions[position])

    return Clause(parse, print_, tuple(name for clause in before for name in clause.shows))


ARGUMENTS = Header(
    lambda draft: read_arguments(draft.parser), lambda printer, _, body: print_arguments(printer, body.block.args)
)
"""`(%a: type, ...)`"""


def read_declarations(draft: Draft, read_rest: Callable[[Parser.Argument], object]) -> list[Parser.Argument]:
    """`(%a: type rest, ...)`"""

    def read_one() -> Parser.Argument:
        argument = read_argument(draft.parser)
        read_rest(argument)
        return argument

    return draft.parser.parse_comma_separated_list(draft.parser.Delimiter.PAREN, read_one)


def print_declarations(printer: Printer, arguments: Sequence[BlockArgument], print_rest: Callable[[int], None]) -> None:
    def print_one(position: int) -> None:
        printer.print_block_argument(arguments[position])
        print_rest(position)

    with printer.in_parens():
        printer.print_list(range(len(arguments)), print_one)


def _read_bindings(draft: Draft) -> list[Parser.Argument]:
    def read_value(_: Parser.Argument) -> None:
        draft.expect("=")
        read_operand(draft)

    return read_declarations(draft, read_value)


def _print_bindings(printer: Printer, op: Operation, body: Region) -> None:
    bound = body.block.args[len(body.block.args) - len(op.operands) :]
    print_declarations(printer, bound, lambda position: show(printer, " = ", op.operands[position]))


BINDINGS = Header(_read_bindings, _print_bindings)
"""`(%a: type = %operand, ...)`: the region's last arguments, one for each operand."""


def check_yields(body: Region, types: Sequence[Attribute]) -> None:
    terminator = body.block.last_op
    require(isinstance(terminator, YieldOp), "has a region that does not end in kernel.yield")
    found = list(terminator.operand_types) if terminator else []
    if found != list(types):
        raise VerifyException(f"has a region that yields ({listed(found)}), but must yield ({listed(types)})")


def check_body(body: Region, arguments: int = 0, yields: Sequence[Attribute] = ()) -> None:
    """Checks a region that holds only this dialect's ops."""
    count = len(body.block.args)
    require(count == arguments, f"has a region with {count} arguments, but needs {arguments}")
    for op in body.block.ops:
        require(isinstance(op, KernelOp), f"cannot hold {op.name}")
    check_yields(body, yields)
