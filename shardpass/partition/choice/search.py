"""Improves a choice of strategies by moving reshards to where they are cheaper, or cancel.

One op alone can rarely change for the better: the reshard that it saves on one side appears on the other. So an
attempt is a chain, as in Kernighan and Lin's method. It changes one op next to a dear reshard, then the neighbour
that now disagrees most dearly, and so on, uphill if need be. Then it keeps the best prefix of the chain.
"""

import functools
import heapq
import itertools
from collections import Counter
from collections.abc import Hashable, Iterator
from typing import NamedTuple

from shardpass.partition.choice.candidates import Hint, candidates
from shardpass.partition.choice.graph import Graph, Node, Value
from shardpass.partition.choice.greedy import own_price
from shardpass.partition.choice.prices import PER_COLLECTIVE, plan_copies, reshard_price
from shardpass.partition.schemes.base import Scheme, Strategy
from shardpass.sharding.layout import Layout

_LONGEST_CHAIN = 48
_STEEPEST_CLIMB = 4
"""A chain ends once it has added this many times the price that it set out to save."""
_MOST_FAILURES = 2
"""Programs repeat, so an opening that has failed this often on ops of one form is not tried on more."""
_ROUNDS = 3


class _Step(NamedTuple):
    """Asks a node to take a layout at one of its ports."""

    node: Node
    port: int
    layout: Layout


def _price(value: Value) -> int:
    demands, source = value.demands, value.layout
    if value.producer is None or not demands or (len(demands) == 1 and source in demands):
        return 0
    return plan_copies(source, frozenset(demands), value.info, value.scope.manual).price * value.scope.trips


def _is_dear(value: Value, target: Layout) -> bool:
    return reshard_price(value.layout, target, value.info, value.scope.manual) >= PER_COLLECTIVE


class _Search:
    def __init__(self) -> None:
        self._own_price = functools.cache(own_price)
        self._candidates = functools.cache(_candidates_with)
        self._failures: Counter[Hashable] = Counter()

    def _switch(self, node: Node, new: Strategy) -> int:
        """Changes the strategy of `node`, and gives the rise in the total price."""
        old, node.strategy = node.strategy, new
        assert node.scheme is not None
        rise = (self._own_price(node.scheme, new) - self._own_price(node.scheme, old)) * node.scope.trips
        for value, was, now in zip(node.operands, old.operands, new.operands, strict=True):
            if was != now:
                value.demands[now] = value.demands.get(now, 0) + 1
                value.demands[was] -= 1
                if not value.demands[was]:
                    del value.demands[was]
        for value in (*node.operands, *node.results):
            was, value.price = value.price, _price(value)
            rise += value.price - was
        return rise

    def _options(self, step: _Step) -> list[Strategy]:
        node, count = step.node, len(step.node.operands)
        hints = [(port, value.layout) for port, value in enumerate(node.operands) if value.producer]
        hints += [(count + port, layout) for port, value in enumerate(node.results) for layout in value.demands]
        return self._candidates(node.scheme, (step.port, step.layout), tuple(hints), node.limit)

    def _best(self, step: _Step) -> Strategy | None:
        options, current = self._options(step), step.node.strategy
        if len(options) < 2:
            return options[0] if options else None
        rises = list(itertools.accumulate(self._switch(step.node, option) for option in options))
        self._switch(step.node, current)
        return options[rises.index(min(rises))]

    def _chain(self, first: Node, strategy: Strategy, stake: int) -> bool:
        """Starts by giving `first` a strategy. Says whether the total price fell."""
        previous: dict[Node, Strategy] = {}
        pending: list[tuple[int, int, _Step]] = []
        order = itertools.count()
        rise, best = 0, (0, 0)
        move: tuple[Node, Strategy] | None = (first, strategy)
        while move and len(previous) < _LONGEST_CHAIN and rise <= _STEEPEST_CLIMB * stake:
            node = move[0]
            previous[node] = node.strategy
            rise += self._switch(*move)
            best = min(best, (rise, len(previous)))
            for value, step in _consequences(node):
                heapq.heappush(pending, (-value.price, next(order), step))
            move = None
            while pending and move is None:
                step = heapq.heappop(pending)[2]
                if step.node not in previous and (chosen := self._best(step)):
                    move = (step.node, chosen)
        for node, strategy in reversed(list(previous.items())[best[1] :]):
            self._switch(node, strategy)
        return best[0] < 0

    def attempt(self, step: _Step, stake: int) -> bool:
        node = step.node
        form = (
            node.strategy,
            step.port,
            step.layout,
            stake,
            *(_surroundings(v) for v in (*node.operands, *node.results)),
        )
        if self._failures[form] >= _MOST_FAILURES:
            return False
        strategy = self._best(step)
        if strategy is not None and strategy is not node.strategy and self._chain(node, strategy, stake):
            return True
        self._failures[form] += 1
        return False


def _surroundings(value: Value) -> Hashable:
    return (
        value.producer and value.producer.strategy,
        len(value.users),
        value.users[0][0].strategy if value.users else None,
    )


def _candidates_with(scheme: Scheme, fixed: Hint, hints: tuple[Hint, ...], limit: int) -> list[Strategy]:
    port, layout = fixed
    found = candidates(scheme, [fixed, *(hint for hint in hints if hint[0] != port)])
    return [one for one in found if (*one.operands, *one.results)[port] == layout and scheme.burden(one) <= limit]


def _forward(value: Value) -> Iterator[_Step]:
    """The users that pay for a reshard take the value as it comes."""
    for user, port in value.users:
        if user.scheme and _is_dear(value, user.strategy.operands[port]):
            yield _Step(user, port, value.layout)


def _backward(value: Value, target: Layout) -> Iterator[_Step]:
    """The producer makes the value as it is wanted."""
    if (producer := value.producer) and producer.scheme and _is_dear(value, target):
        yield _Step(producer, len(producer.operands) + value.port, target)


def _consequences(node: Node) -> Iterator[tuple[Value, _Step]]:
    """What would remove the reshards around a node that has just changed."""
    for value in node.results:
        if value.price >= PER_COLLECTIVE:
            yield from ((value, step) for step in _forward(value))
    for value, layout in zip(node.operands, node.strategy.operands, strict=True):
        if value.price >= PER_COLLECTIVE:
            yield from ((value, step) for step in list(_backward(value, layout)) or _forward(value))


def _openings(value: Value) -> Iterator[_Step]:
    yield from _forward(value)
    for target in list(value.demands):
        yield from _backward(value, target)


def improve(graph: Graph) -> None:
    search, values = _Search(), list(graph.values.values())
    for value in values:
        value.price = _price(value)
    for _ in range(_ROUNDS):
        has_improved = False
        for value in sorted(
            (value for value in values if value.price >= PER_COLLECTIVE), key=lambda value: -value.price
        ):
            has_improved |= any(search.attempt(step, value.price) for step in _openings(value))
        if not has_improved:
            break
