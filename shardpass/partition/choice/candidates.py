"""The strategies worth pricing for an op, given the layouts around it."""

import itertools
from collections.abc import Iterator, Sequence

from shardpass.partition.schemes.base import Factors, Scheme, Split, Strategy
from shardpass.sharding.axes import joined, prefix_clear_of
from shardpass.sharding.layout import Axes, Layout
from shardpass_dialects.sdy import Mesh

Hint = tuple[int, Layout]
"""A layout that one port of an op could take at no cost."""

_MOST_PERMUTED = 3
_MOST_PLACEMENTS = 24
_MOST_COLLECTIVES = 64


def merges(scheme: Scheme, hints: Sequence[Hint]) -> Iterator[Split]:
    """Takes the axes of one hint, then what fits of the next, and so on, in each order."""
    for mesh in dict.fromkeys(layout.mesh for _, layout in hints if layout.mesh.axes):
        projections = dict.fromkeys(scheme.projected(port, layout) for port, layout in hints if layout.mesh == mesh)
        wishes = [factors for factors in projections if any(factors)]
        if len(wishes) <= _MOST_PERMUTED:
            orders = itertools.permutations(wishes)
        else:
            orders = (wishes[first:] + wishes[:first] for first in range(len(wishes)))
        for order in orders:
            steps = itertools.accumulate(order, scheme.merged, initial=scheme.unsplit)
            yield from (Split(mesh, factors) for factors in reversed(list(steps)))
    yield Split(Mesh(), scheme.unsplit)


def _placements(scheme: Scheme, factors: Factors, axes: Axes) -> list[Factors]:
    """Finds other factors for the axes that `factors` leaves idle."""
    found = [factors]
    for axis in axes:
        placed = []
        for old in found:
            if prefix_clear_of((axis,), itertools.chain(*old)) == (axis,):
                for factor in scheme.shardable:
                    new = scheme.merged(old, (*old[:factor], joined(old[factor], (axis,)), *old[factor + 1 :]))
                    placed += [new] if new != old and scheme.sizes[factor] > 1 else []
            else:
                placed.append(old)
        found = placed[:_MOST_PLACEMENTS] or found
    return found


def candidates(scheme: Scheme, hints: Sequence[Hint]) -> list[Strategy]:
    """Those that follow the earlier hints come first."""
    splits = dict.fromkeys(merges(scheme, hints))
    for mesh, factors, *_ in list(splits):
        local = tuple(() if factor in scheme.exchanged else axes for factor, axes in enumerate(factors))
        splits[Split(mesh, scheme.merged(scheme.unsplit, local))] = None
    if scheme.whole or scheme.even:  # elementwise ops gain nothing from a layout that no neighbour has
        for mesh, factors, *_ in list(splits):
            layouts = [layout for _, layout in hints if layout.mesh == mesh]
            axes = dict.fromkeys(axis for layout in layouts for dim in (*layout.dims, layout.unreduced) for axis in dim)
            splits.update({Split(mesh, placed): None for placed in _placements(scheme, factors, tuple(axes))})
    unreduced = dict.fromkeys((layout.mesh, layout.unreduced) for _, layout in hints if layout.unreduced)
    partial = [
        split
        for mesh, axes in unreduced
        for whole in splits
        if whole.mesh == mesh
        for split in scheme.splits(mesh, whole.factors, axes)
    ]
    strategies = map(scheme.strategy, [*partial, *splits])
    return [strategy for strategy in strategies if strategy.traffic.collectives <= _MOST_COLLECTIVES]
