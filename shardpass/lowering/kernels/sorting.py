"""The sort kernel: a stable, bottom-up merge sort of positions, for each row on its own.

Merging moves every position exactly once whatever the comparator answers, so even NaNs give a permutation.
"""

import math
from collections.abc import Sequence

from shardpass.lowering import affine
from shardpass.lowering.affine import Affine, Index
from shardpass.lowering.kernels.draft import Node, Scope
from shardpass.lowering.kernels.evaluator import Evaluator, write
from shardpass_dialects import kernel
from shardpass_dialects import stablehlo as hlo
from shardpass_dialects.elements import I32, I64
from shardpass_dialects.tensors import info_of, shape_of


def draft_sort(evaluator: Evaluator, op: hlo.SortOp, buffers: Sequence[Node], top: Scope) -> None:
    nest, shape = evaluator.nest, shape_of(op.inputs[0])
    dim = (-1 if op.dimension is None else op.dimension.value.data) % len(shape)
    length, others = shape[dim], (*shape[:dim], *shape[dim + 1 :])
    integer = I32 if length < 1 << 29 else I64
    orders = top.argument(kernel.Buffer(integer, 2 * math.prod(shape)))  # each round reads one half and fills the other
    rows = Scope(top, nest.fresh(others))
    row = nest.index_over(rows.variables, others)

    def slot(round_: Affine, position: Affine) -> Affine:
        return affine.flatten((*row, affine.divide(round_, 2)[1], position), (*others, 2, length))

    def in_row(position: Affine) -> Index:
        return (*row[:dim], position, *row[dim:])

    def as_index(position: Node) -> Affine:
        return position.scope.clamped(position, nest.variable(length))

    def along_row(parent: Scope) -> tuple[Scope, Affine]:
        scope = Scope(parent, (nest.variable(length),))
        return scope, affine.of(scope.variables[0])

    fill, position = along_row(rows)
    fill.store(fill.value_of(position).convert(integer), orders, slot(affine.ZERO, position))
    rows.close(kernel.ForOp, fill)

    round_count = max((length - 1).bit_length(), 1)
    rounds = Scope(rows, (nest.variable(round_count),))
    round_ = affine.of(rounds.variables[0])
    merge, position = along_row(rounds)
    left, right = merge.argument(integer), merge.argument(integer)
    here, width = merge.value_of(position).convert(integer), left.like(1) << rounds.value_of(round_).convert(integer)
    start = here & (width + width).apply("negate")
    middle, end = (start + width).apply("minimum", length), (start + width + width).apply("minimum", length)
    left, right = here.equals(start).select(start, left), here.equals(start).select(middle, right)
    first, second = (merge.load(orders, slot(round_, as_index(cursor))) for cursor in (left, right))
    candidates = in_row(as_index(second)), in_row(as_index(first))
    keys = [evaluator.element(operand, index, merge) for operand in op.inputs for index in candidates]
    ((overtakes,),) = evaluator.call(op.comparator, keys, merge)
    takes_right = (right < end) & (~(left < middle) | overtakes)
    merge.store(takes_right.select(second, first), orders, slot(affine.shift(round_, 1), position))
    merge.yields = takes_right.select(left, left + 1), takes_right.select(right + 1, right)
    rounds.close(kernel.ForOp, merge, inputs=[left.like(0)] * 2)
    rows.close(kernel.ForOp, rounds)

    move, position = along_row(rows)
    source = in_row(as_index(move.load(orders, slot(affine.constant(round_count), position))))
    for operand, buffer in zip(op.inputs, buffers, strict=True):
        write(evaluator.element(operand, source, move), buffer, info_of(operand), in_row(position), move)
    rows.close(kernel.ForOp, move)
    top.close(kernel.ParallelOp, rows)
