"""The steps of a program: buffers, launches, collectives and control flow."""

from typing import ClassVar

from xdsl.dialects.builtin import DenseArrayBase, IntegerAttr, StringAttr, SymbolRefAttr, TensorType, i64
from xdsl.irdl import (
    irdl_op_definition,
    operand_def,
    opt_prop_def,
    prop_def,
    region_def,
    result_def,
    var_operand_def,
    var_region_def,
)
from xdsl.printer import Printer
from xdsl.utils.exceptions import VerifyException

from shardpass_dialects.dense import DenseAttr
from shardpass_dialects.kernel.checks import (
    PROGRAM,
    checked_bytes,
    checked_tensor,
    listed,
    require_inside,
    require_parent,
)
from shardpass_dialects.kernel.clauses import WORD, add_operand, attribute, operand, result_type, show
from shardpass_dialects.kernel.functions import COMBINERS
from shardpass_dialects.kernel.regions import KernelOp, check_body, form, print_region, read_region, region
from shardpass_dialects.rules import require
from shardpass_dialects.spelling import read_int, read_list
from shardpass_dialects.syntax import ATTRIBUTES, INTEGER, SYMBOL, Clause, Draft, Syntax, prop
from shardpass_dialects.tensors import ints, ints_attr

ALIGNMENT = 64
"""Of the arena's offsets, in bytes."""


@irdl_op_definition
class AllocOp(KernelOp):
    """Names the bytes of the device's arena from `offset` on. It stands directly in the program's body."""

    name = "kernel.alloc"
    SYNTAX: ClassVar = form(prop(" at ", "offset", INTEGER), result_type())

    result = result_def()
    offset = prop_def(IntegerAttr)

    def verify_(self) -> None:
        require_parent(self, PROGRAM)
        checked_bytes(self.result)
        offset = self.offset.value.data
        require(offset >= 0 and offset % ALIGNMENT == 0, f"needs an offset that is a multiple of {ALIGNMENT}")


@irdl_op_definition
class DataOp(KernelOp):
    """A read-only buffer with the bytes of `value.array()`. It stands directly in the program's body."""

    name = "kernel.data"
    SYNTAX: ClassVar = form(" ", attribute("value"), result_type("as"))

    result = result_def()
    value = prop_def(DenseAttr)

    def verify_(self) -> None:
        require_parent(self, PROGRAM)
        size = checked_tensor(self.value.type).bytes
        require(checked_bytes(self.result) == size, f"needs a buffer of the {size} bytes of its value")


def _read_launch_arguments(draft: Draft) -> None:
    """`(%a, %b, 8)`: buffers, then integers."""
    integers: list[int] = []

    def read_one(_: object) -> None:
        if not integers and (buffer := draft.parser.parse_optional_unresolved_operand()):
            add_operand(draft, buffer)
        else:
            integers.append(read_int(draft.parser))

    read_list(draft.parser, "()", read_one)
    if integers:
        draft.properties["integers"] = ints_attr(integers)


def _print_launch_arguments(printer: Printer, op: "LaunchOp") -> None:
    integers = () if op.integers is None else ints(op.integers)
    with printer.in_parens():
        printer.print_list([*op.buffers, *map(str, integers)], lambda argument: show(printer, argument))


@irdl_op_definition
class LaunchOp(KernelOp):
    """Runs a kernel to its end. It may view a buffer as any element type."""

    name = "kernel.launch"
    SYNTAX: ClassVar = form(
        prop(" ", "callee", SYMBOL), Clause(_read_launch_arguments, _print_launch_arguments, ("integers",))
    )

    buffers = var_operand_def()
    callee = prop_def(SymbolRefAttr)
    integers = opt_prop_def(DenseArrayBase)

    def verify_(self) -> None:
        require_inside(self, PROGRAM)
        require(self.integers is None or self.integers.elt_type == i64, "needs its integers as an array of i64")
        for buffer in self.buffers:
            checked_bytes(buffer)


@irdl_op_definition
class CopyOp(KernelOp):
    """Copies between two buffers of the same number of bytes, which do not overlap."""

    name = "kernel.copy"
    SYNTAX: ClassVar = form(operand(0), " to", operand(1))

    source = operand_def()
    target = operand_def()

    def verify_(self) -> None:
        require_inside(self, PROGRAM)
        source, target = checked_bytes(self.source), checked_bytes(self.target)
        require(source == target, f"copies {source} bytes to a buffer of {target}")


_COLLECTIVE_PROPERTIES = {
    "all_gather": {"concat_dimension"},
    "all_reduce": {"combiner", "combine"},
    "all_to_all": {"split_dimension", "concat_dimension"},
    "collective_broadcast": set(),
    "collective_permute": set(),
    "reduce_scatter": {"split_dimension", "combiner", "combine"},
}
"""What each kind has besides `kind`, `shard` and `groups`."""


@irdl_op_definition
class CollectiveOp(KernelOp):
    """The StableHLO collective named `kind`, from `source` to `target`, which neither overlap nor are empty.

    A device that a permute or a broadcast sends nothing gets zeros.
    """

    name = "kernel.collective"
    SYNTAX: ClassVar = Syntax(
        prop(" ", "kind", WORD), operand(0), " to", operand(1), ATTRIBUTES, " : ", attribute("shard")
    )

    source = operand_def()
    target = operand_def()
    kind = prop_def(StringAttr)
    shard = prop_def(TensorType)
    """The tensor in `source`."""
    groups = prop_def(DenseAttr)
    """A row of device ids for each group; for a permute, (source, target) pairs."""
    split_dimension = opt_prop_def(IntegerAttr)
    """Of reduce_scatter and all_to_all."""
    concat_dimension = opt_prop_def(IntegerAttr)
    """Of all_gather and all_to_all."""
    combiner = opt_prop_def(StringAttr)
    """Of the reductions: one of `COMBINERS`."""
    combine = opt_prop_def(SymbolRefAttr)
    """Of the reductions: a kernel (lhs, rhs, out, count) that applies the combiner to `count` of the shard's elements.

    The buffers may start at any element, and `out` may be `lhs`.
    """

    def verify_(self) -> None:
        require_inside(self, PROGRAM)
        kind = self.kind.data
        require(kind in _COLLECTIVE_PROPERTIES, f"must be one of {listed(_COLLECTIVE_PROPERTIES)}")
        expected = _COLLECTIVE_PROPERTIES[kind] | {"groups"}
        require(self.properties.keys() - {"kind", "shard"} == expected, f"{kind} takes {listed(sorted(expected))}")
        require(self.combiner is None or self.combiner.data in COMBINERS, f"combines by one of {listed(COMBINERS)}")
        shape, element, _ = self.groups.data
        require(len(shape) == 2 and element.is_integer, "needs its groups as a matrix of integers")
        require(shape[1] == 2 if kind == "collective_permute" else 0 not in shape, "has groups of the wrong size")
        self._check_sizes(members=shape[1])

    def _check_sizes(self, members: int) -> None:
        shard = checked_tensor(self.shard)
        if not shard.bytes or checked_bytes(self.source) != shard.bytes:
            raise VerifyException(f"needs a source that holds a non-empty {self.shard}")
        size = shard.bytes
        for dimension in (self.split_dimension, self.concat_dimension):
            is_valid = dimension is None or 0 <= dimension.value.data < len(shard.shape)
            if not is_valid:
                raise VerifyException(f"names a dimension that {self.shard} lacks")
        if self.split_dimension is not None:
            require(shard.shape[self.split_dimension.value.data] % members == 0, f"cannot split in {members} parts")
            size //= members
        if self.concat_dimension is not None:
            size *= members
        require(checked_bytes(self.target) == size, f"needs a target of {size} bytes")


@irdl_op_definition
class WhileOp(KernelOp):
    """Runs `cond`, then stops if the one byte of `flag` is zero, or else runs `body` and starts again."""

    name = "kernel.while"
    SYNTAX: ClassVar = form(operand(0), region(0), " do", region(1))

    flag = operand_def()
    cond = region_def("single_block")
    body = region_def("single_block")

    def verify_(self) -> None:
        require_inside(self, PROGRAM)
        require(checked_bytes(self.flag) == 1, "needs a flag of one byte")
        check_body(self.cond)
        check_body(self.body)


def _read_branches(draft: Draft) -> None:
    draft.parser.parse_comma_separated_list(draft.parser.Delimiter.NONE, lambda: read_region(draft))


def _print_branches(printer: Printer, op: "CaseOp") -> None:
    printer.print_list(op.branches, lambda branch: print_region(printer, branch), ",")


@irdl_op_definition
class CaseOp(KernelOp):
    """Runs the branch that the one i32 of `index` names, or the last if it names none."""

    name = "kernel.case"
    SYNTAX: ClassVar = form(operand(0), Clause(_read_branches, _print_branches))

    index = operand_def()
    branches = var_region_def("single_block")

    def verify_(self) -> None:
        require_inside(self, PROGRAM)
        require(checked_bytes(self.index) == 4, "needs an index of four bytes")
        require(self.branches, "needs a branch")
        for branch in self.branches:
            check_body(branch)
