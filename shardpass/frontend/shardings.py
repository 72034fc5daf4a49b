"""Meshes and shardings, as the user writes them."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TypeAlias

from shardpass.frontend.context import builder, current_trace, error
from shardpass.frontend.operands import asarray, integer
from shardpass.frontend.tensor import Tensor, TensorLike, value_in
from shardpass_dialects import sdy

MESH_NAME = "mesh"

Spec: TypeAlias = Sequence[str | Sequence[str] | None]
"""For each dimension, the mesh axis that splits it, several from major to minor, or None. Trailing Nones may go."""


def mesh_from(sizes: Mapping[str, int]) -> sdy.Mesh:
    if not isinstance(sizes, Mapping) or not all(isinstance(name, str) and name for name in sizes):
        raise error(f"a mesh maps names of axes to their sizes, as in {{'x': 2}}, not {sizes!r}")
    axes = tuple((name, integer(size, f"the size of mesh axis {name!r}")) for name, size in sizes.items())
    for name, size in axes:
        if size < 1:
            raise error(f"mesh axis {name!r} has size {size}, but needs at least 1")
    return sdy.Mesh(axes)


def _entries(spec: object) -> tuple[object, ...]:
    if spec is None:
        return ()
    return tuple(spec) if isinstance(spec, Iterable) and not isinstance(spec, str) else (spec,)


def sharding_from(spec: Spec, x: Tensor) -> sdy.TensorShardingAttr:
    mesh = current_trace().mesh
    if mesh is None:
        raise error("a sharding needs a mesh: give trace one, as in mesh={'x': 2}")
    dims = [_entries(entry) for entry in _entries(spec)]
    if len(dims) > x.ndim:
        raise error(f"the sharding {spec!r} has more entries than a tensor of shape {x.shape} has dimensions")
    used, known = [name for names in dims for name in names], [name for name, _ in mesh.axes]
    for name in used:
        if name not in known:
            raise error(f"the sharding {spec!r} names {name!r}, but the mesh has the axes {known}")
        if used.count(name) > 1:
            raise error(f"the sharding {spec!r} uses the axis {name!r} twice")
    split = [sdy.DimensionSharding(tuple(sdy.AxisRef(str(name)) for name in names)) for names in dims]
    whole = [sdy.DimensionSharding()] * (x.ndim - len(dims))
    return sdy.TensorShardingAttr.of(sdy.TensorSharding(MESH_NAME, (*split, *whole)))


def with_sharding_constraint(x: TensorLike, sharding: Spec) -> Tensor:
    """`x`, required to have this sharding here. Its gradient gets the same one."""
    x = asarray(x)
    attribute = sharding_from(sharding, x)
    return Tensor(builder().value(sdy.ShardingConstraintOp, [value_in(x)], value_in(x).type, sharding=attribute))
