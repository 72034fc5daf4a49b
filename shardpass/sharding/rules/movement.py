"""Rules of ops that map or rearrange elements."""

import math
from collections.abc import Iterator

from xdsl.ir import Operation, SSAValue

from shardpass.sharding.rules.builder import Kind, RuleBuilder, RuleFunction, differing, unrelated
from shardpass_dialects import sdy
from shardpass_dialects import stablehlo as hlo
from shardpass_dialects.tensors import Shape, ints


def elementwise(_op: Operation, rule: RuleBuilder) -> None:
    rule.pointwise(rule.result_shapes[0])


def _bitcast_convert(_op: hlo.BitcastConvertOp, rule: RuleBuilder) -> None:
    """The side with the narrower elements has one more dimension, over the parts of a wide element."""
    (source,), (target,) = rule.operand_shapes, rule.result_shapes
    rule.pointwise(min(source, target, key=len))
    if len(source) > len(target):
        rule.factor(source[-1], len(target), None, Kind.NEED_REPLICATION)
    elif len(source) < len(target):
        rule.factor(target[-1], None, len(source), Kind.NEED_REPLICATION)


def _broadcast_in_dim(op: hlo.BroadcastInDimOp, rule: RuleBuilder) -> None:
    sources = {target: source for source, target in enumerate(ints(op.broadcast_dimensions))}
    for dim, size in enumerate(rule.result_shapes[0]):
        source = sources.get(dim)
        if source is not None and rule.operand_shapes[0][source] != size:
            rule.factor(1, [source], None, rule.unshared)
            source = None
        rule.factor(size, [source], dim)


def _broadcast(op: hlo.BroadcastOp, rule: RuleBuilder) -> None:
    added = len(ints(op.broadcast_sizes))
    for dim, size in enumerate(rule.result_shapes[0]):
        rule.factor(size, dim - added if dim >= added else None, dim)


def _transpose(op: hlo.TransposeOp, rule: RuleBuilder) -> None:
    for dim, source in enumerate(ints(op.permutation)):
        rule.factor(rule.result_shapes[0][dim], source, dim)


def _reverse(op: hlo.ReverseOp, rule: RuleBuilder) -> None:
    rule.pointwise(rule.result_shapes[0], ints(op.dimensions), Kind.PERMUTATION)


def _slice(_op: hlo.SliceOp, rule: RuleBuilder) -> None:
    shape = rule.operand_shapes[0]
    rule.pointwise(shape, differing(shape, rule.result_shapes[0]), Kind.PERMUTATION, blocked=rule.is_conservative)


def _pad(op: hlo.PadOp, rule: RuleBuilder) -> None:
    shape = rule.operand_shapes[0]
    moved = differing(shape, rule.result_shapes[0])
    if rule.is_exact:  # padding can shift a dimension and keep its size
        amounts = zip(ints(op.edge_padding_low), ints(op.interior_padding), strict=True)
        moved += [dim for dim, amount in enumerate(amounts) if any(amount)]
    rule.pointwise(shape, moved, Kind.PERMUTATION, blocked=rule.is_conservative)


def _joins_slices(op: hlo.ConcatenateOp) -> bool:
    """Whether the operands are all slices, or are one value and slices of it, as in a roll."""

    def unsliced(value: SSAValue) -> SSAValue:
        return value.owner.operand if isinstance(value.owner, hlo.SliceOp) else value

    is_slice = [isinstance(operand.owner, hlo.SliceOp) for operand in op.operands]
    return all(is_slice) or (any(is_slice) and len(set(map(unsliced, op.operands))) == 1)


def _concatenate(op: hlo.ConcatenateOp, rule: RuleBuilder) -> None:
    kind = Kind.PERMUTATION if rule.is_exact or _joins_slices(op) else Kind.NEED_REPLICATION
    for dim, size in enumerate(rule.result_shapes[0]):
        if dim != op.dimension.value.data:
            rule.factor(size, dim, dim)
        elif not rule.is_conservative:
            rule.factor(size, dim, dim, kind)


class _Cursor:
    """Walks a shape from major to minor, taking one factor at a time."""

    def __init__(self, shape: Shape) -> None:
        self._shape = shape
        self.dim = 0
        self.taken = 1

    @property
    def left(self) -> int:
        """What remains of the current dimension, or 0 at the end."""
        return math.prod(self._shape[: self.dim + 1]) // self.taken if self.dim < len(self._shape) else 0

    def take(self, size: int) -> int:
        """Gives the dimension that the factor is in."""
        dim = self.dim
        self.dim += size == self.left
        self.taken *= size
        return dim


def _catch_up(behind: _Cursor, ahead: _Cursor) -> int:
    """The next factor of the side that is behind: one that draws level if possible, or else spares a common one."""
    gap, remainder = divmod(ahead.taken, behind.taken)
    if not remainder and behind.left % gap == 0:
        return gap
    common = math.gcd(behind.left, ahead.left or 1)
    return behind.left // common if behind.left > common else behind.left


def _reshape_factors(source_shape: Shape, target_shape: Shape) -> Iterator[tuple[int, int | None, int | None]]:
    """Sizes and dimensions. The two sides share a factor only where they have covered equally many elements."""
    source, target = _Cursor(source_shape), _Cursor(target_shape)
    while source.left or target.left:
        if source.left == 1:
            yield 1, source.take(1), None
        elif target.left == 1:
            yield 1, None, target.take(1)
        elif source.taken < target.taken:
            yield (size := _catch_up(source, target)), source.take(size), None
        elif target.taken < source.taken:
            yield (size := _catch_up(target, source)), None, target.take(size)
        elif (size := math.gcd(source.left, target.left)) > 1:
            yield size, source.take(size), target.take(size)
        else:
            yield source.left, source.take(source.left), None
            yield target.left, None, target.take(target.left)


def _reshape(_op: hlo.ReshapeOp, rule: RuleBuilder) -> None:
    if 0 not in rule.result_shapes[0]:
        for size, source, target in _reshape_factors(rule.operand_shapes[0], rule.result_shapes[0]):
            rule.factor(size, [source], target, rule.unshared if None in (source, target) else Kind.PASS_THROUGH)


RULES: dict[type[Operation], RuleFunction] = {
    hlo.ElementwiseOp: elementwise,
    hlo.MapOp: elementwise,
    sdy.ShardingConstraintOp: elementwise,
    hlo.BitcastConvertOp: _bitcast_convert,
    hlo.BroadcastInDimOp: _broadcast_in_dim,
    hlo.BroadcastOp: _broadcast,
    hlo.ConcatenateOp: _concatenate,
    hlo.GetDimensionSizeOp: unrelated,
    hlo.PadOp: _pad,
    hlo.ReshapeOp: _reshape,
    hlo.ReverseOp: _reverse,
    hlo.SliceOp: _slice,
    hlo.TransposeOp: _transpose,
}
