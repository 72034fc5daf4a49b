"""Clauses of the ops' syntax. Operands are written without types, so each is defined before it is used."""

from collections.abc import Sequence
from typing import Any

from xdsl.dialects.builtin import StringAttr
from xdsl.ir import Attribute, SSAValue
from xdsl.parser import UnresolvedOperand
from xdsl.printer import Printer

from shardpass_dialects.kernel.index import Expr, Var
from shardpass_dialects.kernel.index_text import IndexAttr, index_pieces, read_expression
from shardpass_dialects.syntax import Clause, Draft, Notation, parse_types, print_operands, print_types


def show(printer: Printer, *pieces: str | SSAValue | Attribute) -> None:
    """Prints text, the names of values and attributes, one after another."""
    for piece in pieces:
        if isinstance(piece, str):
            printer.print_string(piece)
        elif isinstance(piece, SSAValue):
            printer.print_ssa_value(piece)
        else:
            printer.print_attribute(piece)


def add_operand(draft: Draft, operand: UnresolvedOperand) -> None:
    values = draft.parser.ssa_values.get(operand.operand_name, ())
    if operand.index >= len(values):
        draft.parser.raise_error(f"use of undefined value %{operand.operand_name}", operand.span)
    draft.operands.append(operand)
    draft.operand_types = [*draft.operand_types, values[operand.index].type]


def read_operand(draft: Draft) -> None:
    add_operand(draft, draft.parser.parse_unresolved_operand())


def operand(position: int) -> Clause:
    return Clause(read_operand, lambda printer, op: show(printer, " ", op.operands[position]))


def _read_operands(draft: Draft) -> None:
    if first := draft.parser.parse_optional_unresolved_operand():
        add_operand(draft, first)
        while draft.parser.parse_optional_punctuation(","):
            read_operand(draft)


OPERANDS = Clause(_read_operands, lambda printer, op: print_operands(printer, op.operands, " " if op.operands else ""))
BARE_OPERANDS = Clause(_read_operands, lambda printer, op: print_operands(printer, op.operands))


def read_index(draft: Draft, first_variable: int = 0) -> Expr:
    """The op's variables are its operands from `first_variable` on. A name that is not yet among them is added."""

    def read_variable() -> Var | None:
        name = draft.parser.parse_optional_unresolved_operand()
        if name is None:
            return None
        known = [(each.operand_name, each.index) for each in draft.operands[first_variable:]]
        if (name.operand_name, name.index) in known:
            return Var(known.index((name.operand_name, name.index)))
        add_operand(draft, name)
        return Var(len(known))

    return read_expression(draft.parser, read_variable)


def print_index(printer: Printer, expr: Expr, variables: Sequence[SSAValue]) -> None:
    show(printer, *(variables[piece.position] if isinstance(piece, Var) else piece for piece in index_pieces(expr)))


def index(name: str, first_variable: int = 0) -> Clause:
    """The property `name`, as an expression over the op's `variables`."""

    def parse(draft: Draft) -> None:
        draft.properties[name] = IndexAttr.of(read_index(draft, first_variable))

    return Clause(parse, lambda printer, op: print_index(printer, op.properties[name].data, op.variables), (name,))


def result_type(separator: str = ":") -> Clause:
    def parse(draft: Draft) -> None:
        draft.expect([separator])
        draft.result_types = [draft.parser.parse_type()]

    return Clause(parse, lambda printer, op: print_types(printer, op.result_types, f" {separator} "))


def attribute(name: str) -> Clause:
    """The property `name`, in its own syntax."""

    def parse(draft: Draft) -> None:
        draft.properties[name] = draft.parser.parse_attribute()

    return Clause(parse, lambda printer, op: printer.print_attribute(op.properties[name]), (name,))


def _parse_results(draft: Draft) -> None:
    if draft.parser.parse_optional_punctuation("->"):
        draft.result_types = parse_types(draft.parser)


def _print_results(printer: Printer, op: Any) -> None:
    print_types(printer, op.result_types, " -> " if op.results else "")


RESULTS = Clause(_parse_results, _print_results)
"""`-> f32, i32`, or nothing."""

WORD = Notation(lambda parser: StringAttr(parser.parse_identifier()), lambda word: word.data)
