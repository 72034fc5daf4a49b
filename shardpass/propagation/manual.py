"""The boundary of a manual computation. Outside it a sharding has manual and free axes; inside, only the free ones."""

from collections.abc import Mapping

from xdsl.ir import SSAValue

from shardpass.propagation.attributes import defining_op
from shardpass_dialects import sdy
from shardpass_dialects.sdy.values import AxisRef, Mesh, TensorSharding


def outer_sharding(value: SSAValue, new: TensorSharding) -> TensorSharding:
    """What to write for `value` so that it gets the free axes of `new`, and keeps any manual axes that it has."""
    if type(op := defining_op(value)) is not sdy.ManualComputationOp or not (old := sdy.sharding_of(value)):
        return new
    manual = op.manual_axes.data
    dims = tuple(
        free._replace(axes=(*(ref for ref in dim.axes if ref.name in manual), *free.axes))
        for dim, free in zip(old.dims, sdy.without_axes(new, manual).dims, strict=True)
    )
    return old._replace(mesh=new.mesh, dims=dims)


def reserve_manual_axes(op: sdy.ManualComputationOp, meshes: Mapping[str, Mesh]) -> None:
    """Marks the manual axes that a boundary sharding does not use as replicated, so that none propagates into it."""
    names = [sharding.mesh for sharding in op.in_shardings.data + op.out_shardings.data]
    name = next((name for name in names if isinstance(name, str) and meshes[name].axes), None)
    if name is None:
        return
    order = [axis for axis, _ in meshes[name].axes]
    manual = sorted(op.manual_axes.data, key=order.index)

    def reserved(sharding: TensorSharding) -> TensorSharding:
        used = [
            ref.name
            for refs in (*(dim.axes for dim in sharding.dims), sharding.replicated, sharding.unreduced)
            for ref in refs
        ]
        replicated = [*sharding.replicated, *(AxisRef(axis) for axis in manual if axis not in used)]
        return sharding._replace(mesh=name, replicated=tuple(sorted(replicated, key=lambda r: order.index(r.name))))

    op.manual_axes = sdy.ManualAxesAttr.of(tuple(manual))
    op.in_shardings = sdy.TensorShardingPerValueAttr.of(tuple(map(reserved, op.in_shardings.data)))
    op.out_shardings = sdy.TensorShardingPerValueAttr.of(tuple(map(reserved, op.out_shardings.data)))
