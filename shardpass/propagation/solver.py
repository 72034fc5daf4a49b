"""Takes steps until no sharding changes.

States are numbered, and each distinct step is worked out once: a model's layers repeat the same few hundred.
"""

import functools
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from operator import itemgetter
from typing import NamedTuple

from shardpass.propagation.graph import Boundary, Graph, Node, Role
from shardpass.propagation.schedule import ROUNDS
from shardpass.propagation.state import State, state_of
from shardpass.propagation.step import Step, take_step
from shardpass_dialects.sdy import TensorSharding

_WIDE = 1000
"""A node with more tensors than this waits for the end of a sweep; else each operand could cost a visit to all."""


class Strategy(NamedTuple):
    """The defaults are the basic level."""

    is_conservative: bool = False
    aggression: tuple[bool, ...] = (False,)
    """Each round is swept once for each entry: aggressively, or not."""
    has_op_priorities: bool = False
    has_user_priorities: bool = False


Observer = Callable[[Node, Sequence[State | None], Mapping[int, State]], None]
"""Hears of each change: the node, the states of its tensors beforehand, and the new states by position."""

_Updates = tuple[tuple[int, int], ...]
"""Positions in a node, and their new states."""


class _Numbering(dict[State | None, int]):
    """Gives each distinct state a number; 0 stands for no sharding."""

    def __init__(self) -> None:
        super().__init__({None: 0})
        self.states: list[State | None] = [None]

    def __missing__(self, state: State) -> int:
        self[state] = len(self.states)
        self.states.append(state)
        return self[state]


class _Transitions(dict[tuple[int, ...], _Updates]):
    """What one kind of step does to each combination of states, filled in on demand."""

    def __init__(self, numbering: _Numbering, step: Step, boundary: Boundary | None) -> None:
        self._numbering, self._step, self._boundary = numbering, step, boundary

    def __missing__(self, numbers: tuple[int, ...]) -> _Updates:
        states = [self._numbering.states[number] for number in numbers]
        grown = self._across(self._boundary, *states) if self._boundary else take_step(self._step, states)
        self[numbers] = tuple((position, self._numbering[new]) for position, new in enumerate(grown) if new)
        return self[numbers]

    def _across(self, boundary: Boundary, source: State | None, owner: State | None) -> list[State | None]:
        """The step is taken on the source's side, so the owner gains or loses the manual axes meanwhile."""
        assert owner is not None
        manual = boundary.manual_axes
        if boundary.outside:
            outer = boundary.outside.with_free_axes(owner, manual)
            source, grown = take_step(self._step, [source, outer])
            return [source, grown and grown.without(manual)]
        source, grown = take_step(self._step, [source, owner.without(manual)])
        return [source, grown and owner.with_free_axes(grown, manual)]


class Solver:
    def __init__(self, graph: Graph, strategy: Strategy, observer: Observer | None = None) -> None:
        self.graph, self._strategy, self._observer = graph, strategy, observer
        self._numbering = _Numbering()
        self.states = self._numbering.states
        self.current = [0] * graph.size
        """The number of each tensor's state."""
        self._by_step: dict[tuple[Step, Boundary | None], _Transitions] = {}
        self._by_kind: dict[object, list[_Transitions | None]] = {}
        rounds = range(ROUNDS) if strategy.has_op_priorities else [ROUNDS - 1]
        self._sweeps = [(round_, is_aggressive) for round_ in rounds for is_aggressive in strategy.aggression]
        self._readers = [itemgetter(*node.tensors) for node in graph.nodes]
        self._by_node = [self._transitions(node) for node in graph.nodes]
        # In Shardy, what reaches the operand of a call enters the callee only in the next round.
        self._watchers = _watchers(graph, revisit_entrances=not strategy.has_op_priorities)

    def state(self, tensor: int) -> State | None:
        return self.states[self.current[tensor]]

    def solve(self) -> None:
        annotations, strategy = self.graph.annotations, self._strategy

        @functools.cache
        def initial(sharding: TensorSharding) -> int:
            return self._numbering[state_of(sharding, self.graph.meshes, 0 if strategy.has_user_priorities else None)]

        later: dict[int, list[tuple[int, int]]] = {}
        for tensor, (sharding, _) in annotations.items():
            self.current[tensor] = initial(sharding)
            for dim, written in enumerate(sharding.dims):
                if written.priority and strategy.has_user_priorities:
                    later.setdefault(written.priority, []).append((tensor, dim))
        for priority in (0, *sorted(later)):
            for tensor, dim in later.get(priority, ()):
                self._reveal(tensor, dim)
            for sweep in range(len(self._sweeps)):
                self._cross_returns(sweep)
                self._sweep(sweep)
                self._cross_returns(sweep)

    def _reveal(self, tensor: int, dim: int) -> None:
        """Gives a dimension whose priority has come the sharding that the user wrote."""
        state, written = self.state(tensor), state_of(self.graph.annotations[tensor].sharding, self.graph.meshes)
        assert state is not None
        revealed = state._replace(
            dims=(*state.dims[:dim], written.dims[dim], *state.dims[dim + 1 :]),
            closed=(*state.closed[:dim], written.closed[dim], *state.closed[dim + 1 :]),
            replicated=tuple(axis for axis in state.replicated if axis not in written.dims[dim]),
        )
        self.current[tensor] = self._numbering[revealed]

    def _transitions(self, node: Node) -> list[_Transitions | None]:
        """For each sweep; None where the node lets nothing through."""
        kind = (id(node.rule), id(node.schedule), node.is_elementwise, node.role is Role.OP, node.boundary)
        if kind not in self._by_kind:
            whole_axes_only = self._strategy.is_conservative and node.role is Role.OP
            rule = node.rule
            if node.is_elementwise:  # its sizes decide nothing, so ops of all shapes can share their steps
                rule = rule._replace(factor_sizes=(1,) * len(rule.factor_sizes))
            sweeps = self._by_kind[kind] = []
            for round_, is_aggressive in self._sweeps:
                directions = node.schedule.directions(rule, round_)
                step = Step(rule, directions, is_aggressive, node.is_elementwise, whole_axes_only)
                empty = _Transitions(self._numbering, step, node.boundary)
                sweeps.append(self._by_step.setdefault((step, node.boundary), empty) if any(directions) else None)
        return self._by_kind[kind]

    def _apply(self, node: Node, updates: _Updates) -> None:
        if self._observer:
            grown = {position: state for position, number in updates if (state := self.states[number])}
            self._observer(node, [self.state(tensor) for tensor in node.tensors], grown)
        for position, number in updates:
            self.current[node.tensors[position]] = number

    def _cross_returns(self, sweep: int) -> None:
        for node in self.graph.returns:
            returned, result = (self.current[tensor] for tensor in node.tensors)
            if returned != result and (transitions := self._transitions(node)[sweep]) is not None:
                self._apply(node, transitions[returned, result])

    def _sweep(self, sweep: int) -> None:
        """Visits the nodes in program order, but goes back at once to those that a change touches, latest first.

        Conflicts go to whoever comes first, so this order, which is Shardy's, is part of what annotations mean.
        """
        nodes, readers, watchers, current = self.graph.nodes, self._readers, self._watchers, self.current
        active = [sweeps[sweep] for sweeps in self._by_node]
        stack = [index for index in reversed(range(len(nodes))) if active[index] is not None]
        postponed: list[int] = []
        is_waiting = [True] * len(nodes)  # idle nodes stay so, and are never pushed
        while stack or postponed:
            index = (stack or postponed).pop()
            transitions = active[index]
            assert transitions is not None
            if updates := transitions[readers[index](current)]:
                node = nodes[index]
                self._apply(node, updates)
                for position, _ in updates:
                    for watcher in watchers[node.tensors[position]]:
                        if not is_waiting[watcher]:
                            is_waiting[watcher] = True
                            (postponed if len(nodes[watcher].tensors) > _WIDE else stack).append(watcher)
            is_waiting[index] = False


def _watchers(graph: Graph, revisit_entrances: bool) -> dict[int, list[int]]:
    """For each tensor, the nodes to push when it changes, in the order that MLIR's lists of uses give Shardy.

    That is its users inside a loop that carries it, its definition, and then its other users: from last to first,
    except for a value that a region defines.
    """
    watchers: defaultdict[int, list[int]] = defaultdict(list)
    users: defaultdict[int, list[int]] = defaultdict(list)
    defined_by_regions, entrance, exit_ = set(), Role.ENTRANCE, Role.EXIT  # an enum is slow to look into
    for index, node in enumerate(graph.nodes):
        count, tensors, role = len(node.rule.operands), node.tensors, node.role
        if role is not entrance or revisit_entrances:
            for tensor in set(tensors[:count]):
                users[tensor].append(index)
        for tensor in tensors[count:]:
            if tensor in users:
                watchers[tensor] += reversed(users.pop(tensor))
            watchers[tensor].append(index)
        if role is entrance or role is exit_:
            defined_by_regions.add(tensors[-1])
    for tensor, rest in users.items():
        watchers[tensor] += rest if tensor in defined_by_regions else reversed(rest)
    return watchers
