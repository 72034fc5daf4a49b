"""The gradient rule of each op that the frontend writes.

A rule takes the gradient `g` of the op's result, the result `y` and the operands, and gives the gradient of each
operand, with None for one that has none. Gradients that nobody needs are removed as dead code. The rules use only ops
that have rules, so gradients can be differentiated again. At ties and kinks they choose as JAX does.
"""

import itertools
import math
from collections.abc import Callable, Sequence

from xdsl.ir import Operation

from shardpass.frontend import elementwise as ew
from shardpass.frontend.context import builder
from shardpass.frontend.creation import zeros
from shardpass.frontend.manipulation import flip, pad, permute_dims, reshape
from shardpass.frontend.operands import astype
from shardpass.frontend.reductions import prod, sum
from shardpass.frontend.tensor import Tensor, value_in
from shardpass_dialects import chlo, sdy
from shardpass_dialects import stablehlo as hlo
from shardpass_dialects.tensors import ints

Gradients = Sequence[Tensor | None]


def _share(g: Tensor, y: Tensor, *operands: Tensor) -> Gradients:
    """Of maximum and minimum: to the operand that was chosen, or half to each in a tie."""
    share = ew.where(operands[0] == operands[1], g / 2, g)
    return [ew.where(operand == y, share, 0) for operand in operands]


def _power(g: Tensor, y: Tensor, base: Tensor, exponent: Tensor) -> Gradients:
    # 0 ** 0 and 0 ** positive are flat, but the plain formulas give 0 * inf there.
    lowered = ew.where((exponent == 0) & (base == 0), 1, exponent - 1)
    return g * exponent * base**lowered, g * y * ew.log(ew.where(base == 0, 1, base))


def _atan2(g: Tensor, y: Tensor, rise: Tensor, run: Tensor) -> Gradients:
    scale = g / (rise * rise + run * run)
    return scale * run, -scale * rise


_ELEMENTWISE: dict[type[Operation], Callable[..., Gradients]] = {
    hlo.AddOp: lambda g, y, a, b: (g, g),
    hlo.SubtractOp: lambda g, y, a, b: (g, -g),
    hlo.MulOp: lambda g, y, a, b: (g * b, g * a),
    hlo.DivOp: lambda g, y, a, b: (g / b, -g * y / b),
    hlo.RemOp: lambda g, y, a, b: (g, -g * ew.round((a - y) / b)),
    hlo.PowOp: _power,
    hlo.Atan2Op: _atan2,
    hlo.MaxOp: _share,
    hlo.MinOp: _share,
    hlo.SelectOp: lambda g, y, mask, a, b: (None, ew.where(mask, g, 0), ew.where(mask, 0, g)),
    hlo.ConvertOp: lambda g, y, x: [astype(g, x.dtype)],
    hlo.NegOp: lambda g, y, x: [-g],
    hlo.AbsOp: lambda g, y, x: [ew.where(x >= 0, g, -g)],
    hlo.ExpOp: lambda g, y, x: [g * y],
    hlo.Expm1Op: lambda g, y, x: [g * ew.exp(x)],
    hlo.LogOp: lambda g, y, x: [g / x],
    hlo.Log1pOp: lambda g, y, x: [g / (1 + x)],
    hlo.SqrtOp: lambda g, y, x: [g * 0.5 / y],
    hlo.RsqrtOp: lambda g, y, x: [g * -0.5 * y / x],
    hlo.SineOp: lambda g, y, x: [g * ew.cos(x)],
    hlo.CosineOp: lambda g, y, x: [-g * ew.sin(x)],
    hlo.TanOp: lambda g, y, x: [g * (1 + y * y)],
    hlo.TanhOp: lambda g, y, x: [g * (1 + y) * (1 - y)],
    hlo.LogisticOp: lambda g, y, x: [g * y * (1 - y)],
    chlo.ErfOp: lambda g, y, x: [g * (2 / math.sqrt(math.pi)) * ew.exp(-x * x)],
    **dict.fromkeys((hlo.FloorOp, hlo.CeilOp, hlo.RoundNearestEvenOp, hlo.SignOp), lambda g, y, x: [None]),
}


def _broadcast(op: hlo.BroadcastInDimOp, g: Tensor, y: Tensor, x: Tensor) -> Gradients:
    """The frontend's broadcasts keep the order of axes."""
    source_sizes = dict(zip(ints(op.broadcast_dimensions), x.shape, strict=True))
    stretched = [axis for axis, size in enumerate(y.shape) if source_sizes.get(axis, 1) != size]
    return [reshape(sum(g, stretched), x.shape)]


def _inverse(order: Sequence[int]) -> list[int]:
    return sorted(range(len(order)), key=order.__getitem__)


def _slice(op: hlo.SliceOp, g: Tensor, y: Tensor, x: Tensor) -> Gradients:
    if not y.size:
        return [None]
    starts, strides = ints(op.start_indices), ints(op.strides)
    spans = zip(x.shape, starts, y.shape, strides, strict=True)
    rests = [size - (start + (count - 1) * stride + 1) for size, start, count, stride in spans]
    return [Tensor(builder().pad(value_in(g), 0, starts, rests, [stride - 1 for stride in strides]))]


def _pad(op: hlo.PadOp, g: Tensor, y: Tensor, x: Tensor, fill: Tensor) -> Gradients:
    """The frontend's padding is never negative."""
    low, high, interior = ints(op.edge_padding_low), ints(op.edge_padding_high), ints(op.interior_padding)
    edges = zip(low, y.shape, high, interior, strict=True)
    inside = tuple(slice(before, size - after, gap + 1) for before, size, after, gap in edges)
    is_padding = Tensor(builder().pad(value_in(zeros(x.shape, bool)), True, low, high, interior))
    return g[inside], sum(ew.where(is_padding, g, 0))


def _concatenate(op: hlo.ConcatenateOp, g: Tensor, y: Tensor, *parts: Tensor) -> Gradients:
    axis = op.dimension.value.data
    offsets = itertools.accumulate((part.shape[axis] for part in parts), initial=0)
    return [Tensor(builder().slice_dim(value_in(g), axis, start, end)) for start, end in itertools.pairwise(offsets)]


def _dot_general(op: hlo.DotGeneralOp, g: Tensor, y: Tensor, lhs: Tensor, rhs: Tensor) -> Gradients:
    """`g` has the batch axes, then the free axes of `lhs`, then those of `rhs`. The frontend contracts one axis."""
    lhs_batch, rhs_batch, lhs_inner, rhs_inner = op.dot_dimension_numbers.data
    lhs_free = tuple(axis for axis in range(lhs.ndim) if axis not in lhs_batch + lhs_inner)
    rhs_free = tuple(axis for axis in range(rhs.ndim) if axis not in rhs_batch + rhs_inner)
    axes, batches, split = tuple(range(g.ndim)), len(lhs_batch), len(lhs_batch) + len(lhs_free)
    to_lhs = hlo.DotDimensionNumbers(axes[:batches], rhs_batch, axes[split:], rhs_free)
    to_rhs = hlo.DotDimensionNumbers(lhs_batch, axes[:batches], lhs_free, axes[batches:split])
    for_lhs = Tensor(builder().dot_general(value_in(g), value_in(rhs), to_lhs))
    for_rhs = Tensor(builder().dot_general(value_in(lhs), value_in(g), to_rhs))
    return (
        permute_dims(for_lhs, _inverse(lhs_batch + lhs_free + lhs_inner)),
        permute_dims(for_rhs, _inverse(rhs_batch + rhs_inner + rhs_free)),
    )


def _shifted(x: Tensor, axis: int, distance: int) -> Tensor:
    """Moves elements along `axis`, towards its end if `distance` is positive, and fills with ones."""
    widths = [(max(distance, 0), max(-distance, 0)) if each == axis else (0, 0) for each in range(x.ndim)]
    start = max(-distance, 0)
    return pad(x, widths, constant_values=1)[*[slice(None)] * axis, start : start + x.shape[axis]]


def _product_of_others(x: Tensor, axes: Sequence[int]) -> Tensor:
    """By running products from both ends. Dividing the whole product by `x` would fail at zeros."""
    axis, *rest = axes
    before, after = _shifted(x, axis, 1), _shifted(x, axis, -1)
    for doubling in range(max(x.shape[axis] - 2, 0).bit_length()):
        before, after = before * _shifted(before, axis, 2**doubling), after * _shifted(after, axis, -(2**doubling))
    return before * after * _product_of_others(prod(x, axis, keepdims=True), rest) if rest else before * after


def _reduce(op: hlo.ReduceOp, g: Tensor, y: Tensor, x: Tensor, identity: Tensor) -> Gradients:
    axes, combiner = ints(op.dimensions), op.body.block.first_op
    kept = [axis for axis in range(x.ndim) if axis not in axes]

    def spread(reduced: Tensor) -> Tensor:
        return Tensor(builder().broadcast(value_in(reduced), x.shape, kept))

    if isinstance(combiner, hlo.AddOp):
        return spread(g), None
    if isinstance(combiner, hlo.MulOp):
        return spread(g) * _product_of_others(x, axes), None
    is_chosen = x == spread(y)  # of max or min: ties share the gradient
    return ew.where(is_chosen, spread(g / sum(astype(is_chosen, g.dtype), axes)), 0), None


def _constraint(op: sdy.ShardingConstraintOp, g: Tensor, y: Tensor, x: Tensor) -> Gradients:
    return [Tensor(builder().value(sdy.ShardingConstraintOp, [value_in(g)], op.result.type, sharding=op.sharding))]


_STRUCTURAL: dict[type[Operation], Callable[..., Gradients]] = {
    hlo.BroadcastInDimOp: _broadcast,
    hlo.ReshapeOp: lambda op, g, y, x: [reshape(g, x.shape)],
    hlo.TransposeOp: lambda op, g, y, x: [permute_dims(g, _inverse(ints(op.permutation)))],
    hlo.ReverseOp: lambda op, g, y, x: [flip(g, ints(op.dimensions))],
    hlo.SliceOp: _slice,
    hlo.PadOp: _pad,
    hlo.ConcatenateOp: _concatenate,
    hlo.DotGeneralOp: _dot_general,
    hlo.ReduceOp: _reduce,
    sdy.ShardingConstraintOp: _constraint,
}
"""These rules also take the op, for its attributes."""


def operand_gradients(op: Operation, gradient: Tensor) -> Gradients:
    tensors = [gradient, *map(Tensor, (*op.results, *op.operands))]
    return _ELEMENTWISE[type(op)](*tensors) if type(op) in _ELEMENTWISE else _STRUCTURAL[type(op)](op, *tensors)
