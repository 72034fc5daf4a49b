"""Rules of ops that read or write at positions known only at run time."""

from collections.abc import Iterator
from typing import NamedTuple

from xdsl.ir import Operation

from shardpass.sharding.rules.builder import Kind, RuleBuilder, RuleFunction, differing
from shardpass_dialects import sdy
from shardpass_dialects import stablehlo as hlo
from shardpass_dialects.tensors import Shape

_COMBINERS = (hlo.AddOp, hlo.MulOp, hlo.MaxOp, hlo.MinOp, hlo.AndOp, hlo.OrOp)


def _dynamic_slice(_op: hlo.DynamicSliceOp, rule: RuleBuilder) -> None:
    shape = rule.operand_shapes[0]
    rule.pointwise(shape, differing(shape, rule.result_shapes[0]), Kind.NEED_REPLICATION, blocked=True)


def _dynamic_update_slice(op: hlo.DynamicUpdateSliceOp, rule: RuleBuilder) -> None:
    is_static = all(isinstance(start.owner, hlo.ConstantOp | sdy.ConstantOp) for start in op.start_indices)
    for dim, (size, update) in enumerate(zip(*rule.operand_shapes[:2], strict=True)):
        if size == update:
            rule.factor(size, dim, dim)
        else:
            rule.factor(size, [dim], dim)
            rule.factor(update, [None, dim], None, rule.unshared if is_static else Kind.NEED_REPLICATION)


class _SliceDim(NamedTuple):
    """A dimension of a gather's result or a scatter's updates, with its counterparts in the table and the indices."""

    dim: int
    size: int
    table: int | None
    indices: int | None
    """None for a dimension within a slice."""


def _slice_dims(
    numbers: hlo.GatherDimensionNumbers | hlo.ScatterDimensionNumbers, table: Shape, slices: Shape
) -> Iterator[_SliceDim]:
    window, collapsed, table_batch, indices_batch, _, index_vector = numbers
    kept = (dim for dim in range(len(table)) if dim not in collapsed + table_batch)
    listed = (dim for dim in range(len(slices) + 1) if dim != index_vector)
    batched = dict(zip(indices_batch, table_batch, strict=True))
    for dim, size in enumerate(slices):
        if dim in window:
            yield _SliceDim(dim, size, next(kept), None)
        else:
            indices = next(listed)
            yield _SliceDim(dim, size, batched.get(indices), indices)


def _gather(op: hlo.GatherOp, rule: RuleBuilder) -> None:
    """Picking one row of a sharded table is a reduction: all devices but the row's owner contribute zero."""
    numbers, (table, indices, *_) = op.dimension_numbers.data, rule.operand_shapes
    for dim, size, table_dim, indices_dim in _slice_dims(numbers, table, rule.result_shapes[0]):
        if table_dim is None or table[table_dim] == size:
            rule.factor(size, [table_dim, indices_dim], dim)
        elif size == 1:
            rule.factor(table[table_dim], [table_dim], None, Kind.REDUCTION)
            rule.factor(size, None, dim, Kind.NEED_REPLICATION)
        else:
            rule.factor(table[table_dim], [table_dim], dim, Kind.NEED_REPLICATION, blocked=True)
    for dim in numbers.collapsed_slice_dims:
        rule.factor(table[dim], [dim], None, Kind.NEED_REPLICATION if table[dim] == 1 else Kind.REDUCTION)
    if (dim := numbers.index_vector_dim) < len(indices):
        rule.factor(indices[dim], [None, dim], None, Kind.NEED_REPLICATION)


def _combines_alike(op: hlo.ScatterOp) -> bool:
    """Whether each input is combined with its own update, all by the same associative, commutative op."""
    block = op.update_computation.block
    *body, terminator = block.ops
    count = len(op.results)
    return len(body) == count and all(
        isinstance(returned.owner, _COMBINERS)
        and type(returned.owner) is type(body[0])
        and set(returned.owner.operands) == set(block.args[index::count])
        for index, returned in enumerate(terminator.operands)
    )


def _scatter(op: hlo.ScatterOp, rule: RuleBuilder) -> None:
    numbers, count = op.scatter_dimension_numbers.data, len(op.results)
    table, indices, updates = rule.operand_shapes[count - 1 : count + 2]
    combined = Kind.REDUCTION if _combines_alike(op) else Kind.NEED_REPLICATION
    partly_written = Kind.PASS_THROUGH if rule.is_exact else Kind.NEED_REPLICATION

    def factor(size: int, table: int | None, indices: int | None, update: int | None, kind: Kind) -> None:
        rule.factor(size, [table] * count + [indices] + [update] * count, table, kind)

    for dim, size, table_dim, indices_dim in _slice_dims(numbers, table, updates):
        # Unlike a gather's, a scatter's start is not clamped: it can shift a window as wide as the table.
        can_shift = rule.is_exact and table_dim in numbers.scatter_dims_to_operand_dims
        if table_dim is None:
            factor(size, None, indices_dim, dim, combined)
        elif table[table_dim] == size and not can_shift:
            factor(size, table_dim, indices_dim, dim, Kind.PASS_THROUGH)
        else:
            factor(table[table_dim], table_dim, None, None, partly_written)
            factor(size, None, None, dim, Kind.NEED_REPLICATION)
    for dim in numbers.inserted_window_dims:
        factor(table[dim], dim, None, None, Kind.PASS_THROUGH)
    if (dim := numbers.index_vector_dim) < len(indices):
        factor(indices[dim], None, dim, None, Kind.NEED_REPLICATION)


RULES: dict[type[Operation], RuleFunction] = {
    hlo.DynamicSliceOp: _dynamic_slice,
    hlo.DynamicUpdateSliceOp: _dynamic_update_slice,
    hlo.GatherOp: _gather,
    hlo.ScatterOp: _scatter,
}
