"""The pass that spells reshards as sdy collectives."""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass

from shardpass.partition.resharding.parts import map_axes, same_layout
from shardpass.partition.resharding.route import find_route
from shardpass.partition.resharding.spelling import spell
from shardpass.rewriting.editing import ops_in, replace
from shardpass.sharding.layout import Axes, Layout, mesh_of, resolve_axis, sharding_for, written_layout
from shardpass_dialects import sdy
from shardpass_dialects.stablehlo.builder import Builder
from shardpass_dialects.tensors import is_tensor, shape_of

__all__ = ["ReshardToCollectives"]


@dataclass(frozen=True)
class ReshardToCollectives(ModulePass):
    """Replaces each `sdy.reshard` with the cheapest sequence of sdy collectives.

    No collective can express a move to a single device, or between meshes with different axes. Those reshards stay,
    and `sdy-convert-global-to-local` takes them as they are.
    """

    name = "sdy-reshard-to-collectives"

    keep_redundant_reshards: bool = False
    """Leave in the reshards that move nothing."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        meshes = sdy.meshes_of(op)
        for inner in ops_in(op):
            if type(inner) is sdy.ReshardOp and is_tensor(inner.input):
                self._convert(inner, meshes)

    def _convert(self, op: sdy.ReshardOp, meshes: Mapping[str, sdy.Mesh]) -> None:
        after = op.sharding.data
        before = sdy.sharding_of(op.input) or sdy.TensorSharding(
            after.mesh, (sdy.DimensionSharding(),) * len(after.dims)
        )
        if any(mesh_of(sharding, meshes).is_maximal for sharding in (before, after)):
            return
        manual = _manual_names(op)
        source, target = (_free_layout(sharding, meshes, manual) for sharding in (before, after))
        if target.is_replicated:
            target = target._replace(mesh=source.mesh)
        if same_layout(source, target):
            if not self.keep_redundant_reshards:
                _finish(op, op.input)
            return
        value, builder = op.input, Builder.before(op)
        if source.is_replicated and source.mesh != target.mesh:  # a collective must start on its own mesh
            source, before = source._replace(mesh=target.mesh), before._replace(mesh=after.mesh)
            free = sdy.TensorShardingAttr.of(sharding_for(source, after.mesh))
            value = builder.value(sdy.ReshardOp, [value], value.type, sharding=free)
        if source.mesh.axes != target.mesh.axes:
            return
        for previous, layout in itertools.pairwise(find_route(source, target, shape_of(value), _axes(manual, source))):
            spelling = spell(previous, layout)
            assert spelling is not None
            sharding = sharding_for(layout, before.mesh if layout.mesh == source.mesh else after.mesh)
            out_sharding = sdy.TensorShardingAttr.of(sharding)
            value = builder.value(spelling.kind, [value], value.type, out_sharding=out_sharding, **spelling.properties)
        _finish(op, value)


def _finish(op: sdy.ReshardOp, value: SSAValue) -> None:
    """A collective that the program already has needs its operand on the mesh that `op` names."""
    sharding = sdy.sharding_of(value)
    on_its_mesh = sharding is not None and sharding.mesh == op.sharding.data.mesh
    if on_its_mesh or not any(isinstance(use.operation, sdy.CollectiveOp) for use in op.result.uses):
        replace(op, [value])
    else:
        op.operands = [value]


def _manual_names(op: sdy.ReshardOp) -> set[str]:
    names, parent = set(), op.parent_op()
    while parent is not None:
        if type(parent) is sdy.ManualComputationOp:
            names.update(parent.manual_axes.data)
        parent = parent.parent_op()
    return names


def _axes(names: set[str], layout: Layout) -> Axes:
    return tuple(resolve_axis(sdy.AxisRef(name), layout.mesh) for name, _ in layout.mesh.axes if name in names)


def _free_layout(sharding: sdy.TensorSharding, meshes: Mapping[str, sdy.Mesh], manual: set[str]) -> Layout:
    return map_axes(
        written_layout(sharding, mesh_of(sharding, meshes)), lambda axis: (axis,) * (axis.name not in manual)
    )
