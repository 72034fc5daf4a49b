"""Improves a choice of strategies by moving reshards to where they are cheaper, or cancel.

One op alone can rarely change for the better: the reshard that it saves on one side appears on the other. So an
attempt is a chain, as in Kernighan and Lin's method. It changes one op next to a dear reshard, then the neighbour
that now disagrees most dearly, and so on, uphill if need be. Then it keeps the best prefix of the chain.
"""

import functools
import heapq
import itertools
from collections import Counter
from collections.abc import Hashable

from shardpass.partition.choice import steps
from shardpass.partition.choice.candidates import Hint, candidates
from shardpass.partition.choice.graph import Graph, Node, Value
from shardpass.partition.choice.prices import PER_COLLECTIVE, own_price, price_of
from shardpass.partition.choice.steps import Step
from shardpass.partition.schemes.base import Scheme, Strategy

_LONGEST_CHAIN = 400
_STEEPEST_CLIMB = 8
"""A chain ends once it has added this many times the price that it set out to save."""
_MOST_FAILURES = 2
"""Programs repeat, so an opening that has failed this often in the same surroundings is not tried again."""
_ROUNDS = 3


def _price(value: Value) -> int:
    demands = value.demands
    if value.producer is None or not demands or (len(demands) == 1 and value.layout in demands):
        return 0
    return value.copies().price * value.scope.trips


def _candidates_with(scheme: Scheme, fixed: Hint, hints: tuple[Hint, ...], limit: int) -> list[Strategy]:
    port, layout = fixed
    found = candidates(scheme, [fixed, *hints], is_first_fixed=True)
    return [one for one in found if one.layouts[port] == layout and scheme.burden(one) <= limit]


def _surroundings(value: Value) -> Hashable:
    users = value.users
    return value.producer and value.producer.strategy, len(users), users[0][0].strategy if users else None


class _Search:
    def __init__(self) -> None:
        self._own_price = functools.cache(own_price)
        self._candidates = functools.cache(_candidates_with)
        self._failures: Counter[Hashable] = Counter()

    def _switch(self, node: Node, new: Strategy) -> int:
        """Changes the strategy of `node`, and gives the rise in the total price."""
        old, node.strategy = node.strategy, new
        rise = (self._own_price(node.scheme, new) - self._own_price(node.scheme, old)) * node.scope.trips
        for value, was, now in zip(node.operands, old.operands, new.operands, strict=True):
            if was != now:
                value.demands[now] = value.demands.get(now, 0) + 1
                value.demands[was] -= 1
                if not value.demands[was]:
                    del value.demands[was]
        restated = [later for result in node.results for later in result.restatements]
        for value in (*node.operands, *node.results, *restated):
            was, value.price = value.price, _price(value)
            rise += value.price - was
        return rise

    def _best(self, step: Step) -> Strategy | None:
        node, count = step.node, len(step.node.operands)
        hints = [(port, value.layout) for port, value in enumerate(node.operands) if value.producer]
        hints += [(count + port, layout) for port, value in enumerate(node.results) for layout in value.demands]
        others = tuple(hint for hint in hints if hint[0] != step.port)
        options, current = self._candidates(node.scheme, (step.port, step.layout), others, node.limit), node.strategy
        if len(options) < 2:
            return options[0] if options else None
        rises = list(itertools.accumulate(self._switch(node, option) for option in options))
        self._switch(node, current)
        return options[rises.index(min(rises))]

    def _chain(self, opening: Step, stake: int) -> bool:
        """Says whether the total price fell."""
        previous: dict[Node, Strategy] = {}
        pending, order = [(0, 0, opening)], itertools.count()
        rise, best = 0, (0, 0)
        while pending and len(previous) < _LONGEST_CHAIN and rise <= _STEEPEST_CLIMB * stake:
            step = heapq.heappop(pending)[2]
            strategy = None if step.node in previous else self._best(step)
            if strategy is None or strategy is step.node.strategy:
                continue
            previous[step.node] = step.node.strategy
            rise += self._switch(step.node, strategy)
            best = min(best, (rise, len(previous)))
            for value, following in steps.consequences(step.node):
                heapq.heappush(pending, (-value.price, next(order), following))
        for node, strategy in reversed(list(previous.items())[best[1] :]):
            self._switch(node, strategy)
        return best[0] < 0

    def attempt(self, opening: Step, stake: int) -> bool:
        node, port, layout = opening
        form = (node.strategy, port, layout, stake, *map(_surroundings, (*node.operands, *node.results)))
        if self._failures[form] >= _MOST_FAILURES:
            return False
        has_improved = self._chain(opening, stake)
        self._failures[form] += not has_improved
        return has_improved


def improve(graph: Graph) -> None:
    search, values = _Search(), list(graph.values.values())
    for value in values:
        value.price = _price(value)
    for _ in range(_ROUNDS):
        stakes = [(value.price, steps.against_reshard(value)) for value in values if value.price >= PER_COLLECTIVE]
        exchanging = [node for node in graph.nodes if node.strategy.traffic.bytes]
        exchanged = sum(price_of(node.strategy.traffic) * node.scope.trips for node in exchanging)
        stakes += [(exchanged, steps.against_exchange(node)) for node in exchanging]  # they tend to go together
        stakes.sort(key=lambda pair: -pair[0])
        if not sum(any(search.attempt(step, stake) for step in openings) for stake, openings in stakes):
            break
    for value in reversed(values):  # what is computed whole only to be sliced can be computed in slices
        if 0 < value.price < PER_COLLECTIVE and len(value.demands) == 1:
            for step in steps.backward(value, next(iter(value.demands))):
                search.attempt(step, 0)
