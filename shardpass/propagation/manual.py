"""The boundary of a manual computation. Outside it a sharding has manual and free axes; inside, only the free ones."""

from collections.abc import Collection, Mapping

from xdsl.ir import BlockArgument, Operation, SSAValue

from shardpass.propagation.attributes import defining_op
from shardpass_dialects import sdy
from shardpass_dialects.sdy.values import AxisRef, AxisRefs, Mesh, TensorSharding


def _manual_axes_of(op: Operation | None) -> tuple[str, ...]:
    return op.manual_axes.data if type(op) is sdy.ManualComputationOp else ()


def without_axes(sharding: TensorSharding, names: Collection[str]) -> TensorSharding:
    def kept(refs: AxisRefs) -> AxisRefs:
        return tuple(ref for ref in refs if ref.name not in names)

    dims = (dim._replace(axes=kept(dim.axes)) for dim in sharding.dims)
    valid = tuple(dim._replace(priority=None) if dim.is_closed and not dim.axes else dim for dim in dims)
    return TensorSharding(sharding.mesh, valid, kept(sharding.replicated), kept(sharding.unreduced))


def inner_sharding(value: SSAValue) -> TensorSharding | None:
    """The sharding of `value` as its users see it."""
    sharding = sdy.sharding_of(value)
    if sharding and type(value) is BlockArgument and (manual := _manual_axes_of(value.block.parent_op())):
        return without_axes(sharding, manual)
    return sharding


def outer_sharding(value: SSAValue, new: TensorSharding) -> TensorSharding:
    """What to write for `value` so that it gets the free axes of `new`, and keeps any manual axes that it has."""
    if not (manual := _manual_axes_of(defining_op(value))) or not (old := sdy.sharding_of(value)):
        return new
    dims = tuple(
        free._replace(axes=(*(ref for ref in dim.axes if ref.name in manual), *free.axes))
        for dim, free in zip(old.dims, without_axes(new, manual).dims, strict=True)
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
        used = [ref.name for refs in (*(dim.axes for dim in sharding.dims), *sharding[2:]) for ref in refs]
        replicated = [*sharding.replicated, *(AxisRef(axis) for axis in manual if axis not in used)]
        return sharding._replace(mesh=name, replicated=tuple(sorted(replicated, key=lambda r: order.index(r.name))))

    op.manual_axes = sdy.ManualAxesAttr.of(tuple(manual))
    op.in_shardings = sdy.TensorShardingPerValueAttr.of(tuple(map(reserved, op.in_shardings.data)))
    op.out_shardings = sdy.TensorShardingPerValueAttr.of(tuple(map(reserved, op.out_shardings.data)))
