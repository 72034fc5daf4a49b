"""What every op shares: from axes on its factors to layouts on its tensors, and back."""

import math
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from xdsl.ir import Operation, SSAValue

from shardpass.partition.shardings import normal
from shardpass.sharding.axes import is_prefix, prefix_clear_of
from shardpass.sharding.cost import FREE, Cost
from shardpass.sharding.layout import Axes, Axis, Layout, shard_count
from shardpass.sharding.projection import project, split_dividing, unproject
from shardpass_dialects.sdy import Mesh, OpShardingRule
from shardpass_dialects.tensors import TensorInfo

if TYPE_CHECKING:
    from shardpass.partition.schemes.site import Site

Factors = tuple[Axes, ...]
"""The axes that shard each factor of an op."""


class Split(NamedTuple):
    """One way to divide the work of an op among devices."""

    mesh: Mesh
    factors: Factors
    partial: Axes = ()
    """Axes along which some operands are partial sums, and the results stay so."""
    carriers: tuple[int, ...] = ()
    """Those operands."""

    def axes_on(self, factors: Iterable[int]) -> Axes:
        return tuple(axis for factor in sorted(factors) for axis in self.factors[factor])


_UNSPLIT = Split(Mesh(), ())


@dataclass(frozen=True, eq=False)
class Strategy:
    """A split, the layouts on which it computes, and what the op itself sends."""

    operands: tuple[Layout, ...]
    results: tuple[Layout, ...]
    split: Split = _UNSPLIT
    traffic: Cost = FREE
    exchanges: bool = False

    @property
    def layouts(self) -> tuple[Layout, ...]:
        """By port."""
        return self.operands + self.results


class Scheme:
    """The ways to compute one form of op on shards.

    By itself it serves any op whose local form is the same op on smaller tensors. A subclass sorts the op's
    factors into the sets below, and says what a split costs and how it is written.
    """

    sums = "sums over"
    """How a reason says what the op does to a `summed` factor."""
    moves = "moves elements along"
    """And to an `exchanged` one."""
    follows_operands = False
    """Whether to reshard the result rather than operands that agree, even at equal cost."""

    def __init__(self, rule: OpShardingRule, tensors: Sequence[TensorInfo]) -> None:
        self.sizes = list(rule.factor_sizes)
        self.tensors = tensors
        """The global operands, then the results. A port is an index into these."""
        self.mappings = [list(mapping) for mapping in (*rule.operands, *rule.results)]
        self.operand_count = len(rule.operands)
        self.whole = {*rule.need_replication, *rule.permutation, *rule.reduction}
        """Factors that must not be sharded, unless they are also in one of the next two sets."""
        self.summed: set[int] = set()
        """Factors whose sharding makes the results partial sums."""
        self.exchanged: set[int] = set()
        """Factors whose sharding makes the op itself communicate."""
        self.even = {factor for mapping in self.mappings for dim in mapping if len(dim) > 1 for factor in dim}
        """Factors whose shards can have no padding."""
        self.linear: Sequence[tuple[int, ...]] = ()
        """Groups of operands in which the op is linear, so that partial sums can pass through it."""
        self.accumulators: tuple[int, ...] = ()
        """Operands that are added to the result, and so must be partial sums wherever it is."""
        self._strategies: dict[Split, Strategy] = {}

    # For subclasses

    @classmethod
    def facts(cls, op: Operation) -> Hashable:
        """What `configure` reads, beyond the op's types and properties."""
        return None

    def configure(self, op: Operation) -> None:
        """Called once, with any op of this form."""

    def traffic(self, split: Split) -> Cost:
        """Called only if the split needs an exchange."""
        return FREE

    def without_exchange(self, factors: Factors) -> Factors:
        return tuple(() if factor in self.exchanged else axes for factor, axes in enumerate(factors))

    def burden(self, strategy: Strategy) -> int:
        """What must not grow for the sake of sending fewer bytes."""
        return 0

    def is_asked_for(self, split: Split, annotated: Sequence[Layout]) -> bool:
        """Whether a split that merges the annotated layouts should set the limit on the burden."""
        return True

    def localize(self, site: "Site") -> Sequence[SSAValue] | None:
        """The local results, or None if the op can stay. Its operands and results have their local types already."""
        return None

    def factor_of(self, port: int, dim: int) -> int:
        return self.mappings[port][dim][0]

    def isolate(self, port: int, dim: int) -> None:
        """Keeps a dimension of one tensor whole, by giving it a factor of its own."""
        self.whole.add(len(self.sizes))
        self.mappings[port][dim] = (len(self.sizes),)
        self.sizes.append(self.tensors[port].shape[dim])

    def local(self, split: Split, port: int) -> TensorInfo:
        info = self.tensors[port]
        return info._replace(shape=Layout(split.mesh, self._dims(split.factors, port)).local_shape(info.shape))

    def local_work(self, split: Split) -> int:
        """The points in a device's share of the iteration space."""
        return math.prod(-(-size // shard_count(axes)) for size, axes in zip(self.sizes, split.factors, strict=True))

    # From layouts to splits

    @cached_property
    def shardable(self) -> list[int]:
        used = {factor for mapping in self.mappings for dim in mapping for factor in dim}
        allowed = (used - self.whole) | self.summed | self.exchanged
        return sorted(factor for factor in allowed if self.sizes[factor] > 0)

    @property
    def unsplit(self) -> Factors:
        return ((),) * len(self.sizes)

    def projected(self, port: int, layout: Layout) -> Factors:
        axes = project(layout.dims, tuple(self.mappings[port]), self.sizes).axes
        return tuple(axes.get(factor, ()) for factor in range(len(self.sizes)))

    def merged(self, first: Factors, second: Factors) -> Factors:
        """`first`, sharded further by as much of `second` as is legal."""
        if first == second or not any(second):
            return first
        factors = list(first)
        for factor in self.shardable:
            if second[factor] and is_prefix(factors[factor], second[factor]):
                taken = [axis for other, axes in enumerate(factors) if other != factor for axis in axes]
                axes = prefix_clear_of(second[factor], taken)
                factors[factor] = split_dividing(axes, self.sizes[factor])[0] if factor in self.even else axes
        while self.even and (scattered := self._scattered(factors)) is not None:
            factors[scattered] = ()
        return tuple(factors)

    def _scattered(self, factors: Sequence[Axes]) -> int | None:
        """A factor whose shards are not contiguous, because it follows one that is not fully sharded."""
        for dim in (dim for mapping in self.mappings for dim in mapping if len(dim) > 1):
            is_contiguous = True
            for factor in dim:
                if factors[factor] and not is_contiguous:
                    return factor
                is_contiguous &= shard_count(factors[factor]) == self.sizes[factor]
        return None

    def splits(self, mesh: Mesh, factors: Factors, unreduced: Axes) -> list[Split]:
        """Those that leave the rest of `unreduced` in the operands of a linear group."""
        used = [axis for axes in factors for axis in axes]
        partial = tuple(axis for axis in unreduced if _is_clear(axis, used))
        return [Split(mesh, factors, partial, group) for group in self.linear if partial]

    def evident(self, layouts: Sequence[Layout]) -> Factors:
        """The axes that the layouts of all ports together put on a factor, where no single projection shows them."""
        return self.unsplit

    def match(self, layouts: Sequence[Layout]) -> Strategy | None:
        """The strategy that computes on exactly these layouts of the ports, if there is one."""
        factors, mesh = self.evident(layouts), max((layout.mesh for layout in layouts), key=lambda mesh: len(mesh.axes))
        for port, layout in enumerate(layouts):
            if layout.mesh == mesh and any(layout.dims):
                factors = self.merged(factors, self.projected(port, layout))
        splits = [Split(mesh, factors)]
        for layout in layouts[: self.operand_count]:
            splits += self.splits(mesh, factors, layout.unreduced) if layout.mesh == mesh else []
        strategies = map(self.strategy, splits)
        return next((one for one in strategies if one.layouts == tuple(layouts)), None)

    # From splits to layouts

    def _dims(self, factors: Factors, port: int) -> tuple[Axes, ...]:
        return unproject(factors, tuple(self.mappings[port]), self.sizes)

    def strategy(self, split: Split) -> Strategy:
        """The factors of `split` must be legal, as those from `merged` are."""
        if (known := self._strategies.get(split)) is not None:
            return known
        summed, layouts = split.axes_on(self.summed), []
        for port in range(len(self.tensors)):
            is_result = port >= self.operand_count
            unreduced = summed if is_result or port in self.accumulators else ()
            unreduced += split.partial if is_result or port in split.carriers else ()
            layouts.append(normal(Layout(split.mesh, self._dims(split.factors, port), unreduced)))
        exchanges = bool(self.exchanged) and split.factors != self.without_exchange(split.factors)
        operands, results = tuple(layouts[: self.operand_count]), tuple(layouts[self.operand_count :])
        known = Strategy(operands, results, split, self.traffic(split) if exchanges else FREE, exchanges)
        return self._strategies.setdefault(split, known)


def _is_clear(axis: Axis, others: Iterable[Axis]) -> bool:
    return prefix_clear_of((axis,), others) == (axis,)


def pointwise_rule(operands: Sequence[TensorInfo], results: Sequence[TensorInfo]) -> OpShardingRule:
    """Dimension i of every tensor is factor i."""
    mappings = [tuple((dim,) for dim in range(len(info.shape))) for info in (*operands, *results)]
    return OpShardingRule(results[0].shape, tuple(mappings[: len(operands)]), tuple(mappings[len(operands) :]))


def opaque_rule(operands: Sequence[TensorInfo], results: Sequence[TensorInfo]) -> OpShardingRule:
    """Nothing can be sharded."""
    mappings = [((0,),) * len(info.shape) for info in (*operands, *results)]
    return OpShardingRule((1,), tuple(mappings[: len(operands)]), tuple(mappings[len(operands) :]), (), (0,))
