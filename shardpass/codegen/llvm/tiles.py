"""The two routines that work on a tile held in registers: a transpose, and the heart of a matrix product."""

from .ir import I64, POINTER, Function, Scalar, Value
from .targets import Target

_PREFETCH_BYTES = 1024  # how far ahead of the product the packed operand is called from the L2 cache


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

    function.branch(rows.minimum(columns) >= side, lambda: move_all(side), lambda: move_all(1))
    return function


def _interleave(vectors: list[Value]) -> list[Value]:
    """A perfect shuffle of a square's elements. After log2(side) of them, it is transposed."""
    side, half = len(vectors), len(vectors) // 2
    orders = [[start + at // 2 + at % 2 * side for at in range(side)] for start in (0, half)]
    return [vectors[row].shuffle(order, vectors[row + half]) for row in range(half) for order in orders]


def multiply_tile(target: Target, scalar: Scalar) -> Function:
    """`(lhs, row_stride, depth_stride, rhs, depth, addend, addend_stride, result, result_stride)`, in elements.

    Sets a tile of the result to `addend + lhs @ rhs`. The rows of `rhs` are as wide as the tile, and adjacent.
    """
    function = Function(POINTER, I64, I64, POINTER, I64, POINTER, I64, POINTER, I64)
    lhs, row_stride, depth_stride, rhs, depth, addend, addend_stride, result, result_stride = function.parameters
    lanes = target.vector_bytes // scalar.bytes
    columns = range(0, lanes * target.tile_vectors, lanes)
    cells = [(row, column) for row in range(target.tile_rows) for column in columns]

    def accumulate(k: Value, sums: list[Value]) -> list[Value]:
        lhs_column, rhs_row = lhs.offset(k * depth_stride, scalar), rhs.offset(k * columns.stop, scalar)
        factors = {column: function.load(rhs_row.offset(column, scalar), scalar, lanes) for column in columns}
        for line in range(0, target.vector_bytes * target.tile_vectors, 64):
            function.do(f"call void @llvm.prefetch({rhs_row.offset(_PREFETCH_BYTES + line)}, i32 0, i32 3, i32 1)")
        scales = [function.load(lhs_column.offset(row_stride * row, scalar), scalar) for row in range(target.tile_rows)]
        return [
            scales[row].intrinsic("fmuladd", factors[column], total)
            for (row, column), total in zip(cells, sums, strict=True)
        ]

    sums = function.fold(depth.like(0), depth, 1, [function.constant(0, scalar, lanes)] * len(cells), accumulate)
    for (row, column), total in zip(cells, sums, strict=True):
        before = function.load(addend.offset(addend_stride * row, scalar).offset(column, scalar), scalar, lanes)
        function.store(before + total, result.offset(result_stride * row, scalar).offset(column, scalar))
    return function
