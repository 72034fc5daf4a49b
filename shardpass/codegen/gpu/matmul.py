"""Matrix products: slabs of both operands pass through shared memory, and the sums stay in registers."""

from typing import NamedTuple

from xdsl.ir import Block

from shardpass.codegen.gpu.expressions import math_suffix
from shardpass.codegen.gpu.points import coordinates, define_all
from shardpass.codegen.gpu.schedule import THREADS, Product, ceil_div, product_extents
from shardpass.codegen.gpu.writer import Writer, counter_type
from shardpass_dialects import kernel

_SIDE = 16
"""A block is a square of threads this wide, and a slab is this deep along k."""
_RUN = 4
"""A thread's rows, and its columns, come in runs of this many: one vector load from shared memory."""


class _Axis(NamedTuple):
    """The rows or the columns of a block's tile."""

    extent: int
    per_thread: int
    start: str
    thread: str
    slab: str
    """The shared array of its operand, indexed by [k][offset]."""

    def offset(self, own: str) -> str:
        """Where in the tile this thread's row or column number `own` is."""
        run = min(self.per_thread, _RUN)
        return f"{own} / {run} * {run * _SIDE} + {self.thread} * {run} + {own} % {run}"

    def holds(self, offset: str) -> str | None:
        return f"{self.start} + {offset} < {self.extent}" if self.extent % (self.per_thread * _SIDE) else None


def write_product(writer: Writer, schedule: Product) -> int:
    """Gives the number of blocks to launch."""
    root = schedule.root
    batch, m, n, k = extents = product_extents(root)
    element = kernel.scalar_of(root.epilogue.block.args[-1])
    counter = counter_type(max(extents))
    grid = batch, ceil_div(m, schedule.rows * _SIDE), ceil_div(n, schedule.columns * _SIDE)
    which, row_tile, column_tile = coordinates("block", grid)
    writer.line(f"const {counter} batch = {which};")

    def axis(extent: int, per_thread: int, tile: str, thread: str) -> _Axis:
        start = writer.let(counter, "start", f"({counter})({tile}) * {per_thread * _SIDE}")
        slab = writer.shared_array(element, _SIDE, per_thread * _SIDE + _RUN)  # padded against bank conflicts
        return _Axis(extent, per_thread, start, writer.let("ui32", "place", thread), slab)

    rows = axis(m, schedule.rows, row_tile, f"thread / {_SIDE}")
    columns = axis(n, schedule.columns, column_tile, f"thread % {_SIDE}")
    writer.line(f"{element.name} sums[{rows.per_thread}][{columns.per_thread}] = {{{{0}}}};")
    with writer.scope(f"for ({counter} depth = 0; depth < {k}; depth += {_SIDE})"):
        _fill_slab(writer, root.lhs.block, rows, k, schedule.lhs_runs_along_k, k_is_last=True)
        _fill_slab(writer, root.rhs.block, columns, k, schedule.rhs_runs_along_k, k_is_last=False)
        writer.line(writer.language.barrier)
        with (
            writer.repeat("k", _SIDE, unroll=False),
            writer.repeat("row", rows.per_thread),
            writer.repeat("column", columns.per_thread),
        ):
            factors = f"{rows.slab}[k][{rows.offset('row')}], {columns.slab}[k][{columns.offset('column')}]"
            writer.line(
                f"sums[row][column] = fma{math_suffix(writer.language, element)}({factors}, sums[row][column]);"
            )
        writer.line(writer.language.barrier)
    with writer.repeat("row", rows.per_thread), writer.repeat("column", columns.per_thread):
        writer.line(f"const ui32 y = {rows.offset('row')}, x = {columns.offset('column')};")
        with writer.when(rows.holds("y"), columns.holds("x")):
            point = "batch", f"{rows.start} + y", f"{columns.start} + x", "sums[row][column]"
            define_all(writer, root.epilogue.block.args, point)
            writer.block(root.epilogue.block)
    return grid[0] * grid[1] * grid[2]


def _fill_slab(writer: Writer, operand: Block, axis: _Axis, k: int, runs_along_k: bool, k_is_last: bool) -> None:
    """Neighbouring threads read along whichever way the operand is contiguous. Beyond its edges a slab holds zeros."""
    size = axis.per_thread * _SIDE
    with writer.repeat("trip", axis.per_thread):
        at = writer.let("ui32", "at", f"trip * {THREADS} + thread")
        offset, depth = coordinates(at, (size, _SIDE)) if runs_along_k else coordinates(at, (_SIDE, size))[::-1]
        writer.line(f"const ui32 offset = {offset}, k = {depth};")
        guards = axis.holds("offset"), f"depth + k < {k}" if k % _SIDE else None
        if any(guards):
            writer.line(f"{axis.slab}[k][offset] = 0;")
        with writer.when(*guards):
            point = f"{axis.start} + offset", "depth + k"
            define_all(writer, operand.args, ("batch", *(point if k_is_last else point[::-1])))
            (value,) = writer.block(operand)
            writer.line(f"{axis.slab}[k][offset] = {value};")
