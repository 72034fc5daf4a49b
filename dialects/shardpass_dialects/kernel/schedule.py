"""The steps of a program: buffers, launches, collectives and control flow."""

from typing import Self

from xdsl.dialects.builtin import DenseArrayBase, IntegerAttr, StringAttr, SymbolRefAttr, TensorType, i64
from xdsl.ir import Attribute, SSAValue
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
from xdsl.parser import Parser
from xdsl.printer import Printer

from shardpass_dialects.dense import DenseAttr
from shardpass_dialects.kernel.checks import (
    PROGRAM,
    checked_bytes,
    checked_tensor,
    listed,
    require,
    require_inside,
    require_parent,
)
from shardpass_dialects.kernel.functions import COMBINERS
from shardpass_dialects.kernel.regions import check_body, parse_body, print_body
from shardpass_dialects.kernel.syntax import (
    KernelOp,
    parse_count,
    parse_optional_value,
    parse_trailing_type,
    parse_value,
    show,
)
from shardpass_dialects.tensors import int_attr, ints, ints_attr

ALIGNMENT = 64
"""Of the arena's offsets, in bytes."""


def _parse_transfer(parser: Parser) -> list[SSAValue]:
    source = parse_value(parser)
    parser.parse_keyword("to")
    return [source, parse_value(parser)]


@irdl_op_definition
class AllocOp(KernelOp):
    """Names the bytes of the device's arena from `offset` on. It stands directly in the program's body."""

    name = "kernel.alloc"

    result = result_def()
    offset = prop_def(IntegerAttr)

    @classmethod
    def parse_form(cls, parser: Parser) -> Self:
        parser.parse_keyword("at")
        offset = int_attr(parse_count(parser))
        return cls.create(result_types=[parse_trailing_type(parser)], properties={"offset": offset})

    def print_form(self, printer: Printer) -> None:
        show(printer, f" at {self.offset.value.data} : ", self.result.type)

    def verify_(self) -> None:
        require_parent(self, PROGRAM)
        checked_bytes(self.result)
        offset = self.offset.value.data
        require(offset >= 0 and offset % ALIGNMENT == 0, f"needs an offset that is a multiple of {ALIGNMENT}")


@irdl_op_definition
class DataOp(KernelOp):
    """A read-only buffer with the bytes of `value.array()`. It stands directly in the program's body."""

    name = "kernel.data"

    result = result_def()
    value = prop_def(DenseAttr)

    @classmethod
    def parse_form(cls, parser: Parser) -> Self:
        value = parser.parse_attribute()
        parser.parse_keyword("as")
        return cls.create(result_types=[parser.parse_type()], properties={"value": value})

    def print_form(self, printer: Printer) -> None:
        show(printer, " ", self.value, " as ", self.result.type)

    def verify_(self) -> None:
        require_parent(self, PROGRAM)
        size = checked_tensor(self.value.type).bytes
        require(checked_bytes(self.result) == size, f"needs a buffer of the {size} bytes of its value")


@irdl_op_definition
class LaunchOp(KernelOp):
    """Runs a kernel to its end. It may view a buffer as any element type."""

    name = "kernel.launch"

    buffers = var_operand_def()
    callee = prop_def(SymbolRefAttr)
    integers = opt_prop_def(DenseArrayBase)

    @classmethod
    def parse_form(cls, parser: Parser) -> Self:
        properties: dict[str, Attribute] = {"callee": SymbolRefAttr(parser.parse_symbol_name())}
        buffers, integers = [], []

        def argument() -> None:
            if not integers and (buffer := parse_optional_value(parser)):
                buffers.append(buffer)
            else:
                integers.append(parse_count(parser))

        parser.parse_comma_separated_list(parser.Delimiter.PAREN, argument)
        if integers:
            properties["integers"] = ints_attr(integers)
        return cls.create(operands=buffers, properties=properties)

    def print_form(self, printer: Printer) -> None:
        show(printer, " ", self.callee)
        integers = () if self.integers is None else ints(self.integers)
        with printer.in_parens():
            printer.print_list([*self.buffers, *map(str, integers)], lambda argument: show(printer, argument))

    def verify_(self) -> None:
        require_inside(self, PROGRAM)
        require(self.integers is None or self.integers.elt_type == i64, "needs its integers as an array of i64")
        for buffer in self.buffers:
            checked_bytes(buffer)


@irdl_op_definition
class CopyOp(KernelOp):
    """Copies between two buffers of the same number of bytes, which do not overlap."""

    name = "kernel.copy"

    source = operand_def()
    target = operand_def()

    @classmethod
    def parse_form(cls, parser: Parser) -> Self:
        return cls.create(operands=_parse_transfer(parser))

    def print_form(self, printer: Printer) -> None:
        show(printer, " ", self.source, " to ", self.target)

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

    @classmethod
    def parse_form(cls, parser: Parser) -> Self:
        kind, operands = StringAttr(parser.parse_identifier()), _parse_transfer(parser)
        properties = parser.parse_optional_attr_dict()
        return cls.create(
            operands=operands, properties={**properties, "kind": kind, "shard": parse_trailing_type(parser)}
        )

    def print_form(self, printer: Printer) -> None:
        show(printer, f" {self.kind.data} ", self.source, " to ", self.target)
        printer.print_op_attributes(dict(sorted(self.properties.items())), reserved_attr_names=("kind", "shard"))
        show(printer, " : ", self.shard)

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
        require(checked_bytes(self.source) == shard.bytes > 0, f"needs a source that holds a non-empty {self.shard}")
        size = shard.bytes
        for dimension in (self.split_dimension, self.concat_dimension):
            is_valid = dimension is None or 0 <= dimension.value.data < len(shard.shape)
            require(is_valid, f"names a dimension that {self.shard} lacks")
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

    flag = operand_def()
    cond = region_def("single_block")
    body = region_def("single_block")

    @classmethod
    def parse_form(cls, parser: Parser) -> Self:
        flag, cond = parse_value(parser), parse_body(parser)
        parser.parse_keyword("do")
        return cls.create(operands=[flag], regions=[cond, parse_body(parser)])

    def print_form(self, printer: Printer) -> None:
        show(printer, " ", self.flag)
        print_body(printer, self.cond)
        show(printer, " do")
        print_body(printer, self.body)

    def verify_(self) -> None:
        require_inside(self, PROGRAM)
        require(checked_bytes(self.flag) == 1, "needs a flag of one byte")
        check_body(self.cond)
        check_body(self.body)


@irdl_op_definition
class CaseOp(KernelOp):
    """Runs the branch that the one i32 of `index` names, or the last if it names none."""

    name = "kernel.case"

    index = operand_def()
    branches = var_region_def("single_block")

    @classmethod
    def parse_form(cls, parser: Parser) -> Self:
        index = parse_value(parser)
        branches = parser.parse_comma_separated_list(parser.Delimiter.NONE, lambda: parse_body(parser))
        return cls.create(operands=[index], regions=branches)

    def print_form(self, printer: Printer) -> None:
        show(printer, " ", self.index)
        printer.print_list(self.branches, lambda branch: print_body(printer, branch), ",")

    def verify_(self) -> None:
        require_inside(self, PROGRAM)
        require(checked_bytes(self.index) == 4, "needs an index of four bytes")
        require(self.branches, "needs a branch")
        for branch in self.branches:
            check_body(branch)
