"""Writes shardings into the IR, wherever each kind of value keeps its own."""

from collections.abc import Callable, Mapping, Sequence

from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr, ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute, Block, Operation, OpResult, SSAValue

from shardpass.rewriting.editing import erase, ops_in
from shardpass_dialects import sdy
from shardpass_dialects.memo import by_identity
from shardpass_dialects.sdy import SHARDING, DimensionSharding, TensorSharding
from shardpass_dialects.tensors import is_tensor, shape_of

_NO_ATTRIBUTES = DictionaryAttr({})
_COMPUTATIONS = (sdy.ManualComputationOp, sdy.NamedComputationOp)


def rank_of(value: SSAValue) -> int:
    return len(shape_of(value)) if is_tensor(value) else 0


def defining_op(value: SSAValue) -> Operation:
    """The op of which `value` is a result or a block argument."""
    op = value.op if type(value) is OpResult else value.owner.parent_op()
    assert op is not None
    return op


def unsharded(value: SSAValue, mesh: str | sdy.Mesh, *, is_closed: bool) -> TensorSharding:
    return TensorSharding(mesh, (DimensionSharding(is_closed=is_closed),) * rank_of(value))


def closed(sharding: TensorSharding) -> TensorSharding:
    """With nothing left that only steers propagation."""
    return sharding._replace(dims=tuple(DimensionSharding(dim.axes) for dim in sharding.dims), replicated=())


def _per_value(values: Sequence[SSAValue], shardings: Sequence[TensorSharding | None]) -> Attribute:
    """The list can have no gaps, so values with no sharding get an open one."""
    mesh = next(sharding.mesh for sharding in shardings if sharding)
    pairs = zip(values, shardings, strict=True)
    return sdy.TensorShardingPerValueAttr.of(tuple(s or unsharded(value, mesh, is_closed=False) for value, s in pairs))


def set_result_shardings(op: Operation, shardings: Sequence[TensorSharding | None]) -> None:
    """At least one must be given."""
    if isinstance(op, _COMPUTATIONS):
        op.properties["out_shardings"] = _per_value(op.results, shardings)
    elif isinstance(op, sdy.ShardingConstraintOp | sdy.ReshardOp | sdy.DataFlowEdgeOp):
        op.properties["sharding"] = sdy.TensorShardingAttr.of(*filter(None, shardings))
    elif isinstance(op, sdy.CollectiveOp):
        op.properties["out_sharding"] = sdy.TensorShardingAttr.of(*filter(None, shardings))
    else:
        op.attributes[SHARDING] = _per_value(op.results, shardings)


def set_signature_shardings(function: FuncOp, side: str, shardings: Sequence[TensorSharding | None]) -> None:
    """`side` is "arg_attrs" or "res_attrs"."""
    old = function.arg_attrs if side == "arg_attrs" else function.res_attrs
    new = []
    for entries, sharding in zip(old or [_NO_ATTRIBUTES] * len(shardings), shardings, strict=True):
        others = {name: attribute for name, attribute in entries.data.items() if name != SHARDING}
        new.append(DictionaryAttr(others | {SHARDING: sdy.TensorShardingAttr.of(sharding)} if sharding else others))
    if any(entries.data for entries in new):
        function.properties[side] = ArrayAttr(new)
    else:
        function.properties.pop(side, None)


def set_shardings(shardings: Mapping[SSAValue, TensorSharding]) -> None:
    """Takes many at once, since the values of one op or block share an attribute."""
    for owner in dict.fromkeys(value.owner for value in shardings):
        values = owner.args if isinstance(owner, Block) else owner.results
        merged = [shardings.get(value) or sdy.sharding_of(value) for value in values]
        if isinstance(owner, Operation):
            set_result_shardings(owner, merged)
        elif isinstance(parent := owner.parent_op(), FuncOp):
            set_signature_shardings(parent, "arg_attrs", merged)
        elif isinstance(parent, _COMPUTATIONS):
            parent.properties["in_shardings"] = _per_value(values, merged)


def map_shardings(module: ModuleOp, change: Callable[[TensorSharding], TensorSharding]) -> None:
    """Replaces every sharding in the module, calling `change` once for each distinct attribute."""

    @by_identity
    def changed(attribute: Attribute) -> Attribute:
        if isinstance(attribute, sdy.TensorShardingAttr):
            return attribute.of(change(attribute.data))
        if isinstance(attribute, sdy.TensorShardingPerValueAttr):
            return attribute.of(tuple(map(change, attribute.data)))
        if isinstance(attribute, ArrayAttr):
            return ArrayAttr(map(changed, attribute.data))
        if isinstance(attribute, DictionaryAttr) and SHARDING in attribute.data:
            return DictionaryAttr({**attribute.data, SHARDING: changed(attribute.data[SHARDING])})
        return attribute

    for op in ops_in(module):
        if SHARDING in op.attributes:
            op.attributes[SHARDING] = changed(op.attributes[SHARDING])
        if op.name.startswith(("sdy.", "func.func")):
            op.properties = {name: changed(attribute) for name, attribute in op.properties.items()}


def insert_after(value: SSAValue, op: Operation) -> None:
    """Puts `op` at the first place where `value` is known."""
    owner = value.owner
    if isinstance(owner, Operation):
        assert owner.parent is not None
        owner.parent.insert_op_after(op, owner)
    else:
        assert owner.first_op is not None
        owner.insert_op_before(op, owner.first_op)


def redirect_uses(old: SSAValue, new: SSAValue, where: Callable[[Operation], bool] = lambda _: True) -> None:
    """Makes the users of `old`, other than the op that defines `new`, use `new`."""
    for user in dict.fromkeys(use.operation for use in old.uses):
        if user is not new.owner and where(user):
            user.operands = [new if operand is old else operand for operand in user.operands]


def annotating(
    op_class: type[Operation], value: SSAValue, sharding: TensorSharding | None, like: Operation
) -> Operation:
    """A detached constraint, reshard or data-flow edge on `value`, with the location of `like`."""
    properties = {"sharding": sdy.TensorShardingAttr.of(sharding)} if sharding else {}
    return op_class.create(operands=[value], result_types=[value.type], properties=properties, location=like.location)


def interpose(op_class: type[Operation], value: SSAValue, sharding: TensorSharding | None, like: Operation) -> None:
    """Puts a constraint, reshard or data-flow edge between `value` and all its users."""
    op = annotating(op_class, value, sharding, like)
    insert_after(value, op)
    redirect_uses(value, op.results[0])


def recast(op: Operation, op_class: type[Operation]) -> None:
    """Replaces `op` with one of a class that has the same fields. Its results move over, so no user changes."""
    assert op.parent is not None
    new = op_class.create(
        operands=op.operands, properties=op.properties, attributes=op.attributes, location=op.location
    )
    new.results = op.results
    for result in new.results:
        result.op = new
    op.parent.insert_op_before(new, op)
    erase(op)
