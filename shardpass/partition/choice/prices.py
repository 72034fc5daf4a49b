"""The cost model as one integer, and the price of having a value in several layouts."""

import functools
import itertools
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from shardpass.partition.resharding import reshard_cost
from shardpass.partition.schemes.base import Scheme, Strategy
from shardpass.sharding.cost import Cost
from shardpass.sharding.layout import Axes, Layout
from shardpass_dialects.tensors import TensorInfo

# Prices add up and subtract exactly, and compare as costs do: bytes sent, then collectives, then bytes held.
PER_COLLECTIVE = 1 << 64
PER_BYTE = 1 << 112
_MOST_ORDERS_TRIED = 3


def price_of(cost: Cost) -> int:
    return int(cost.bytes * PER_BYTE) + cost.collectives * PER_COLLECTIVE + cost.peak


def own_price(scheme: Scheme, strategy: Strategy) -> int:
    """Without the reshards around the op."""
    results = zip(scheme.tensors[scheme.operand_count :], strategy.results, strict=True)
    held = sum(info._replace(shape=layout.local_shape(info.shape)).bytes for info, layout in results)
    return price_of(strategy.traffic) + 2 * held  # twice, so that one element outweighs a free reshard


@functools.cache
def reshard_price(source: Layout, target: Layout, info: TensorInfo, manual: Axes) -> int:
    """A reshard that sends nothing is still one more op."""
    if source == target:
        return 0
    cost = reshard_cost(source, target, info, manual)
    return price_of(cost) if cost.collectives else 1


class Copies(NamedTuple):
    price: int
    made_from: Mapping[Layout, Layout]


@functools.cache
def plan_copies(source: Layout, targets: frozenset[Layout], info: TensorInfo, manual: Axes) -> Copies:
    """Makes each target once, from the source or from another target."""
    missing = sorted(targets - {source}, key=lambda layout: (layout.counts, layout))
    orders = itertools.permutations(missing) if len(missing) <= _MOST_ORDERS_TRIED else [missing]
    return min((_in_order(source, order, info, manual) for order in orders), key=lambda copies: copies.price)


def _in_order(source: Layout, targets: Sequence[Layout], info: TensorInfo, manual: Axes) -> Copies:
    total, made_from = 0, {}
    for target in targets:
        made = [source, *made_from]
        reduced = [layout for layout in made if set(layout.unreduced) <= set(target.unreduced)]  # never reduce twice
        price, made_from[target] = min((reshard_price(old, target, info, manual), old) for old in reduced or made)
        total += price
    return Copies(total, made_from)
