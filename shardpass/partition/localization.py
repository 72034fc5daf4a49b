"""Turns a global module, in which every op is computable on its shards, into the module that each device runs."""

from collections.abc import Sequence

from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr, FunctionType, ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute, Operation, SSAValue

from shardpass.partition.explicit_reshards import remove_hints
from shardpass.partition.marks import DEVICES, EXCHANGE, FOLDED, GLOBAL_TYPE, LOCAL_SHARDING
from shardpass.partition.resharding import emit_reshard
from shardpass.partition.schemes.movement import Movement
from shardpass.partition.schemes.site import Site
from shardpass.partition.schemes.views import folded_ops
from shardpass.partition.shardings import Shardings, inline_calls_if_manual
from shardpass.partition.verification import Analysis, Computation, Move
from shardpass.rewriting.cleanup import is_pure
from shardpass.rewriting.editing import erase, ops_in, replace
from shardpass.rewriting.inlining import is_public
from shardpass.sharding.layout import Layout, mesh_of
from shardpass.text.diagnostics import Error, error_at
from shardpass_dialects import sdy
from shardpass_dialects import stablehlo as hlo
from shardpass_dialects.elements import UI32
from shardpass_dialects.stablehlo.builder import Builder
from shardpass_dialects.tensors import info_of_type, int_attr, tensor

_GLOBAL_ATTRIBUTES = (sdy.SHARDING, sdy.SHARDING_RULE, EXCHANGE, FOLDED)


def localize(module: ModuleOp) -> None:
    ops = ops_in(module)
    remove_hints(ops)
    inline_calls_if_manual(module, ops)
    shardings = Shardings(module)
    analysis = Analysis(shardings)
    for function in shardings.functions.values():
        _localize_signature(function, shardings)
    for value, layout in analysis.layouts.items():
        if layout.mesh.axes:
            value._type = _local_type(value.type, layout)  # pyright: ignore[reportPrivateUsage]
    for op, work in analysis.work.items():
        if op.parent is None:
            continue
        if isinstance(work, Move):
            _move(op, work)
        elif not _concatenate_own_part(op, work, analysis):
            _compute(op, work)
    for op in ops_in(module):
        _leave_sdy(op, shardings)
    module.attributes[DEVICES] = int_attr(_device_count(module, shardings))


def _local_type(global_type: Attribute, layout: Layout) -> Attribute:
    if not any(layout.dims):
        return global_type
    shape, element = info_of_type(global_type)
    return tensor(layout.local_shape(shape), element)


def _device_count(module: ModuleOp, shardings: Shardings) -> int:
    sizes = {mesh.size for mesh in shardings.seen_meshes} - {1}
    if len(sizes) > 1:
        raise error_at(module, f"the meshes disagree on the number of devices: {sorted(sizes)}")
    return max([1, *sizes, *(mesh.device_ids[0] + 1 for mesh in shardings.seen_meshes if mesh.is_maximal and not sizes)])


def _localize_signature(function: FuncOp, shardings: Shardings) -> None:
    def localized(types: Sequence[Attribute], name: str) -> list[Attribute]:
        entries = function.properties.pop(name, None)
        old = [entry.data for entry in entries] if isinstance(entries, ArrayAttr) else [{}] * len(types)
        new, local_types = [], []
        for global_type, entry in zip(types, old, strict=True):
            attributes = dict(entry)
            sharding = attributes.pop(sdy.SHARDING, None)
            local_types.append(_local_type(global_type, shardings.resolve(sharding.data, global_type)) if sharding else global_type)
            if is_public(function) or function.sym_name.data == "main":
                attributes |= {GLOBAL_TYPE: global_type} | ({LOCAL_SHARDING: sharding} if sharding else {})
            new.append(DictionaryAttr(attributes))
        if any(entry.data for entry in new):
            function.properties[name] = ArrayAttr(new)
        return local_types

    signature = function.function_type
    inputs, outputs = localized(signature.inputs.data, "arg_attrs"), localized(signature.outputs.data, "res_attrs")
    function.function_type = FunctionType.from_lists(inputs, outputs)


def _move(op: Operation, move: Move) -> None:
    value = op.operands[0]
    if move.source != move.target:
        try:
            value = emit_reshard(Builder.before(op), value, *move)
        except Error as error:
            raise error_at(op, str(error)) from None
    replace(op, [value])


def _compute(op: Operation, work: Computation) -> None:
    results = work.scheme.localize(Site(op, [user.operands[index] for user, index in work.slots], work.split))
    if results is not None:
        _replace_with_folded(op, results)


def _replace_with_folded(op: Operation, results: Sequence[SSAValue]) -> None:
    _, *folded = folded_ops(op)
    replace(op, results)
    for inner in folded:
        erase(inner)


def _concatenate_own_part(op: Operation, work: Computation, analysis: Analysis) -> bool:
    """If a concatenate is only ever sliced along the dimension that it joins, builds just this device's part."""
    if type(op) is not hlo.ConcatenateOp or (user := op.result.get_user_of_unique_use()) is None:
        return False
    move, dim, scheme = analysis.work.get(user), op.dimension.value.data, work.scheme
    if not isinstance(move, Move) or not isinstance(scheme, Movement) or scheme.exchanged != {dim} or move.source.dims[dim]:
        return False
    sliced = move.source._replace(mesh=move.target.mesh, dims=(*move.source.dims[:dim], move.target.dims[dim], *move.source.dims[dim + 1 :]))
    is_slice = all(axes == wanted[: len(axes)] for axes, wanted in zip(sliced.dims, move.target.dims, strict=True))
    if not (is_slice and sliced.dims[dim] and sliced.unreduced == move.target.unreduced and move.source.mesh in (sliced.mesh, sdy.Mesh())):
        return False
    site = Site(op, [inner.operands[index] for inner, index in work.slots], work.split._replace(mesh=sliced.mesh, factors=sliced.dims))
    _replace_with_folded(op, [scheme.assemble(site, unsliced=dim)])
    _move(user, move._replace(source=sliced))
    return True


def _leave_sdy(op: Operation, shardings: Shardings) -> None:
    if op.attributes:
        if not is_pure(op) and isinstance(attribute := op.attributes.get(sdy.SHARDING), sdy.TensorShardingPerValueAttr):
            meshes = [mesh for sharding in attribute.data if (mesh := mesh_of(sharding, shardings.meshes)).is_maximal]
            if meshes:
                _run_on_one_device(op, meshes[0].device_ids[0])
        for name in _GLOBAL_ATTRIBUTES:
            op.attributes.pop(name, None)
    if type(op) is sdy.ConstantOp:
        replace(op, [Builder.before(op).value(hlo.ConstantOp, (), op.output.type, value=op.value)])
    elif type(op) is sdy.ManualComputationOp or type(op) is sdy.NamedComputationOp:
        dissolve(op)


def _run_on_one_device(op: Operation, device: int) -> None:
    """A pure op meant for one device runs on all, which sends nothing. One with an effect must run just once."""
    if any(result.first_use is not None for result in op.results):
        raise error_at(op, "the results of an op that has an effect and runs on a single device cannot be used")
    builder = Builder.before(op)
    is_owner = builder.compare("EQ", builder.value(hlo.PartitionIdOp, (), tensor((), UI32)), device)
    branches = [builder.region([], lambda _: []) for _ in range(2)]
    builder.create(hlo.IfOp, [is_owner], [], regions=branches)
    op.detach()
    Builder(branches[0].block).block.insert_op_before(op, branches[0].block.last_op)


def dissolve(op: sdy.ManualComputationOp | sdy.NamedComputationOp) -> None:
    """Puts the ops of a computation in its place."""
    assert op.parent is not None
    block = op.body.block
    for argument, operand in zip(block.args, op.operands, strict=True):
        argument.replace_all_uses_with(operand)
    *body, terminator = block.ops
    for inner in body:
        inner.detach()
    op.parent.insert_ops_before(body, op)
    replace(op, list(terminator.operands))
