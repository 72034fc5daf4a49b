"""The two routines that work on a tile held in registers: a transpose, and the heart of a matrix product."""

import math
from typing import NamedTuple

from .function import Function
from .lanes import Address, Lanes
from .targets import Target
from .values import I64, POINTER, Scalar, Value

_PREFETCH_BYTES = 512  # how far ahead of the product the packed operand is called from the L2 cache


def transpose_side(target: Target, size: int) -> int:
    """The rows and columns that are transposed at once, for elements of `size` bytes."""
    return min(target.vector_bytes // size, 16)


def transpose(target: Target, size: int) -> Function:
    """`(source, source_stride, result, result_stride, rows, columns)`, of the source and in elements."""
    function, element, side = (
        Function(POINTER, I64, POINTER, I64, I64, I64),
        Scalar("unsigned", 8 * size),
        transpose_side(target, size),
    )
    source, source_stride, result, result_stride, rows, columns = function.parameters

    def move_tile(row: Value, column: Value, side: int) -> None:
        start = source.offset(row * source_stride + column, element)
        vectors = [function.load(start.offset(source_stride * at, element), element, side) for at in range(side)]
        if side > 1:
            rounds = side.bit_length() - 1
            vectors = function.fold(rows.like(0), rounds, 1, vectors, lambda _, vectors: _interleave(vectors))
        start = result.offset(column * result_stride + row, element)
        for at, vector in enumerate(vectors):
            function.store(vector, start.offset(result_stride * at, element))

    def move_all(side: int) -> None:
        # The last tile of a row or a column overlaps the one before, so that no tile is partial.
        @function.loop(0, rows, side)
        def _(row: Value) -> None:
            @function.loop(0, columns, side)
            def _(column: Value) -> None:
                move_tile(row.minimum(rows - side), column.minimum(columns - side), side)

    function.when(rows.minimum(columns) >= side, lambda: move_all(side), lambda: move_all(1))
    return function


def _interleave(vectors: list[Value]) -> list[Value]:
    """A perfect shuffle of a square's elements. After log2(side) of them, it is transposed."""
    side, half = len(vectors), len(vectors) // 2
    orders = [[start + at // 2 + at % 2 * side for at in range(side)] for start in (0, half)]
    return [vectors[row].shuffle(order, vectors[row + half]) for row in range(half) for order in orders]


class Tile(NamedTuple):
    """The part of a matrix product that is summed in registers."""

    scalar: Scalar
    rows: int
    vectors: int  # in a row
    lanes: int

    @property
    def columns(self) -> int:
        return self.vectors * self.lanes

    @property
    def strip(self) -> int:
        """The rows of the lhs that are packed at once: whole tiles, and whole vectors if it is read along them."""
        return math.lcm(self.rows, self.lanes, 16)


def multiply_tile(tile: Tile, row_stride: int, depth_stride: int) -> Function:
    """`(lhs, rhs, depth, addend, result)`: sets the tile `result` to `addend + lhs @ rhs`.

    All but `lhs` are dense. Its strides are constants, because scalar instructions would compete for the FMA ports.
    """
    function, scalar, lanes = Function(POINTER, POINTER, I64, POINTER, POINTER), tile.scalar, tile.lanes
    lhs, rhs, depth, addend, result = function.parameters
    columns = range(0, tile.columns, lanes)

    def accumulate(k: Value, sums: list[Value]) -> list[Value]:
        lhs_column, rhs_row = lhs.offset(k * depth_stride, scalar), rhs.offset(k * tile.columns, scalar)
        factors = [function.load(rhs_row.offset(column, scalar), scalar, lanes) for column in columns]
        Address(rhs_row.offset(_PREFETCH_BYTES), scalar, 1).prefetch(Lanes(tile.columns))
        totals, updated = iter(sums), list[Value]()
        for row in range(tile.rows):
            scale = function.load(lhs_column.offset(row * row_stride, scalar), scalar)
            updated += [scale.intrinsic("fmuladd", factor, next(totals)) for factor in factors]
        return updated

    zeros = [function.constant(0, scalar, lanes)] * (tile.rows * tile.vectors)
    for at, total in enumerate(function.fold(depth.like(0), depth, 1, zeros, accumulate)):
        before = function.load(addend.offset(at * lanes, scalar), scalar, lanes)
        function.store(before + total, result.offset(at * lanes, scalar))
    return function
