"""Why each axis is on each value: the annotation it came from, the ops it crossed, and the candidates it beat."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from xdsl.dialects.func import FuncOp
from xdsl.ir import Block, Operation, SSAValue

from shardpass.propagation.data_flow import defining_op
from shardpass.propagation.graph import Annotation, Graph, Node
from shardpass.propagation.manual import inner_sharding
from shardpass.propagation.state import State, state_of
from shardpass.sharding.axes import is_prefix, prefix_clear_of
from shardpass.sharding.layout import Axes, Axis
from shardpass.sharding.projection import project
from shardpass_dialects import sdy


class Source(NamedTuple):
    """An annotation in the input."""

    op: Operation
    """The op that carries it, for its location."""
    label: str
    """Such as "argument 0 of @main" or "sdy.sharding_constraint"."""


class Rival(NamedTuple):
    """Axes that a neighbour offered for a dimension, and that the dimension did not take."""

    dim: int
    axes: Axes
    source: Source
    op: Operation
    """Where the two met."""


class Origin(NamedTuple):
    dim: int
    axis: Axis
    source: Source
    crossed: tuple[Operation, ...]
    """From the annotation to the value."""
    beat: tuple[Rival, ...]
    """The candidates for this dimension, or for this axis on another dimension, that lost."""


class _Trail(NamedTuple):
    """A linked list that ends at an annotation, so that values share the common part of their paths."""

    source: Source
    op: Operation | None = None
    previous: "_Trail | None" = None

    def crossed(self) -> tuple[Operation, ...]:
        ops, trail = [], self
        while trail.op and trail.previous:
            ops.append(trail.op)
            trail = trail.previous
        return tuple(reversed(ops))


def _source_of(annotation: Annotation) -> Source:
    if isinstance(annotation.holder, tuple):
        function, index = annotation.holder
        return Source(function, f"result {index} of @{function.sym_name.data}")
    value = annotation.holder
    for use in value.uses:  # a closed constraint has been copied onto its operand
        if isinstance(use.operation, sdy.ShardingConstraintOp) and use.operation.sharding.data == annotation.sharding:
            return Source(use.operation, use.operation.name)
    op = defining_op(value)
    if not isinstance(value.owner, Block):
        return Source(op, op.name)
    name = f"@{op.sym_name.data}" if isinstance(op, FuncOp) else op.name
    return Source(op, f"argument {value.owner.args.index(value)} of {name}")


def _overlap(axis: Axis, axes: Axes) -> bool:
    return prefix_clear_of(axes, [axis]) != axes


class Provenance:
    """Pass an empty one to `propagate` or `run_pipeline`; then ask it about the values of the module."""

    def __init__(self) -> None:
        self._trails: dict[int, dict[Axis, _Trail]] = {}
        self._nodes: dict[int, list[Node]] = {}
        self._tensors: Mapping[SSAValue, int] = {}
        self._states: Sequence[State | None] = ()
        self._meshes: Mapping[str, sdy.Mesh] = {}

    def origins(self, value: SSAValue) -> list[Origin]:
        """One for each axis that shards `value`, major to minor within each dimension."""
        if value not in self._tensors and isinstance(value.owner, sdy.ReshardOp):
            value = value.owner.input  # added after propagation, which chose its sharding for its operand
        if (tensor := self._tensors.get(value)) is None or (sharding := inner_sharding(value)) is None:
            return []
        rivals, origins = self.rivals(value), []
        for dim, axes in enumerate(state_of(sharding, self._meshes).dims):
            for axis in axes:
                trail = self._trail(tensor, axis) or self._trail_of_neighbour(tensor, axis)
                beat = tuple(rival for rival in rivals if rival.dim == dim or _overlap(axis, rival.axes))
                if trail:
                    origins.append(Origin(dim, axis, trail.source, trail.crossed(), beat))
        return origins

    def rivals(self, value: SSAValue) -> list[Rival]:
        """Every candidate that `value` did not take, also on dimensions that ended with no axis."""
        if (tensor := self._tensors.get(value)) is None:
            return []
        return list(
            dict.fromkeys(rival for node in self._nodes.get(tensor, ()) for rival in self._rivals(tensor, node))
        )

    def _rivals(self, tensor: int, node: Node) -> Iterator[Rival]:
        mappings = node.rule.operands + node.rule.results
        mapping = mappings[node.tensors.index(tensor)]
        dims = {factor: dim for dim, factors in enumerate(mapping) for factor in factors}
        own = self._factors(self._states[tensor], node, mapping)
        for other, other_mapping in dict.fromkeys(zip(node.tensors, mappings, strict=True)):
            for factor, axes in self._factors(self._states[other], node, other_mapping).items():
                if other != tensor and factor in dims and not is_prefix(axes, own.get(factor, ())):
                    if trail := self._trail(other, axes[-1]):
                        yield Rival(dims[factor], axes, trail.source, node.op)

    @staticmethod
    def _factors(state: State | None, node: Node, mapping: sdy.values.TensorMapping) -> dict[int, Axes]:
        if state is None or len(state.dims) != len(mapping):
            return {}
        state = state.without(node.boundary.manual_axes) if node.boundary else state
        return project(state.dims, mapping, node.rule.factor_sizes).axes

    def _trail(self, tensor: int, axis: Axis) -> _Trail | None:
        return next((trail for held, trail in self._trails.get(tensor, {}).items() if _overlap(axis, (held,))), None)

    def _trail_of_neighbour(self, tensor: int, axis: Axis) -> _Trail | None:
        """For an axis that a concatenate or product took from an operand after propagation."""
        for node in self._nodes.get(tensor, ()):
            for other in node.tensors:
                if trail := self._trail(other, axis):
                    return _Trail(trail.source, node.op, trail)
        return None

    def start(self, graph: Graph) -> None:
        self._meshes = graph.meshes
        for tensor, annotation in graph.annotations.items():
            axes = [axis for axes in state_of(annotation.sharding, graph.meshes).dims for axis in axes]
            self._trails[tensor] = dict.fromkeys(axes, _Trail(_source_of(annotation)))
        for node in graph.nodes + graph.returns:
            for tensor in dict.fromkeys(node.tensors):
                self._nodes.setdefault(tensor, []).append(node)

    def observe(self, node: Node, before: Sequence[State | None], position: int, state: State) -> None:
        """Traces each new axis to the first tensor of the node that had it on the same factor."""
        mappings = node.rule.operands + node.rule.results
        trails = self._trails.setdefault(node.tensors[position], {})
        for dim, axes in enumerate(state.dims):
            for axis in (axis for axis in axes if axis not in trails):
                for other, old, mapping in zip(node.tensors, before, mappings, strict=True):
                    factors = self._factors(old, node, mapping)
                    offered = tuple(a for factor in mappings[position][dim] for a in factors.get(factor, ()))
                    if other != node.tensors[position] and _overlap(axis, offered):
                        if trail := self._trail(other, axis):
                            trails[axis] = _Trail(trail.source, node.op, trail)
                            break
                else:  # a manual axis, which leaves a manual computation through its operand
                    trails[axis] = _Trail(Source(node.op, node.op.name))

    def finish(self, tensors: Mapping[SSAValue, int], states: Sequence[State | None]) -> None:
        self._tensors, self._states = tensors, states
