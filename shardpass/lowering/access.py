"""Which elements of its operands an op reads for one element of its result. Fusion and kernels both follow this."""

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from xdsl.ir import Operation

from shardpass.lowering import affine
from shardpass.lowering.affine import ZERO, Affine, Index
from shardpass_dialects import kernel
from shardpass_dialects import stablehlo as hlo
from shardpass_dialects.tensors import Shape, ints, shape_of


def assemble(rank: int, *parts: tuple[Sequence[int], Sequence[Affine]]) -> Index:
    """An index from (dimensions, their coordinates) pairs. Other dimensions are at zero."""
    placed = {dim: value for dims, values in parts for dim, value in zip(dims, values, strict=True)}
    return tuple(placed.get(dim, ZERO) for dim in range(rank))


def other_dims(rank: int, *taken: Sequence[int]) -> list[int]:
    return [dim for dim in range(rank) if not any(dim in dims for dims in taken)]


@functools.lru_cache(1 << 12)
def reshaped(index: Index, source: Shape, target: Shape) -> Index:
    """Treats each run of dimensions with the same product on both sides alone, so that the runs stay independent."""
    source_ends, target_ends = (
        {math.prod(shape[:end]): end for end in range(len(shape) + 1)} for shape in (source, target)
    )
    result = [ZERO] * target_ends[1]
    for first, last in itertools.pairwise(sorted(source_ends.keys() & target_ends.keys())):
        run = slice(source_ends[first], source_ends[last])
        position = affine.flatten(index[run], source[run])
        result += affine.unflatten(position, target[target_ends[first] : target_ends[last]])
    return tuple(result)


def _broadcast(op: hlo.BroadcastInDimOp, index: Index) -> Index:
    mapped = zip(ints(op.broadcast_dimensions), shape_of(op.operand), strict=True)
    return tuple(ZERO if size == 1 else index[dim] for dim, size in mapped)


def _reverse(op: hlo.ReverseOp, index: Index) -> Index:
    dims, shape = ints(op.dimensions), shape_of(op.operand)
    return tuple(affine.scale(at, -1, shape[dim] - 1) if dim in dims else at for dim, at in enumerate(index))


def _windows(op: kernel.WindowsOp, index: Index) -> Index:
    rank = len(index) // 2
    steps = zip(index[:rank], ints(op.strides), index[rank:], ints(op.dilations), strict=True)
    return tuple(affine.weighted_sum([(window, stride), (tap, dilation)]) for window, stride, tap, dilation in steps)


class View(NamedTuple):
    """An op whose every element is one element of its operand."""

    source: Callable[[Any, Index], Index]
    reads_all: bool


VIEWS: dict[type[Operation], View] = {
    hlo.BroadcastInDimOp: View(_broadcast, True),
    hlo.ReshapeOp: View(lambda op, index: reshaped(index, shape_of(op.result), shape_of(op.operand)), True),
    hlo.TransposeOp: View(lambda op, index: assemble(len(index), (ints(op.permutation), index)), True),
    hlo.ReverseOp: View(_reverse, True),
    hlo.SliceOp: View(
        lambda op, index: tuple(map(affine.scale, index, ints(op.strides), ints(op.start_indices))), False
    ),
    kernel.WindowsOp: View(_windows, False),
}

Guard = tuple[Affine, int]
"""Holds when 0 <= the expression < the bound."""


def pad_source(op: hlo.PadOp, index: Index) -> tuple[Index, list[Guard]]:
    """The operand's element, and the conditions under which it is read in place of the padding value."""
    source, guards = [], []
    amounts = zip(shape_of(op.operand), ints(op.edge_padding_low), ints(op.interior_padding), strict=True)
    for at, (size, low, gap) in zip(index, amounts, strict=True):
        position, phase = affine.divide(affine.shift(at, -low), gap + 1)
        source.append(position)
        guards += [(position, size), (phase, 1)]
    return tuple(source), guards


def concatenate_sources(op: hlo.ConcatenateOp, index: Index) -> list[Index]:
    """For each operand, the element that is read if `index` falls in that operand."""
    dim = op.dimension.value.data
    starts = itertools.accumulate((shape_of(part)[dim] for part in op.inputs[:-1]), initial=0)
    return [(*index[:dim], affine.shift(index[dim], -start), *index[dim + 1 :]) for start in starts]


def reduced_shape(op: hlo.ReduceOp) -> Shape:
    return tuple(shape_of(op.operands[0])[dim] for dim in sorted(ints(op.dimensions)))


def reduce_source(op: hlo.ReduceOp, index: Index, reduced: Index) -> Index:
    dims, rank = sorted(ints(op.dimensions)), len(index) + len(reduced)
    return assemble(rank, (other_dims(rank, dims), index), (dims, reduced))


class Side(NamedTuple):
    """The dimensions of one operand of a matrix product, by their role."""

    shape: Shape
    batch: Sequence[int]
    free: Sequence[int]
    contracted: Sequence[int]

    def sizes(self, dims: Sequence[int]) -> Shape:
        return tuple(self.shape[dim] for dim in dims)

    def count(self, dims: Sequence[int]) -> int:
        return math.prod(self.sizes(dims))

    def source(self, batch: Affine, free: Affine, contracted: Affine) -> Index:
        """The element at one flat position in each group of dimensions."""
        groups = zip((self.batch, self.free, self.contracted), (batch, free, contracted), strict=True)
        return assemble(len(self.shape), *((dims, affine.unflatten(at, self.sizes(dims))) for dims, at in groups))


def sides_of(op: hlo.DotGeneralOp) -> tuple[Side, Side]:
    lhs_batch, rhs_batch, lhs_contracted, rhs_contracted = op.dot_dimension_numbers.data

    def side(shape: Shape, batch: Sequence[int], contracted: Sequence[int]) -> Side:
        return Side(shape, batch, other_dims(len(shape), batch, contracted), contracted)

    return side(shape_of(op.lhs), lhs_batch, lhs_contracted), side(shape_of(op.rhs), rhs_batch, rhs_contracted)


def start_sources(shape: Shape, index_vector_dim: int, batch: Index) -> list[Index]:
    """Where a gather or a scatter finds each component of the start index for `batch`, in indices of `shape`."""
    if index_vector_dim == len(shape):
        return [batch]
    components = map(affine.constant, range(shape[index_vector_dim]))
    return [(*batch[:index_vector_dim], component, *batch[index_vector_dim:]) for component in components]


def batching_coordinates(dims: Sequence[int], index_vector_dim: int, batch: Index) -> list[Affine]:
    """The coordinates that `batch` has along `dims`, which are dimensions of the indices."""
    return [batch[dim - (dim > index_vector_dim)] for dim in dims]
