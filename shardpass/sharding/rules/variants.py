"""Rules of ops that are another spelling of a common one: with sizes as operands, or with implicit broadcasts."""

from xdsl.ir import Operation

from shardpass.sharding.rules import indexing, movement, reductions
from shardpass.sharding.rules.builder import Kind, RuleBuilder, RuleFunction, differing, unrelated
from shardpass.sharding.rules.einsum import Einsum
from shardpass_dialects import chlo
from shardpass_dialects import stablehlo as hlo
from shardpass_dialects.chlo.broadcasting import BroadcastingOp


def _only_propagates(function: RuleFunction) -> RuleFunction:
    """For an op whose operands or body state global sizes, so that it cannot run on shards as it is."""
    return lambda op, rule: None if rule.is_exact else function(op, rule)


def _resized(_op: Operation, rule: RuleBuilder) -> None:
    shape = rule.operand_shapes[0]
    resized = differing(shape, rule.result_shapes[0])
    for dim, size in enumerate(shape):
        rule.factor(size, [dim], dim, Kind.PERMUTATION if dim in resized else Kind.PASS_THROUGH)


def _broadcasting(op: BroadcastingOp, rule: RuleBuilder) -> None:
    sources = [{target: source for source, target in enumerate(dims)} for dims in op.operand_dims()]
    for dim, size in enumerate(rule.result_shapes[0]):
        pairs = zip(sources, rule.operand_shapes, strict=True)
        rule.factor(size, [own[dim] if dim in own and shape[own[dim]] == size else None for own, shape in pairs], dim)


def _einsum(op: hlo.EinsumOp | hlo.UnaryEinsumOp, rule: RuleBuilder) -> None:
    operands, _, result = op.einsum_config.data.partition("->")
    summed = "".join(letter for letter in operands if letter.isalpha() and letter not in result)
    Einsum(op.einsum_config.data, reduction=summed)(op, rule)


def _torch_index_select(op: hlo.TorchIndexSelectOp, rule: RuleBuilder) -> None:
    (table, index), selected, batch = rule.operand_shapes, op.dim.value.data, op.batch_dims.value.data
    sources: list[tuple[int | None, int | None]] = [(dim, dim if dim < batch else None) for dim in range(selected)]
    sources += [(None, dim) for dim in range(batch, len(index))]
    sources += [(dim, None) for dim in range(selected + 1, len(table))]
    for dim, size in enumerate(rule.result_shapes[0]):
        rule.factor(size, sources[dim], dim)


def _ragged_dot(op: chlo.RaggedDotOp, rule: RuleBuilder) -> None:
    """The group sizes count along the whole of the ragged dimension, and may differ along those before it."""
    numbers, (lhs, rhs, groups) = op.ragged_dot_dimension_numbers.data, rule.operand_shapes
    product = hlo.DotDimensionNumbers(*numbers[:4])
    whole = range(len(lhs)) if len(groups) > 1 else numbers.lhs_ragged_dimensions
    kept = [pair for pair in reductions.kept_dims(product, lhs, rhs) if pair[1] not in numbers.rhs_group_dimensions]
    result = rule.result_shapes[0]
    for dim, sources in enumerate(kept, len(result) - len(kept)):
        rule.factor(result[dim], sources, dim, Kind.NEED_REPLICATION if sources[0] in whole else Kind.PASS_THROUGH)
    for sources in zip(product.lhs_contracting_dimensions, product.rhs_contracting_dimensions, strict=True):
        rule.factor(lhs[sources[0]], sources, None, Kind.NEED_REPLICATION if sources[0] in whole else Kind.REDUCTION)


def _scan(op: chlo.ScanOp, rule: RuleBuilder) -> None:
    """Only a body that works element by element is known to keep dimensions apart."""
    *body, _ = op.body.block.ops
    shapes, scanned = rule.operand_shapes + rule.result_shapes, op.dimension.value.data
    shape = max(shapes, key=len, default=())
    step = shape[:scanned] + shape[scanned + 1 :]
    if all(isinstance(inner, hlo.ElementwiseOp) for inner in body) and set(shapes) == {shape, step}:
        for dim, size in enumerate(shape):
            places = [dim if own == shape else None if dim == scanned else dim - (dim > scanned) for own in shapes]
            kind = Kind.NEED_REPLICATION if dim == scanned else Kind.PASS_THROUGH
            rule.factor(size, places[: len(op.operands)], places[len(op.operands) :], kind)


RULES: dict[type[Operation], RuleFunction] = {
    BroadcastingOp: _broadcasting,
    chlo.ConstantLikeOp: movement.elementwise,
    chlo.RaggedDotOp: _ragged_dot,
    chlo.ScanOp: _only_propagates(_scan),
    hlo.DynamicBroadcastInDimOp: _only_propagates(movement.RULES[hlo.BroadcastInDimOp]),
    hlo.DynamicConvOp: _only_propagates(reductions.RULES[hlo.ConvolutionOp]),
    hlo.DynamicGatherOp: _only_propagates(indexing.RULES[hlo.GatherOp]),
    hlo.DynamicIotaOp: unrelated,
    hlo.DynamicPadOp: _only_propagates(_resized),
    hlo.DynamicReshapeOp: _only_propagates(movement.RULES[hlo.ReshapeOp]),
    hlo.EinsumOp: _einsum,
    hlo.RealDynamicSliceOp: _only_propagates(_resized),
    hlo.SetDimensionSizeOp: _only_propagates(movement.elementwise),
    hlo.TorchIndexSelectOp: _torch_index_select,
    hlo.UnaryEinsumOp: _einsum,
}
