"""The step that changes the length of the blocks of an uneven dimension.

Ten rows are two blocks of 5 or four blocks of 3, and two blocks of 3 do not make one of 5. So a plan first moves to
blocks that do nest, here two of 6, which takes a halo from the neighbours.
"""

import math
from typing import NamedTuple

from xdsl.ir import SSAValue

from shardpass.partition.devices import Combiner, Devices
from shardpass.sharding.cost import Cost, collective_cost
from shardpass.sharding.layout import Layout
from shardpass_dialects.stablehlo.builder import Builder
from shardpass_dialects.tensors import Shape, shape_of


class Resize(NamedTuple):
    layout: Layout
    local_shape: Shape
    dim: int
    size: int
    """Of the whole dimension, without padding."""
    length: int
    """Of the new blocks."""

    def _starts(self) -> list[int]:
        """Where each new block that holds anything starts, from the start of the same device's old block."""
        growth = self.length - self.local_shape[self.dim]
        return [position * growth for position in range(-(-self.size // self.length))]

    def _windows(self) -> list[tuple[int, int, int]]:
        """The rows that some device needs from the block `shift` places on, as (shift, start, stop), in order."""
        old, starts = self.local_shape[self.dim], self._starts()
        low = min(starts)
        high = max(min(start + self.length, self.size - position * old) for position, start in enumerate(starts))
        shifts = range(low // old, -(-high // old))
        return [(shift, max(low - shift * old, 0), min(high - shift * old, old)) for shift in shifts]

    def cost(self, element_bytes: int) -> Cost:
        row = math.prod(self.local_shape) // self.local_shape[self.dim] * element_bytes
        windows = self._windows()
        halos = (collective_cost("collective_permute", (stop - start) * row) for shift, start, stop in windows if shift)
        return sum(halos, Cost(peak=row * sum(stop - start for _, start, stop in windows)))

    def emit(self, builder: Builder, x: SSAValue, combiner: Combiner) -> SSAValue:
        devices, axes, count = (
            Devices(builder, self.layout.mesh),
            self.layout.dims[self.dim],
            self.layout.counts[self.dim],
        )
        parts = []
        for shift, start, stop in self._windows():
            part = builder.slice_dim(x, self.dim, start, stop)
            pairs = [(position + shift, position) for position in range(count) if 0 <= position + shift < count]
            parts.append(devices.permute_along(part, axes, pairs) if shift else part)
        joined, starts = builder.concatenate(parts, self.dim), self._starts()
        offsets = [start - min(starts) for start in starts]
        shape = list(shape_of(joined))
        missing = [max(max(offsets) + self.length - size, 0) * (dim == self.dim) for dim, size in enumerate(shape)]
        padded = builder.pad(joined, 0, [0] * len(shape), missing)
        if len(offsets) == 1:
            return builder.slice_dim(padded, self.dim, 0, self.length)
        shape[self.dim] = self.length
        return devices.block_at(padded, {self.dim: devices.pick(offsets + [0] * (count - len(offsets)), axes)}, shape)
