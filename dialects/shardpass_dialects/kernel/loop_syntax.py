"""The clauses that only loops and `if` have."""

from typing import Any

from xdsl.dialects.builtin import ArrayAttr
from xdsl.ir import Block, Region
from xdsl.parser import Parser
from xdsl.printer import Printer

from shardpass_dialects.kernel.clauses import WORD, print_index, read_index
from shardpass_dialects.kernel.index import Expr
from shardpass_dialects.kernel.index_text import IndexListAttr
from shardpass_dialects.kernel.regions import (
    BINDINGS,
    Header,
    YieldOp,
    is_implicit,
    print_declarations,
    print_region,
    read_declarations,
    read_region,
)
from shardpass_dialects.spelling import read_ints, read_list, spell_ints, spell_list
from shardpass_dialects.syntax import Clause, Draft, Notation


def _read_ranges(draft: Draft) -> list[Parser.Argument]:
    extents: list[Expr] = []

    def read_extent(_: Parser.Argument) -> None:
        draft.expect("<")
        extents.append(read_index(draft))

    counters = read_declarations(draft, read_extent)
    draft.properties["extents"] = IndexListAttr.of(tuple(extents))
    return counters


def _print_ranges(printer: Printer, op: Any, body: Region) -> None:
    def print_extent(position: int) -> None:
        printer.print_string(" < ")
        print_index(printer, op.extents.data[position], op.operands)

    print_declarations(printer, body.block.args[: len(op.extents.data)], print_extent)


RANGES = Header(_read_ranges, _print_ranges, ("extents",))
"""`(%i: i64 < extent, ...)`"""


def _read_carried(draft: Draft) -> list[Parser.Argument]:
    carried = BINDINGS.parse(draft) if draft.accept(["carrying"]) else []
    draft.result_types = [argument.type for argument in carried]
    return carried


def _print_carried(printer: Printer, op: Any, body: Region) -> None:
    if op.operands:
        printer.print_string(" carrying ")
        BINDINGS.print(printer, op, body)


CARRIED = Header(_read_carried, _print_carried)


def _read_else(draft: Draft) -> None:
    if draft.accept(["else"]):
        read_region(draft)
    else:
        draft.regions.append(Region(Block([YieldOp.create()])))


def _print_else(printer: Printer, op: Any) -> None:
    if not is_implicit(op.otherwise.block.first_op):
        printer.print_string(" else")
        print_region(printer, op.otherwise)


ELSE = Clause(_read_else, _print_else)

SIZES = Notation(lambda parser: IndexListAttr.of(read_ints(parser)), lambda sizes: spell_ints(sizes.data))
WORDS = Notation(
    lambda parser: ArrayAttr(read_list(parser, "[]", lambda _: WORD.read(parser))),
    lambda words: spell_list("[]", map(WORD.spell, words)),
)
