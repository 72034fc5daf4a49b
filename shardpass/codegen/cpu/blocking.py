"""The loops of a matrix product, which all kernels with one tile share.

A thread takes a block of the result. For each slice of the depth it packs the rhs into panels, to stay in the L2
cache. Then it packs the lhs a strip at a time, and multiplies each few rows of the strip, from the L1 cache, by every
panel. After the last slice it runs the epilogue on the strip's sums, while they are still warm.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Generic, NamedTuple, TypeVar

from . import tiles
from .function import Function
from .library import Library, Routine, Step, word
from .tiles import Tile
from .values import I32, I64, POINTER, Value

_DEPTH_BYTES = 1024  # of a row of the lhs in one slice
_PADDING_BYTES = 64  # after such a row, so that the next falls in other sets of the cache
_LARGEST_BLOCK = 512  # rows or columns
_FLUSH_BITS = 0x8040  # of the MXCSR register: subnormal operands and results are taken as zero

_Word = TypeVar("_Word")


class Functions(NamedTuple):
    """What a kernel brings. An operand is transposed if its function runs along the rows, not along the columns."""

    pack_lhs: str
    pack_rhs: str
    finish: str
    lhs_is_transposed: bool
    rhs_is_transposed: bool


class _Settings(NamedTuple, Generic[_Word]):
    """The operands that come before the kernel's. Sizes count elements."""

    pack_lhs: _Word
    pack_rhs: _Word
    finish: _Word
    multiply_tile: _Word
    transpose_rhs: _Word  # or 0
    batch: _Word
    rows: _Word
    columns: _Word
    depth: _Word
    block_rows: _Word
    block_columns: _Word
    block_depth: _Word
    lhs_line_stride: _Word
    lhs_row_stride: _Word


def _line_stride(tile: Tile) -> int:
    return (_DEPTH_BYTES + _PADDING_BYTES) // tile.scalar.bytes


def _strip_size(tile: Tile) -> int:
    """Scratch memory holds a strip, or a transposed panel; then the panels; then the sums."""
    return max(tile.strip, tile.columns) * _line_stride(tile)


def blocked_product(
    functions: Functions, extents: tuple[int, int, int, int], tile: Tile, library: Library, threads: int
) -> Routine:
    """`extents` are (batch, rows, columns, depth)."""
    target, (batch, m, n, _) = library.target, extents
    rows, columns, depth = _choose_blocks(extents, tile, target.block_bytes, threads)
    row_stride, depth_stride = (1, tile.strip) if functions.lhs_is_transposed else (_line_stride(tile), 1)
    settings = _Settings[int | str](
        *functions[:3],
        library.shared(tiles.multiply_tile, tile, row_stride, depth_stride, is_hot=True),
        library.shared(tiles.transpose, target, tile.scalar.bytes, is_hot=True) if functions.rhs_is_transposed else 0,
        *(*extents, rows, columns, depth, row_stride * depth_stride, row_stride),
    )
    blocks = batch * math.ceil(m / rows) * math.ceil(n / columns)
    scratch = _strip_size(tile) + (depth + rows) * columns
    return Routine(
        library.shared(_multiply_blocks, tile, target.architecture == "x86_64"),
        0,
        blocks,
        settings,
        scratch * tile.scalar.bytes,
    )


def _choose_blocks(
    extents: tuple[int, int, int, int], tile: Tile, block_bytes: int, threads: int
) -> tuple[int, int, int]:
    """The rows, columns and depth of a block. The depth, and so the result, is the same for any number of threads."""

    def even_part(extent: int, most: int, multiple: int) -> int:
        parts = math.ceil(extent / max(most // multiple * multiple, multiple))
        return math.ceil(extent / parts / multiple) * multiple

    batch, m, n, k = extents
    depth = even_part(k, _DEPTH_BYTES // tile.scalar.bytes, tile.lanes)
    rows = even_part(m, _LARGEST_BLOCK, tile.strip)
    columns = even_part(n, min(block_bytes // tile.scalar.bytes // depth, _LARGEST_BLOCK), tile.columns)
    smallest = 2 * max(tile.strip, tile.columns)
    while batch * math.ceil(m / rows) * math.ceil(n / columns) < threads and max(rows, columns) >= smallest:
        if rows > columns:
            rows = even_part(m, rows // 2, tile.strip)
        else:
            columns = even_part(n, columns // 2, tile.columns)
    return rows, columns, depth


@contextmanager
def _flushing_subnormals(function: Function) -> Iterator[None]:
    """On x86 a subnormal slows an FMA a hundredfold, and a peaked softmax is full of them. XLA flushes them too."""
    saved, flushing = function.stack(I32.bytes), function.stack(I32.bytes)
    function.do(f"call void @llvm.x86.sse.stmxcsr({saved})")
    function.store(function.load(saved, I32) | _FLUSH_BITS, flushing)
    function.do(f"call void @llvm.x86.sse.ldmxcsr({flushing})")
    yield
    function.do(f"call void @llvm.x86.sse.ldmxcsr({saved})")


def _multiply_blocks(tile: Tile, is_x86: bool) -> Function:
    step, scalar = Step(), tile.scalar
    kinds = [POINTER] * 4 + [I64] * (len(_Settings._fields) - 4)
    given = _Settings(*(word(step.operands, position, kind) for position, kind in enumerate(kinds)))
    operands, strip = step.operands.offset(len(given), I64), step.scratch
    panels = strip.offset(_strip_size(tile), scalar)
    sums = panels.offset(given.block_depth * given.block_columns, scalar)
    width, tile_bytes = step.constant(tile.columns, I64), tile.rows * tile.columns * scalar.bytes
    zeros = step.stack(tile_bytes)
    step.do(f"call void @llvm.memset({zeros}, i8 0, i64 {tile_bytes}, i1 false)")

    def pack_rhs(batch: Value, k: Value, depth: Value, n: Value, columns: Value) -> None:
        def directly() -> None:
            step.call(given.pack_rhs, operands, batch, k, depth, n, columns, panels, width, depth * width)

        def through_the_strip() -> None:
            @step.loop(0, columns, tile.columns)
            def _(column: Value) -> None:
                count, stride = (columns - column).minimum(width), width.like(_line_stride(tile))
                step.call(given.pack_rhs, operands, batch, k, depth, n + column, count, strip, stride, width)
                transpose = given.transpose_rhs.cast("inttoptr", POINTER)
                step.call(transpose, strip, stride, panels.offset(column * depth, scalar), width, count, depth)

        step.when(given.transpose_rhs.equals(0), directly, through_the_strip)

    def multiply_strip(rows: Value, columns: Value, depth: Value, result: Value, is_first: Value) -> None:
        @step.loop(0, rows, tile.rows)
        def _(row: Value) -> None:
            @step.loop(0, columns, tile.columns)
            def _(column: Value) -> None:
                lhs, rhs = strip.offset(row * given.lhs_row_stride, scalar), panels.offset(column * depth, scalar)
                place = result.offset(column * tile.strip + row * tile.columns, scalar)
                step.call(given.multiply_tile, lhs, rhs, depth, is_first.select(zeros, place), place)

    def multiply_block(point: list[Value]) -> None:
        batch, m, n = point[0], point[1] * given.block_rows, point[2] * given.block_columns
        rows, columns = (given.rows - m).minimum(given.block_rows), (given.columns - n).minimum(given.block_columns)

        @step.loop(0, given.depth, given.block_depth)
        def _(k: Value) -> None:
            depth = (given.depth - k).minimum(given.block_depth)
            pack_rhs(batch, k, depth, n, columns)

            @step.loop(0, rows, tile.strip)
            def _(row: Value) -> None:
                count = (rows - row).minimum(tile.strip)
                step.call(
                    given.pack_lhs, operands, batch, m + row, count, k, depth, strip, given.lhs_line_stride, width
                )
                # With one slice no sum is needed again, so every strip may use the same, warm memory.
                result = sums.offset((depth < given.depth).select(row * given.block_columns, 0), scalar)
                with _flushing_subnormals(step) if is_x86 else nullcontext():
                    multiply_strip(count, columns, depth, result, k.equals(0))
                finish = (operands, batch, m + row, count, n, columns, result, width, width * tile.strip)
                step.when((k + depth).equals(given.depth), lambda: step.call(given.finish, *finish))

    row_blocks = (given.rows + given.block_rows - 1) / given.block_rows
    column_blocks = (given.columns + given.block_columns - 1) / given.block_columns
    step.share([given.batch, row_blocks, column_blocks], multiply_block)
    return step
