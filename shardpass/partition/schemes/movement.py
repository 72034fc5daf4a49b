"""Slices, pads, reverses and concatenates, as exchanges of index ranges along one dimension at a time."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

from xdsl.ir import Operation, SSAValue

from shardpass.partition.ranges.plan import Exchange, dealt, plan_exchange
from shardpass.partition.schemes.base import Factors, Scheme, Split
from shardpass.partition.schemes.site import Site
from shardpass.partition.schemes.views import Box, Fill, Join, View, folded_ops, moved_dims, view_of
from shardpass.sharding.cost import FREE, Cost
from shardpass.sharding.layout import shard_count
from shardpass_dialects import stablehlo as hlo
from shardpass_dialects.tensors import Shape, ints, ints_attr, shape_of


class _Step(NamedTuple):
    """Builds one view from others."""

    dim: int
    sources: list[View]
    exchange: Exchange
    local_shape: Shape


class Movement(Scheme):
    @classmethod
    def facts(cls, op: Operation) -> Hashable:
        return view_of(op), *(frozenset(moved_dims(inner)) for inner in folded_ops(op))

    def configure(self, op: Operation) -> None:
        self.view, ops = view_of(op), folded_ops(op)
        self.is_alone = len(ops) == 1
        self.whole = set().union(*map(moved_dims, ops))
        self.exchanged = set(self.whole) if self.tensors[-1].size else set()
        self.linear = [tuple(range(self.operand_count))]
        self.follows_operands = type(op) is hlo.ConcatenateOp

    def _whole_operand(self, box: Box) -> Box:
        return Box(box.operand, tuple(map(range, self.tensors[box.operand].shape)))

    def _steps(self, factors: Factors, unsliced: int | None = None) -> dict[View, _Step]:
        """The step for each view that is needed, after those for its sources."""
        steps: dict[View, _Step] = {}
        counts = [shard_count(axes) for axes in factors]

        def plan(view: View) -> None:
            if view in steps or (dim := self._last_dim(view, counts)) is None:
                return
            parts = [self._source(part, dim) for part in (view.parts if isinstance(view, Join) else [view])]
            sources = list(dict.fromkeys(source for source, _ in parts))
            for source in sources:
                if not isinstance(source, Fill):
                    plan(source)
            local = tuple(-(-size // count) for size, count in zip(view.shape, counts, strict=True))
            is_whole = [isinstance(source, Fill) or dim == unsliced for source in sources]
            blocks = [
                None if whole else -(-s.shape[dim] // counts[dim]) for s, whole in zip(sources, is_whole, strict=True)
            ]
            pieces = [(sources.index(source), indices) for source, indices in parts]
            steps[view] = _Step(dim, sources, plan_exchange(dealt(pieces, counts[dim], local[dim]), blocks), local)

        plan(self.view)
        return steps

    def _last_dim(self, view: View, counts: Sequence[int]) -> int | None:
        """Unsharded dimensions are cut first, so that less travels."""
        if isinstance(view, Box):
            whole = self._whole_operand(view).ranges
            cut = [dim for dim, indices in enumerate(view.ranges) if indices != whole[dim]]
            return max(cut, key=lambda dim: (counts[dim] > 1, len(view.ranges[dim]) / len(whole[dim])), default=None)
        return view.dim if isinstance(view, Join) else 0

    def _source(self, part: View, dim: int) -> tuple[View, range]:
        """`part` as some indices, in `dim`, of another view."""
        if isinstance(part, Box):
            whole = self._whole_operand(part).ranges[dim]
            return Box(part.operand, (*part.ranges[:dim], whole, *part.ranges[dim + 1 :])), part.ranges[dim]
        return Fill(part.operand, ()) if isinstance(part, Fill) else part, range(part.shape[dim])

    def traffic(self, split: Split) -> Cost:
        result, steps = self.tensors[-1], self._steps(split.factors).values()
        return sum((step.exchange.cost(result._replace(shape=step.local_shape), step.dim) for step in steps), FREE)

    def localize(self, site: Site) -> Sequence[SSAValue] | None:
        op = site.op
        if not self.is_alone or site.split.axes_on(self.exchanged):
            return [self.assemble(site)]
        if not isinstance(op, hlo.SliceOp):
            return None
        limits = list(map(min, ints(op.limit_indices), shape_of(site.operands[0])))
        return site.copy(site.operands, limit_indices=ints_attr(limits))

    def assemble(self, site: Site, unsliced: int | None = None) -> SSAValue:
        """The operands are whole in the dimension `unsliced`, though the result is sharded there."""
        builder, built = site.builder, {}

        def value_of(view: View) -> SSAValue:
            if view in built:
                return built[view]
            assert not isinstance(view, Join)
            operand = site.operands[view.operand]
            rank = len(shape_of(operand))
            return (
                builder.reshape(builder.slice(operand, [0] * rank, [1] * rank), ())
                if isinstance(view, Fill)
                else operand
            )

        for view, (dim, sources, exchange, shape) in self._steps(site.split.factors, unsliced).items():
            along = site.along(dim, site.split.factors[dim])
            built[view] = along.exchange(exchange, [value_of(source) for source in sources], shape)
        return value_of(self.view)
