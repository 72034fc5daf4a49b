"""The op that defines a kernel."""

from typing import Self

from xdsl.dialects.builtin import DenseArrayBase, StringAttr, i64
from xdsl.ir import BlockArgument, SSAValue
from xdsl.irdl import (
    irdl_op_definition,
    opt_prop_def,
    prop_def,
    region_def,
    traits_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import IsolatedFromAbove, SymbolOpInterface

from shardpass_dialects.kernel.checks import (
    checked_width,
    require,
)
from shardpass_dialects.kernel.loops import MatmulOp, ParallelOp
from shardpass_dialects.kernel.regions import check_body, parse_body, print_body
from shardpass_dialects.kernel.syntax import (
    KernelOp,
    parse_argument,
    parse_count,
    show,
)
from shardpass_dialects.kernel.types import BufferType
from shardpass_dialects.tensors import ints, ints_attr


@irdl_op_definition
class FuncOp(KernelOp):
    """A kernel. Its parameters are buffers, then signed integers.

    The body computes and loads some scalars, and ends in exactly one `kernel.parallel` or `kernel.matmul`.
    A buffer that is written overlaps no other parameter, but see `CollectiveOp.combine`.
    """

    name = "kernel.func"

    sym_name = prop_def(StringAttr)
    bounds = opt_prop_def(DenseArrayBase)
    """For each integer parameter, the greatest value that it may have, or -1 if unknown. None is negative."""
    body = region_def("single_block")
    traits = traits_def(IsolatedFromAbove(), SymbolOpInterface())

    def integer_bounds(self) -> dict[SSAValue, int | None]:
        """The integer parameters, each with its bound if it has one."""
        integers = [parameter for parameter in self.body.block.args if not isinstance(parameter.type, BufferType)]
        bounds = [-1] * len(integers) if self.bounds is None else ints(self.bounds)
        return {parameter: None if bound < 0 else bound for parameter, bound in zip(integers, bounds, strict=True)}

    @classmethod
    def parse_form(cls, parser: Parser) -> Self:
        name, bounds = parser.parse_symbol_name(), []

        def parameter() -> Parser.Argument:
            argument = parse_argument(parser)
            if not isinstance(argument.type, BufferType):
                bounds.append(_parse_bound(parser))
            return argument

        parameters = parser.parse_comma_separated_list(parser.Delimiter.PAREN, parameter)
        properties = {"sym_name": name, **({"bounds": ints_attr(bounds)} if max(bounds, default=-1) >= 0 else {})}
        return cls.create(properties=properties, regions=[parse_body(parser, parameters)])

    def print_form(self, printer: Printer) -> None:
        bounds = self.integer_bounds()

        def parameter(value: BlockArgument) -> None:
            printer.print_block_argument(value)
            if bounds.get(value) is not None:
                show(printer, f" <= {bounds[value]}")

        show(printer, " ")
        printer.print_symbol_name(self.sym_name)
        with printer.in_parens():
            printer.print_list(self.body.block.args, parameter)
        print_body(printer, self.body)

    def verify_(self) -> None:
        parameters = self.body.block.args
        check_body(self.body, len(parameters))
        buffers = sum(isinstance(parameter.type, BufferType) for parameter in parameters)
        require(not any(isinstance(late.type, BufferType) for late in parameters[buffers:]), "must list buffers first")
        widths = [checked_width(parameter) for parameter in parameters[buffers:]]
        if self.bounds is not None:
            require(self.bounds.elt_type == i64 and len(self.bounds) == len(widths), "needs one bound for each integer")
            for bound, bits in zip(ints(self.bounds), widths, strict=True):
                require(-1 <= bound < 2 ** (bits - 1), f"has the bound {bound} on a parameter of type i{bits}")
        ops = list(self.body.block.ops)
        nests = [op for op in ops if isinstance(op, ParallelOp | MatmulOp)]
        require(nests and nests == ops[-2:-1], "must end in exactly one kernel.parallel or kernel.matmul")


def _parse_bound(parser: Parser) -> int:
    if parser.parse_optional_punctuation("<") is None:
        return -1
    parser.parse_punctuation("=")
    return parse_count(parser)
