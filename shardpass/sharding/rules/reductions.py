"""Rules of ops that combine many elements into each result: products, reductions, windows and sorts."""

from xdsl.ir import Operation

from shardpass.sharding.rules.builder import Kind, RuleBuilder, RuleFunction, differing
from shardpass_dialects import chlo
from shardpass_dialects import stablehlo as hlo
from shardpass_dialects.tensors import Shape, ints


def kept_dims(numbers: hlo.DotDimensionNumbers, lhs: Shape, rhs: Shape) -> list[tuple[int | None, int | None]]:
    """For each dimension of a product, the dimensions of the two operands that it comes from."""
    lhs_batch, rhs_batch, lhs_contracting, rhs_contracting = numbers
    return [
        *zip(lhs_batch, rhs_batch, strict=True),
        *((dim, None) for dim in range(len(lhs)) if dim not in lhs_batch + lhs_contracting),
        *((None, dim) for dim in range(len(rhs)) if dim not in rhs_batch + rhs_contracting),
    ]


def _product(numbers: hlo.DotDimensionNumbers, rule: RuleBuilder) -> None:
    lhs, rhs = rule.operand_shapes
    for dim, sources in enumerate(kept_dims(numbers, lhs, rhs)):
        rule.factor(rule.result_shapes[0][dim], sources, dim)
    for sources in zip(numbers.lhs_contracting_dimensions, numbers.rhs_contracting_dimensions, strict=True):
        rule.factor(lhs[sources[0]], sources, None, Kind.REDUCTION)


def _dot_general(op: hlo.DotGeneralOp, rule: RuleBuilder) -> None:
    _product(op.dot_dimension_numbers.data, rule)


def _dot(_op: hlo.DotOp, rule: RuleBuilder) -> None:
    _product(hlo.DotDimensionNumbers((), (), (len(rule.operand_shapes[0]) - 1,), (0,)), rule)


def _windowed_dims(op: Operation, *arrays: str) -> set[int]:
    """Where an op has padding, or a value other than 1 in one of the named arrays."""
    present = [ints(array) for name in arrays if (array := getattr(op, name)) is not None]
    dims = {dim for values in present for dim, value in enumerate(values) if value != 1}
    if (padding := getattr(op, "padding", None)) is not None:
        dims.update(dim for dim, amounts in enumerate(padding.array()) if amounts.any())
    return dims


def _spatial_factors(op: hlo.ConvolutionOp, rule: RuleBuilder) -> None:
    numbers = op.dimension_numbers.data
    (lhs, kernel, *_), (result,) = rule.operand_shapes, rule.result_shapes
    dims = (numbers.input_spatial_dimensions, numbers.kernel_spatial_dimensions, numbers.output_spatial_dimensions)
    for index, (lhs_dim, kernel_dim, dim) in enumerate(zip(*dims, strict=True)):
        if rule.is_exact:
            needs_halo = kernel[kernel_dim] != 1 or index in _windowed_dims(op, "window_strides", "lhs_dilation")
            rule.factor(result[dim], [lhs_dim], dim, Kind.PERMUTATION if needs_halo else Kind.PASS_THROUGH)
            continue
        # Shardy reads the input as windows times their width, with the larger of the two major.
        windows = (result[dim], [lhs_dim], dim, Kind.PERMUTATION)
        width = (kernel[kernel_dim], [lhs_dim, kernel_dim], None, Kind.REDUCTION)
        left = lhs[lhs_dim]
        for wanted, operands, results, kind in sorted((windows, width), key=lambda factor: -factor[0]):
            if (size := min(wanted, left)) > 1:
                rule.factor(size, operands, results, kind)
                left //= size


def _convolution(op: hlo.ConvolutionOp, rule: RuleBuilder) -> None:
    numbers, kernel, result = op.dimension_numbers.data, rule.operand_shapes[1], rule.result_shapes[0]
    batch, out_batch = numbers.input_batch_dimension, numbers.output_batch_dimension
    feature, out_feature = numbers.input_feature_dimension, numbers.output_feature_dimension
    kernel_in, kernel_out = numbers.kernel_input_feature_dimension, numbers.kernel_output_feature_dimension
    batch_groups, feature_groups = op.batch_group_count.value.data, op.feature_group_count.value.data
    if batch_groups > 1:
        rule.factor(batch_groups, [batch, kernel_out], out_feature)
    rule.factor(result[out_batch], [batch], out_batch)
    if not rule.is_conservative:
        _spatial_factors(op, rule)
    if feature_groups > 1:
        rule.factor(feature_groups, [feature, kernel_out], out_feature)
    rule.factor(kernel[kernel_in], [feature, kernel_in], None, Kind.REDUCTION)
    if (per_group := result[out_feature] // (batch_groups * feature_groups)) > 1:
        rule.factor(per_group, [None, kernel_out], out_feature)


def _reduce(op: hlo.ReduceOp, rule: RuleBuilder) -> None:
    reduced = ints(op.dimensions)
    for dim, size in enumerate(rule.operand_shapes[0]):
        if dim in reduced:
            rule.factor(size, dim, None, Kind.REDUCTION)
        else:
            rule.factor(size, dim, dim - sum(other < dim for other in reduced))


def _reduce_window(op: hlo.ReduceWindowOp, rule: RuleBuilder) -> None:
    windowed = _windowed_dims(op, "window_dimensions", "window_strides", "base_dilations")
    rule.pointwise(rule.result_shapes[0], windowed, Kind.PERMUTATION, blocked=rule.is_conservative)


def _select_and_scatter(op: hlo.SelectAndScatterOp, rule: RuleBuilder) -> None:
    windowed, blocked = _windowed_dims(op, "window_dimensions", "window_strides"), rule.is_conservative
    for dim, size in enumerate(rule.result_shapes[0]):
        if dim in windowed:
            rule.factor(rule.operand_shapes[1][dim], [None, dim], None, Kind.NEED_REPLICATION, blocked=blocked)
            rule.factor(size, [dim], dim, Kind.PERMUTATION, blocked=blocked)
        else:
            rule.factor(size, dim, dim)


def _sort(op: hlo.SortOp, rule: RuleBuilder) -> None:
    """Axes propagate along the sorted dimension only if there is another to which a partitioner could move them."""
    shape = rule.result_shapes[0]
    sorted_dim = (-1 if op.dimension is None else op.dimension.value.data) % len(shape)
    is_alone = all(size == 1 for dim, size in enumerate(shape) if dim != sorted_dim)
    rule.pointwise(shape, [sorted_dim], Kind.NEED_REPLICATION, blocked=is_alone)


def top_k(_op: Operation, rule: RuleBuilder) -> None:
    shape = rule.operand_shapes[0]
    searched = [len(shape) - 1] if rule.is_exact else differing(shape, rule.result_shapes[0])
    rule.pointwise(shape, searched, Kind.NEED_REPLICATION, blocked=True)


def _batch_norm(
    op: hlo.BatchNormInferenceOp | hlo.BatchNormTrainingOp | hlo.BatchNormGradOp, rule: RuleBuilder
) -> None:
    """Training and its gradient use statistics over all dimensions but the features, so those stay whole."""
    shape, feature = rule.operand_shapes[0], op.feature_index.value.data
    for dim, size in enumerate(shape):
        in_vector = 0 if dim == feature else None
        operands = [dim if len(other) == len(shape) else in_vector for other in rule.operand_shapes]
        results = [dim if len(other) == len(shape) else in_vector for other in rule.result_shapes]
        is_local = dim == feature or isinstance(op, hlo.BatchNormInferenceOp)
        rule.factor(size, operands, results, Kind.PASS_THROUGH if is_local else Kind.NEED_REPLICATION)


RULES: dict[type[Operation], RuleFunction] = {
    hlo.BatchNormGradOp: _batch_norm,
    hlo.BatchNormInferenceOp: _batch_norm,
    hlo.BatchNormTrainingOp: _batch_norm,
    hlo.ConvolutionOp: _convolution,
    hlo.DotGeneralOp: _dot_general,
    hlo.DotOp: _dot,
    hlo.ReduceOp: _reduce,
    hlo.ReduceWindowOp: _reduce_window,
    hlo.SelectAndScatterOp: _select_and_scatter,
    hlo.SortOp: _sort,
    chlo.TopKOp: top_k,
}
