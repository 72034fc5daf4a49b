"""Matrix products, packed and blocked for the caches.

A kernel brings only three small functions: two that evaluate a rectangle of an operand into scratch memory, and one
that runs the epilogue on a rectangle of sums. One driver, and one tile routine, serve all kernels of a type.

A thread takes a block of the result. For each slice of the depth it packs the rhs, to stay in the L2 cache. Then it
packs the lhs a strip at a time, and multiplies each few rows of the strip, from the L1 cache, by all of the rhs.
"""

import math
from typing import Generic, NamedTuple, TypeVar

from xdsl.ir import Block

from shardpass_dialects import kernel

from . import tiles
from .ir import I64, POINTER, Function, Scalar, Value
from .lanes import Address, Lanes
from .library import HOT_CYCLES, Library, Routine, Step, word
from .planning import Plan, Planner
from .targets import Target
from .vectorizer import Vectorizer, scalar_of

_DEPTH_BYTES = 2048  # of a row of the lhs in one slice
_MOST_ROWS = 512  # in a block
_PADDING = 16  # elements after each row in scratch memory, so that rows fall in different sets of the cache

_Word = TypeVar("_Word")


class _Settings(NamedTuple, Generic[_Word]):
    """The driver's operands. Strides and sizes count elements."""

    pack_lhs: _Word
    pack_rhs: _Word
    finish: _Word
    transpose_rhs: _Word  # 0 if `pack_rhs` runs along the columns, and so can fill panels itself
    batch: _Word
    rows: _Word
    columns: _Word
    depth: _Word
    block_rows: _Word
    block_columns: _Word
    block_depth: _Word
    lhs_row_stride: _Word
    lhs_depth_stride: _Word
    sums_stride: _Word
    rhs_offset: _Word  # in scratch memory, which starts with a strip of the lhs
    sums_offset: _Word


class _Tile(NamedTuple):
    scalar: Scalar
    rows: int
    columns: int  # also the width of a panel of the packed rhs
    strip: int  # the rows of the lhs that are packed at once


class _Matrix(NamedTuple):
    """A region of the op, seen as a function of (batch, row, column)."""

    block: Block
    extents: tuple[int, int, int]
    row: int = 1  # the positions of those two among the region's arguments
    column: int = 2

    def transposed(self) -> "_Matrix":
        return self._replace(row=self.column, column=self.row)


def write_matmul(definition: kernel.FuncOp, op: kernel.MatmulOp, library: Library, threads: int, runs: int) -> Routine:
    target, planner = library.target, Planner(library.target)
    batch, m, n, k = (extent for extent in op.extents.data if isinstance(extent, int))
    scalar = scalar_of(op.epilogue.block.args[3])
    width = target.tile_vectors * target.vector_bytes // scalar.bytes
    tile = _Tile(scalar, target.tile_rows, width, math.lcm(target.tile_rows, width))

    def plan(matrix: _Matrix, position: int) -> Plan:
        best = planner.plan_along(matrix.block, matrix.extents, position)
        lanes = min(best.lanes, width // target.tile_vectors)
        return Plan(min(best.cycles, 4 * math.prod(matrix.extents)), position, lanes)

    def product_cycles(result: _Matrix) -> float:
        rows, columns = result.extents[result.row], result.extents[result.column]
        tiles = batch * math.ceil(rows / tile.rows) * math.ceil(columns / tile.columns)
        return tiles * k * tile.rows * target.tile_vectors / 2 + plan(result, result.column).cycles

    lhs, rhs = _Matrix(op.lhs.block, (batch, m, k)), _Matrix(op.rhs.block, (batch, k, n))
    result = _Matrix(op.epilogue.block, (batch, m, n))
    if product_cycles(result.transposed()) < 0.95 * product_cycles(result):
        lhs, rhs, result, m, n = rhs.transposed(), lhs.transposed(), result.transposed(), n, m
    lhs_plan, rhs_plan = (
        min(plan(side, side.column), plan(side, side.row), key=lambda plan: plan.cycles) for side in (lhs, rhs)
    )

    def visitor(role: str, matrix: _Matrix, plan: Plan) -> str:
        function = _visit_rectangle(definition, matrix, plan, tile, target)
        return library.add(f"{definition.sym_name.data}_{role}", function, plan.cycles * runs > HOT_CYCLES)

    rows, columns, depth = _choose_blocks((batch, m, n, k), tile, target, threads)
    rhs_offset = tile.strip * (depth + _PADDING)
    sums_offset, sums_stride = rhs_offset + depth * columns, columns + _PADDING
    lhs_strides = (depth + _PADDING, 1) if lhs_plan.position == lhs.column else (1, tile.strip)
    settings = _Settings[int | str](
        visitor("lhs", lhs, lhs_plan),
        visitor("rhs", rhs, rhs_plan),
        visitor("epilogue", result, plan(result, result.column)),
        0 if rhs_plan.position == rhs.column else library.shared(tiles.transpose, target, scalar.bytes, is_hot=True),
        *(batch, m, n, k, rows, columns, depth, *lhs_strides, sums_stride, rhs_offset, sums_offset),
    )
    driver = library.shared(_drive, tile, library.shared(tiles.multiply_tile, target, scalar, is_hot=True))
    blocks = batch * math.ceil(m / rows) * math.ceil(n / columns)
    return Routine(driver, product_cycles(result), blocks, settings, (sums_offset + rows * sums_stride) * scalar.bytes)


def _choose_blocks(extents: tuple[int, int, int, int], tile: _Tile, target: Target, threads: int) -> tuple[int, ...]:
    """The rows, columns and depth of a block. The depth, and so the result, is the same for any number of threads."""

    def even_part(extent: int, most: int, multiple: int) -> int:
        parts = math.ceil(extent / max(most // multiple * multiple, multiple))
        return math.ceil(extent / parts / multiple) * multiple

    batch, m, n, k = extents
    depth = even_part(k, _DEPTH_BYTES // tile.scalar.bytes, tile.columns)
    rows = even_part(m, _MOST_ROWS, tile.strip)
    columns = even_part(n, min(target.block_bytes // tile.scalar.bytes // depth, 512), tile.columns)
    while batch * math.ceil(m / rows) * math.ceil(n / columns) < threads and max(rows, columns) > 2 * tile.strip:
        if rows > columns:
            rows = even_part(m, rows // 2, tile.strip)
        else:
            columns = even_part(n, columns // 2, tile.columns)
    return rows, columns, depth


def _visit_rectangle(definition: kernel.FuncOp, matrix: _Matrix, plan: Plan, tile: _Tile, target: Target) -> Function:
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
    writer.bind(variables[0], batch)

    @function.loop(0, lines)
    def _(line: Value) -> None:
        writer.bind(variables[across], first_line + line)
        line_start = memory.offset(line * line_stride, tile.scalar)

        def visit(first: Value, _: list[Value]) -> list[Value]:
            panel, inside = (first - start) >> tile.columns.bit_length() - 1, (first - start) & tile.columns - 1
            place = Address(line_start.offset(panel * panel_stride + inside, tile.scalar), tile.scalar, 1)
            if len(variables) == 4:
                writer.bind(variables[3], place.load(Lanes(plan.lanes)))
            for element in writer.write_block(matrix.block):
                place.store(element, Lanes(plan.lanes))
            return []

        extent = function.constant(matrix.extents[plan.position], I64)
        writer.sweep(variables[plan.position], start, start + length, extent, plan.lanes, [], visit)

    return function


def _drive(tile: _Tile, multiply_tile: str) -> Function:
    step, scalar = Step(), tile.scalar
    kinds = [POINTER] * 3 + [I64] * (len(_Settings._fields) - 3)
    given = _Settings(*(word(step.operands, position, kind) for position, kind in enumerate(kinds)))
    operands = step.operands.offset(len(given), I64)
    strip, panels, sums = (step.scratch.offset(at, scalar) for at in (0, given.rhs_offset, given.sums_offset))
    width, zeros = step.constant(tile.columns, I64), step.stack(tile.columns * scalar.bytes)
    step.do(f"call void @llvm.memset({zeros}, i8 0, i64 {tile.columns * scalar.bytes}, i1 false)")

    def pack_rhs(batch: Value, k: Value, depth: Value, n: Value, columns: Value) -> None:
        def directly() -> None:
            step.call(given.pack_rhs, operands, batch, k, depth, n, columns, panels, width, depth * width)

        def through_the_strip() -> None:
            @step.loop(0, columns, tile.columns)
            def _(column: Value) -> None:
                count, stride = (columns - column).minimum(width), given.block_depth + _PADDING
                step.call(given.pack_rhs, operands, batch, k, depth, n + column, count, strip, stride, width)
                transpose = given.transpose_rhs.cast("inttoptr", POINTER)
                step.call(transpose, strip, stride, panels.offset(column * depth, scalar), width, count, depth)

        step.branch(given.transpose_rhs.equals(0), directly, through_the_strip)

    def multiply_strip(rows: Value, columns: Value, depth: Value, result: Value, is_first: Value) -> None:
        @step.loop(0, rows, tile.rows)
        def _(row: Value) -> None:
            lhs = strip.offset(row * given.lhs_row_stride, scalar), given.lhs_row_stride, given.lhs_depth_stride

            @step.loop(0, columns, tile.columns)
            def _(column: Value) -> None:
                place = result.offset(row * given.sums_stride + column, scalar)
                addend = is_first.select(zeros, place), is_first.select(0, given.sums_stride)
                rhs = panels.offset(column * depth, scalar)
                step.call(multiply_tile, *lhs, rhs, depth, *addend, place, given.sums_stride)

    def multiply_block(point: list[Value]) -> None:
        batch, m, n = point[0], point[1] * given.block_rows, point[2] * given.block_columns
        rows, columns = (given.rows - m).minimum(given.block_rows), (given.columns - n).minimum(given.block_columns)

        @step.loop(0, given.depth, given.block_depth)
        def _(k: Value) -> None:
            depth = (given.depth - k).minimum(given.block_depth)
            pack_rhs(batch, k, depth, n, columns)

            @step.loop(0, rows, tile.strip)
            def _(row: Value) -> None:
                count, stride = (rows - row).minimum(tile.strip), given.lhs_row_stride * given.lhs_depth_stride
                step.call(given.pack_lhs, operands, batch, m + row, count, k, depth, strip, stride, width)
                # With one slice no sum is needed again, so every strip may use the same, warm memory.
                result = sums.offset((depth < given.depth).select(row * given.sums_stride, 0), scalar)
                multiply_strip(count, columns, depth, result, k.equals(0))
                finish = (operands, batch, m + row, count, n, columns, result, given.sums_stride, width)
                step.branch((k + depth).equals(given.depth), lambda: step.call(given.finish, *finish))

    row_blocks = (given.rows + given.block_rows - 1) / given.block_rows
    column_blocks = (given.columns + given.block_columns - 1) / given.block_columns
    step.share([given.batch, row_blocks, column_blocks], multiply_block)
    return step
