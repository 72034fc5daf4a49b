"""Gives each op, in the order of the program, the strategy that is cheapest with the reshards around it."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

from shardpass.partition.choice.candidates import Hint, candidates, merges
from shardpass.partition.choice.graph import Graph, Node, Value
from shardpass.partition.choice.prices import PER_BYTE, own_price, reshard_price
from shardpass.partition.notes import with_note
from shardpass.partition.schemes.base import Scheme, Strategy
from shardpass.sharding.layout import Axes, Layout, describe


class _Situation(NamedTuple):
    """All that the choice for one op depends on."""

    scheme: Scheme
    available: tuple[tuple[Layout, ...], ...]
    """For each operand, the layouts in which it exists already. None at all if any is free."""
    firsts: tuple[int, ...]
    """For each operand, the first that is the same value."""
    annotated: tuple[Layout, ...]
    """For each port."""
    manual: Axes


class _Choice(NamedTuple):
    strategy: Strategy
    limit: int
    runner_up: str | None = None


def _total_price(situation: _Situation, strategy: Strategy) -> int:
    scheme, available, firsts, annotated, manual = situation
    price = own_price(scheme, strategy)
    for port, target in dict.fromkeys(zip(firsts, strategy.operands, strict=True)):
        sources, info = available[port], scheme.tensors[port]
        price += min((reshard_price(source, target, info, manual) for source in sources), default=0)
    for port, source in enumerate(strategy.results, start=scheme.operand_count):
        price += reshard_price(source, annotated[port], scheme.tensors[port], manual)
    return price


def _on_agreeing_operands(situation: _Situation) -> Strategy | None:
    scheme, available, _, annotated, _ = situation
    layouts = {sources[0] if sources else layout for sources, layout in zip(available, annotated, strict=False)}
    strategy = scheme.match([*layouts] * len(scheme.tensors)) if len(layouts) == 1 else None
    return strategy if strategy and not strategy.exchanges else None


def _with_slack(burden: int) -> int:
    """An eighth more lets a shard be uneven, but lets no device repeat another's work."""
    return burden * 9 // 8


def _choose(situation: _Situation) -> _Choice:
    scheme, available, _, annotated, _ = situation
    written = list(enumerate(annotated))
    is_at_hand = all(not sources or layout in sources for sources, layout in zip(available, annotated, strict=False))
    if is_at_hand and (as_written := scheme.match(annotated)) and not as_written.exchanges:
        return _Choice(as_written, _with_slack(scheme.burden(as_written)))
    asked_for = (split for split in merges(scheme, written) if scheme.is_asked_for(split, annotated))
    limit = _with_slack(min(scheme.burden(scheme.strategy(split)) for split in asked_for))
    if scheme.follows_operands and (strategy := _on_agreeing_operands(situation)):
        return _Choice(strategy, limit)
    at_hand: list[Hint] = [(port, layout) for port, sources in enumerate(available) for layout in sources]
    found = candidates(scheme, [*written[scheme.operand_count :], *at_hand, *written])
    allowed = [strategy for strategy in found if scheme.burden(strategy) <= limit] or found
    priced = sorted(((_total_price(situation, strategy), strategy) for strategy in allowed), key=lambda pair: pair[0])
    return _Choice(priced[0][1], limit, _runner_up(priced))


def _runner_up(priced: Sequence[tuple[int, Strategy]]) -> str | None:
    least, best = priced[0]
    for price, other in priced:
        if price // PER_BYTE > least // PER_BYTE and other.results != best.results:
            return (
                f"computing it as {describe(other.results[0])} would send "
                f"{price // PER_BYTE} bytes, not {least // PER_BYTE}"
            )
    return None


def _available(value: Value) -> tuple[Layout, ...]:
    if value.producer is None:
        return ()
    if value.layout.unreduced and len(value.users) > 1:  # passing it on would reduce it twice
        return (value.annotated, *value.demands)
    return (value.layout, *(layout for layout in value.demands if layout != value.layout))


def _demand(node: Node) -> None:
    for value, layout in zip(node.operands, node.strategy.operands, strict=True):
        value.demands[layout] = value.demands.get(layout, 0) + 1


def choose_greedily(graph: Graph) -> None:
    choose = functools.cache(_choose)
    settled = [node for node in graph.nodes if graph.is_decided(node)]
    for node in graph.nodes:
        if node.scheme is None or graph.is_decided(node):
            continue
        annotated = tuple([value.annotated for value in (*node.operands, *node.results)])
        available, firsts = tuple(map(_available, node.operands)), tuple(map(node.operands.index, node.operands))
        situation = _Situation(node.scheme, available, firsts, annotated, node.scope.manual)
        node.strategy, node.limit, runner_up = choose(situation)
        if runner_up:
            node.op.location = with_note(node.op.location, "lost", runner_up)
        _demand(node)
    for node in settled:
        _demand(node)
