"""Turns the axes on a tensor's dimensions into axes on an op's factors, and back.

A dimension of size 8 that is made of factors of sizes 2 and 4, sharded on an axis "x" of size 4, gives
"x":(1)2 to the first factor and "x":(2)2 to the second.
"""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from shardpass.sharding.axes import joined
from shardpass.sharding.layout import Axes, Axis, shard_count
from shardpass_dialects.sdy.values import TensorMapping


class Projection(NamedTuple):
    axes: dict[int, Axes]
    """For each factor of the tensor, the axes that shard it."""
    overflow: dict[int, Axes]
    """Axes that cut across factors, under the factor that they do not divide. The factors after it get none."""


def split_dividing(axes: Axes, size: int) -> tuple[Axes, Axes]:
    """The longest prefix of `axes` whose shards divide `size`, and the rest."""
    for index, axis in enumerate(axes):
        common = math.gcd(size, axis.size)
        if common == 1 < axis.size:
            return axes[:index], axes[index:]
        if common < axis.size:
            rest = Axis(axis.name, axis.pre_size * common, axis.size // common)
            return (*axes[:index], axis._replace(size=common)), (rest, *axes[index + 1 :])
        size //= axis.size
    return axes, ()


def project(dims: Sequence[Axes], mapping: TensorMapping, factor_sizes: Sequence[int]) -> Projection:
    """A dimension's minor-most factor takes whatever axes are left, even if they make it uneven."""
    projection = Projection({}, {})
    for axes, (*major, minor) in zip(dims, mapping, strict=True):
        for factor in major:
            projection.axes[factor], axes = split_dividing(axes, factor_sizes[factor])
            if axes and shard_count(projection.axes[factor]) < factor_sizes[factor]:
                projection.overflow[factor], axes = axes, ()
        projection.axes[minor] = axes
    return projection


def unproject(
    axes: Mapping[int, Axes] | Sequence[Axes],
    mapping: TensorMapping,
    factor_sizes: Sequence[int],
    overflow: Mapping[int, Axes] | None = None,
) -> tuple[Axes, ...]:
    """Axes that follow a factor that is not fully sharded are dropped: their shards would not be contiguous."""
    dims = []
    for factors in mapping:
        dim: Axes = ()
        for factor in factors:
            dim = joined(dim, axes[factor])
            if shard_count(axes[factor]) < factor_sizes[factor]:
                dim = joined(dim, overflow.get(factor, ()) if overflow else ())
                break
        dims.append(dim)
    return tuple(dims)
