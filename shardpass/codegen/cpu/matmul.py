"""Matrix products, packed and blocked for the caches.

A kernel brings only three small functions: two that evaluate a rectangle of an operand into scratch memory, and one
that runs the epilogue on a rectangle of sums. This file writes those and chooses the blocks; `blocking` calls them.
"""

import math
from typing import NamedTuple

from xdsl.ir import Block

from shardpass_dialects import kernel

from . import blocking
from .function import Function
from .lanes import Address, Lanes
from .library import Library, Routine
from .planning import Plan, Planner, is_worth_optimising
from .scalars import scalar_of
from .targets import Target
from .tiles import Tile
from .values import I64, POINTER, Value
from .vectorizer import Span, Values, Vectorizer

_SCALAR_CYCLES = 4  # for an element of a region that cannot be vectorised


class _Matrix(NamedTuple):
    """A region of the op, seen as a function of (batch, row, column)."""

    block: Block
    extents: tuple[int, int, int]
    row: int = 1  # the positions of those two among the region's arguments
    column: int = 2

    def transposed(self) -> "_Matrix":
        return self._replace(row=self.column, column=self.row)

    def plan(self, position: int, planner: Planner) -> Plan:
        plan = planner.plan_along(self.block, self.extents, position)
        return plan if plan.lanes > 1 else plan._replace(cycles=_SCALAR_CYCLES * math.prod(self.extents))

    def best_plan(self, planner: Planner) -> Plan:
        return min(self.plan(self.column, planner), self.plan(self.row, planner), key=lambda plan: plan.cycles)


class _Product(NamedTuple):
    """One way to compute the op."""

    cycles: float
    lhs: _Matrix
    rhs: _Matrix
    result: _Matrix
    tile: Tile


def _choose_product(op: kernel.MatmulOp, target: Target, planner: Planner) -> _Product:
    """Tries each tile on `lhs @ rhs` and on its transpose, counting padding and the epilogue's scattered stores."""
    batch, m, n, k = (extent for extent in op.extents.data if isinstance(extent, int))
    lhs, rhs = _Matrix(op.lhs.block, (batch, m, k)), _Matrix(op.rhs.block, (batch, k, n))
    result, scalar = _Matrix(op.epilogue.block, (batch, m, n)), scalar_of(op.epilogue.block.args[3])
    products: list[_Product] = []
    for matrices in ((lhs, rhs, result), (rhs.transposed(), lhs.transposed(), result.transposed())):
        result = matrices[2]
        epilogue_cycles = result.plan(result.column, planner).cycles
        for rows, vectors in target.tiles:
            tile = Tile(scalar, rows, vectors, target.vector_bytes // scalar.bytes)
            count = math.ceil(result.extents[result.row] / rows) * math.ceil(
                result.extents[result.column] / tile.columns
            )
            products.append(_Product(batch * count * k * rows * vectors / 2 + epilogue_cycles, *matrices, tile))
    # Earlier choices are a little better than they look, and the more kernels agree, the less there is to compile.
    least = min(product.cycles for product in products)
    return next(product for product in products if product.cycles <= 1.15 * least)


def write_matmul(
    definition: kernel.FuncOp, op: kernel.MatmulOp, library: Library, threads: int, runs: float
) -> Routine:
    target, planner = library.target, Planner(library.target)
    cycles, lhs, rhs, result, tile = _choose_product(op, target, planner)
    lhs_plan, rhs_plan = lhs.best_plan(planner), rhs.best_plan(planner)

    def visitor(role: str, matrix: _Matrix, plan: Plan) -> str:
        function = _visit_rectangle(definition, matrix, plan._replace(lanes=min(plan.lanes, tile.lanes)), tile, target)
        return library.add(
            f"{definition.sym_name.data}_{role}",
            function,
            is_worth_optimising(matrix.block, matrix.extents, plan, runs),
        )

    functions = blocking.Functions(
        visitor("lhs", lhs, lhs_plan),
        visitor("rhs", rhs, rhs_plan),
        visitor("epilogue", result, result.plan(result.column, planner)),
        lhs_is_transposed=lhs_plan.position != lhs.column,
        rhs_is_transposed=rhs_plan.position != rhs.column,
    )
    extents = result.extents[0], result.extents[result.row], result.extents[result.column], lhs.extents[lhs.column]
    return blocking.blocked_product(functions, extents, tile, library, threads)._replace(cycles=cycles)


def _visit_rectangle(definition: kernel.FuncOp, matrix: _Matrix, plan: Plan, tile: Tile, target: Target) -> Function:
    """`(operands, batch, first_row, rows, first_column, columns, memory, line_stride, panel_stride)`.

    Packs what an operand's region yields into memory, or runs the epilogue on the sums there. Memory holds lines that
    run along the lane variable. Each line is cut into panels, which are as wide as a tile.
    """
    function = Function(POINTER, I64, I64, I64, I64, I64, POINTER, I64, I64)
    operands, batch, first_row, rows, first_column, columns, memory, line_stride, panel_stride = function.parameters
    writer, variables = Vectorizer(definition, operands, target), matrix.block.args
    spans = {matrix.row: (first_row, rows), matrix.column: (first_column, columns)}
    start, length = spans.pop(plan.position)
    across, (first_line, lines) = spans.popitem()
    writer.environment.bind(variables[0], batch)
    writer.environment.line_variable = variables[across]

    @function.loop(0, lines)
    def _(line: Value) -> None:
        writer.environment.bind(variables[across], first_line + line)
        line_start = memory.offset(line * line_stride, tile.scalar)

        def visit(first: Value, _: Values) -> Values:
            panel, inside = (first - start) >> tile.columns.bit_length() - 1, (first - start) & tile.columns - 1
            place = Address(line_start.offset(panel * panel_stride + inside, tile.scalar), tile.scalar, 1)
            if len(variables) == 4:
                writer.environment.bind(variables[3], place.load(Lanes(plan.lanes)))
            for element in writer.write_block(matrix.block):
                place.store(element, Lanes(plan.lanes))
            return []

        extent = function.constant(matrix.extents[plan.position], I64)
        writer.sweep(variables[plan.position], Span(start, start + length, extent), plan.lanes, [], visit)

    return function
