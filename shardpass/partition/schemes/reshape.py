"""Reshapes, including those whose shards have different borders before and after."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from xdsl.ir import Operation, SSAValue

from shardpass.partition.ranges.plan import Exchange, dealt, plan_exchange
from shardpass.partition.schemes.base import Factors, Scheme, Split
from shardpass.partition.schemes.site import Site
from shardpass.sharding.axes import joined
from shardpass.sharding.cost import FREE, Cost
from shardpass.sharding.layout import Axes, Layout, shard_count
from shardpass.sharding.projection import project, split_dividing
from shardpass_dialects.tensors import Shape, shape_of


class _Group(NamedTuple):
    """Dimensions of the operand that hold the same elements as some dimensions of the result."""

    operand: slice
    result: slice


class _Recut(NamedTuple):
    """Seen as three dimensions with a group in the middle, the shard gets other borders in that one."""

    axes: Axes
    shape: Shape
    exchange: Exchange


class Reshape(Scheme):
    """If axes do not divide the major factor of a group, each side still holds a range of the flattened group."""

    moves = "reshapes across the shards of"

    def configure(self, op: Operation) -> None:
        self.linear = [(0,)]
        before, after = (info.shape for info in self.tensors)
        majors = [{dim[0]: index for index, dim in enumerate(mapping)} for mapping in self.mappings]
        self.groups: dict[int, _Group] = {}
        for factor in sorted((self.even - self.whole) & majors[0].keys() & majors[1].keys(), key=majors[0].__getitem__):
            first, start = majors[0][factor], majors[1][factor]
            ends = ((i, j) for i in range(first + 1, len(before) + 1) for j in range(start + 1, len(after) + 1))
            last, stop = next((i, j) for i, j in ends if math.prod(before[:i]) == math.prod(after[:j]))
            self.groups[factor] = _Group(slice(first, last), slice(start, stop))
        self.exchanged = set(self.groups)
        self.even -= self.exchanged

    def projected(self, port: int, layout: Layout) -> Factors:
        overflow = project(layout.dims, tuple(self.mappings[port]), self.sizes).overflow
        factors = enumerate(super().projected(port, layout))
        return tuple(joined(axes, overflow.get(f, ())) if f in self.groups else axes for f, axes in factors)

    def evident(self, layouts: Sequence[Layout]) -> Factors:
        """Axes that lead a group on both sides all belong to its major factor, even those beyond its size."""
        (operand, result), factors = layouts, list(self.unsplit)
        for factor, group in self.groups.items():
            if (axes := operand.dims[group.operand.start]) == result.dims[group.result.start]:
                factors[factor] = axes
        return self.merged(self.unsplit, tuple(factors))

    def without_exchange(self, factors: Factors) -> Factors:
        return tuple(
            split_dividing(axes, self.sizes[f])[0] if f in self.groups else axes for f, axes in enumerate(factors)
        )

    def _recuts(self, split: Split) -> Iterator[_Recut]:
        """The last group goes first, so that all ahead of a group still has the operand's shape."""
        before, after = (self.local(split, port).shape for port in range(2))
        for factor, group in reversed(self.groups.items()):
            if self.sizes[factor] % (count := shard_count(split.factors[factor])):
                shape = tuple(
                    map(math.prod, (before[: group.operand.start], before[group.operand], after[group.result.stop :]))
                )
                elements = range(math.prod(self.tensors[0].shape[group.operand]))
                wanted = dealt([(0, elements)], count, math.prod(after[group.result]))
                yield _Recut(split.factors[factor], shape, plan_exchange(wanted, [shape[1]]))

    def traffic(self, split: Split) -> Cost:
        return sum(
            (cut.exchange.cost(self.tensors[0]._replace(shape=cut.shape), 1) for cut in self._recuts(split)), FREE
        )

    def localize(self, site: Site) -> Sequence[SSAValue] | None:
        (x,) = site.operands
        for axes, shape, exchange in self._recuts(site.split):
            x = site.along(1, axes).exchange(exchange, [site.builder.reshape(x, shape)], shape)
        return None if x is site.operands[0] else [site.builder.reshape(x, shape_of(site.op.results[0]))]
