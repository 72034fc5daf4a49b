"""Gives each shard the stretch of a padded, dilated dimension that its windows read."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from xdsl.ir import SSAValue

from shardpass.partition.ranges.emit import Dimension, with_size
from shardpass.partition.ranges.plan import Assembly, Exchange, Run, plan_exchange
from shardpass.sharding.cost import FREE, Cost
from shardpass_dialects.tensors import TensorInfo, shape_of

_DATA, _FILL = 0, 1


class Halo(NamedTuple):
    exchange: Exchange
    """Of real elements: the holes of a dilation do not travel."""
    dilation: int
    phases: Mapping[int, int]
    """Where each shard's stretch starts, once what it has assembled is dilated."""
    length: int

    def emit(self, along: Dimension, x: SSAValue, fill: SSAValue) -> SSAValue:
        x = along.exchange(self.exchange, [x, fill], shape_of(x))
        holes = self.dilation - 1
        return along.take(along.pad(x, 0, holes, fill, holes), self.phases, self.length)


def plan_halo(size: int, stretches: Sequence[range], dilation: int = 1) -> Halo:
    """There is one stretch a shard. Element i is at position `i * dilation`, and any other position holds the fill."""
    length = max(map(len, stretches))
    phases = {shard: stretch.start % dilation for shard, stretch in enumerate(stretches) if stretch}
    runs = []
    for stretch in stretches:
        origin = stretch.start // dilation
        first, stop = -(-stretch.start // dilation), -(-stretch.stop // dilation)
        parts = [(_DATA, max(first, 0), min(stop, size)), (_FILL, first, min(stop, 0)), (_FILL, max(first, size), stop)]
        runs.append([Run(buffer, range(low, high), low - origin) for buffer, low, high in parts])
    wanted = Assembly(-(-(length + max(phases.values())) // dilation), runs)
    return Halo(plan_exchange(wanted, [-(-size // len(stretches)), None]), dilation, phases, length)


def cost_of_halos(local: TensorInfo, halos: Mapping[int, Halo]) -> Cost:
    """Dimensions take turns, so that corners arrive with the later ones."""
    cost = FREE
    for dim, halo in halos.items():
        cost += halo.exchange.cost(local, dim)
        local = local._replace(shape=with_size(local.shape, dim, halo.length))
    return cost
