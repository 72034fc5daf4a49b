"""The changes to single ops that the search may try: to open a chain, and to carry it on."""

from collections.abc import Iterator
from typing import NamedTuple

from shardpass.partition.choice.candidates import neighbours
from shardpass.partition.choice.graph import Node, Value
from shardpass.partition.choice.prices import PER_BYTE, PER_COLLECTIVE, reshard_price
from shardpass.sharding.layout import Layout


class Step(NamedTuple):
    """Asks a node to take a layout at one of its ports."""

    node: Node
    port: int
    layout: Layout


def _between(value: Value, source: Layout, target: Layout) -> int:
    return reshard_price(source, target, value.info, value.scope.manual)


def _forward(value: Value, layout: Layout) -> Iterator[Step]:
    """The users that pay for another reshard take the value in this layout."""
    for user, port in value.users:
        target = user.strategy.operands[port]
        if user.scheme and target != layout and _between(value, value.layout, target) >= PER_COLLECTIVE:
            yield Step(user, port, layout)


def backward(value: Value, layout: Layout) -> Iterator[Step]:
    """The producer makes the value in this layout."""
    if (producer := value.producer) and producer.scheme:
        yield Step(producer, len(producer.operands) + value.port, layout)


def _sparing(value: Value, target: Layout) -> Iterator[Step]:
    """The producer, or that of a constraint's operand, spares the users a reshard to `target`."""
    if _between(value, value.layout, target) >= PER_COLLECTIVE:
        yield from backward(value.original if value.original and value.layout in value.demands else value, target)


def consequences(node: Node) -> Iterator[tuple[Value, Step]]:
    """What would remove the reshards around a node that has just changed."""
    for value in node.results:
        if value.price >= PER_COLLECTIVE:
            yield from ((value, step) for step in _forward(value, value.layout))
    for value, layout in zip(node.operands, node.strategy.operands, strict=True):
        if value.price >= PER_COLLECTIVE:
            yield from ((value, step) for step in list(_sparing(value, layout)) or _forward(value, layout))


def _other_layouts(node: Node, port: int) -> list[Layout]:
    """What a product or a sum could have at a port, by moving one axis to another factor."""
    others = neighbours(node.scheme, node.strategy) if node.scheme and node.scheme.summed else ()
    return list(dict.fromkeys(other.layouts[port] for other in others))


def against_reshard(value: Value) -> Iterator[Step]:
    """First what would remove a reshard of `value`, then what would only make it cheaper."""
    yield from _forward(value, value.layout)
    for target in list(value.demands):
        yield from _sparing(value, target)
    for user, port in value.users:
        now = _between(value, value.layout, user.strategy.operands[port])
        for other in _other_layouts(user, port) if now >= PER_COLLECTIVE else ():
            if PER_COLLECTIVE <= _between(value, value.layout, other) < now - PER_BYTE:
                yield Step(user, port, other)
    if (producer := value.producer) and len(value.demands) == 1:
        (target,) = value.demands
        for other in _other_layouts(producer, len(producer.operands) + value.port):
            if PER_COLLECTIVE <= _between(value, other, target) < _between(value, value.layout, target) - PER_BYTE:
                yield from backward(value, other)


def against_exchange(node: Node) -> Iterator[Step]:
    assert node.scheme is not None
    for other in neighbours(node.scheme, node.strategy):
        if other.traffic < node.strategy.traffic:
            yield Step(node, 0, other.operands[0])
