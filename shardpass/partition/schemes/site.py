"""The place where one op is rewritten into its local form."""

from collections.abc import Mapping, Sequence
from typing import Any

from numpy.typing import NDArray
from xdsl.ir import Attribute, Operation, SSAValue

from shardpass.partition.devices import Devices
from shardpass.partition.ranges.emit import Dimension, index_type
from shardpass.partition.schemes.base import Split
from shardpass.sharding.layout import Axes, shard_count
from shardpass_dialects.elements import Element
from shardpass_dialects.stablehlo.builder import Builder
from shardpass_dialects.tensors import Shape, element_of, shape_of, tensor


def rebuilt(
    builder: Builder,
    op: Operation,
    operands: Sequence[SSAValue],
    types: Sequence[Attribute],
    properties: Mapping[str, Attribute],
) -> Sequence[SSAValue]:
    """The results of a new op that has the regions and attributes of `op`."""
    copy = builder.create(type(op), operands, types, properties, [region.clone() for region in op.regions])
    copy.attributes.update(op.attributes)
    return copy.results


class Site:
    def __init__(self, op: Operation, operands: Sequence[SSAValue], split: Split) -> None:
        self.op = op
        self.operands = operands
        self.split = split
        self.builder = Builder.before(op)
        self.devices = Devices(self.builder, split.mesh)

    def along(self, dim: int, axes: Axes) -> Dimension:
        return Dimension(self.devices, axes, dim)

    def offset(self, axes: Axes, size: int, element: Element) -> SSAValue:
        """Where this device's shard starts in a dimension of `size`."""
        position = self.builder.convert(self.devices.position(axes), element)
        return self.builder.multiply(position, -(-size // shard_count(axes)))

    def global_index(self, shape: Shape, dim: int, axes: Axes, size: int) -> SSAValue:
        """For each element of a shard, its index in the global dimension."""
        builder, element = self.builder, index_type(size)
        return builder.add(
            builder.iota(shape, dim, element), builder.broadcast(self.offset(axes, size, element), shape)
        )

    def is_real(self, shape: Shape, dim: int, axes: Axes, size: int) -> SSAValue:
        """False on the padding of an uneven shard."""
        return self.builder.compare("LT", self.global_index(shape, dim, axes, size), size)

    def masked(self, x: SSAValue, dim: int, axes: Axes, size: int, fill: SSAValue | NDArray[Any] | int) -> SSAValue:
        """`x` with a scalar in place of its padding."""
        if size % shard_count(axes) == 0:
            return x
        builder, shape = self.builder, shape_of(x)
        full = (
            builder.broadcast(fill, shape) if isinstance(fill, SSAValue) else builder.full(shape, fill, element_of(x))
        )
        return builder.select(self.is_real(shape, dim, axes, size), x, full)

    def copy(
        self, operands: Sequence[SSAValue], shape: Shape | None = None, **properties: Attribute | None
    ) -> Sequence[SSAValue]:
        """The op again on other operands. `shape` is that of every result; a property given as None is dropped."""
        op = self.op
        types = op.result_types if shape is None else [tensor(shape, element_of(result)) for result in op.results]
        kept = {name: value for name, value in (op.properties | properties).items() if value is not None}
        return rebuilt(self.builder, op, operands, types, kept)
