"""The boundary of a manual computation. Outside it a sharding has manual and free axes; inside, only the free ones."""

from collections.abc import Collection, Mapping

from xdsl.ir import Block, SSAValue

from shardpass_dialects import sdy
from shardpass_dialects.sdy.values import AxisRef, AxisRefs, Mesh, TensorSharding


def manual_axes_around(value: SSAValue) -> tuple[str, ...]:
    """The axes that the sharding written for `value` has and the value itself lacks."""
    parent = value.owner.parent_op() if isinstance(value.owner, Block) else None
    return parent.manual_axes.data if isinstance(parent, sdy.ManualComputationOp) else ()


def without_axes(sharding: TensorSharding, names: Collection[str]) -> TensorSharding:
    def kept(refs: AxisRefs) -> AxisRefs:
        return tuple(ref for ref in refs if ref.name not in names)

    dims = (dim._replace(axes=kept(dim.axes)) for dim in sharding.dims)
    valid = tuple(dim._replace(priority=None) if dim.is_closed and not dim.axes else dim for dim in dims)
    return TensorSharding(sharding.mesh, valid, kept(sharding.replicated), kept(sharding.unreduced))


def inner_sharding(value: SSAValue) -> TensorSharding | None:
    """The sharding of `value` as its users see it."""
    sharding = sdy.sharding_of(value)
    return without_axes(sharding, manual) if sharding and (manual := manual_axes_around(value)) else sharding


def outer_sharding(value: SSAValue, inner: TensorSharding) -> TensorSharding:
    """What to write for `value` so that its users see `inner`."""
    if not (manual := manual_axes_around(value)) or not (outer := sdy.sharding_of(value)):
        return inner
    dims = tuple(
        new._replace(axes=(*(ref for ref in old.axes if ref.name in manual), *new.axes))
        for old, new in zip(outer.dims, inner.dims, strict=True)
    )
    return outer._replace(mesh=inner.mesh, dims=dims)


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
