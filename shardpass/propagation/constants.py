"""Gives each user of a constant its own copy, so that a shared zero or mask ties no unrelated shardings together.

A constant here is a literal, an iota, or what cheap ops make of those alone. A broadcast scalar is treated alike.
"""

from collections import defaultdict
from collections.abc import Hashable, Sequence

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import CallOp
from xdsl.ir import Block, Operation, SSAValue

from shardpass.propagation.attributes import rank_of, recast
from shardpass.propagation.schedule import is_elementwise
from shardpass.rewriting.cleanup import form_of
from shardpass.rewriting.editing import copy_op, erase, ops_in
from shardpass.rewriting.inlining import functions_of
from shardpass_dialects import chlo, sdy
from shardpass_dialects import stablehlo as hlo

_SOURCES = (hlo.ConstantOp, sdy.ConstantOp, hlo.IotaOp, chlo.ConstantOp)
_MOVES = (hlo.BroadcastInDimOp, hlo.ReshapeOp, hlo.SliceOp, sdy.ReshardOp)
_MAX_DEPTH = 200
"""Longer chains are ordinary values; else a chain that is used at each link would grow quadratically."""


def _is_cheap(op: Operation, cheap_functions: set[str]) -> bool:
    if type(op) is CallOp:
        return op.callee.root_reference.data in cheap_functions
    return (
        type(op) in _SOURCES or type(op) in _MOVES or (is_elementwise(op) and type(op) is not sdy.ShardingConstraintOp)
    )


def _cheap_functions(module: ModuleOp) -> set[str]:
    bodies = {name: list(f.body.block.ops)[:-1] for name, f in functions_of(module).items() if f.body.blocks}
    cheap: set[str] = set()
    while found := [
        name for name, ops in bodies.items() if name not in cheap and all(_is_cheap(op, cheap) for op in ops)
    ]:
        cheap.update(found)
    return cheap


def _copyable_ops(module: ModuleOp, ops: list[Operation]) -> dict[Operation, int]:
    """The constants and broadcast scalars, with their positions."""
    cheap_functions = _cheap_functions(module)
    depths: dict[SSAValue, int] = {}
    copyable = {}
    for position, op in enumerate(ops):
        depth = max([depths.get(operand, _MAX_DEPTH) for operand in op.operands], default=0)
        if depth < _MAX_DEPTH and _is_cheap(op, cheap_functions):
            for result in op.results:
                depths[result] = depth + 1 if rank_of(result) else 0
            copyable[op] = position
        elif type(op) is hlo.BroadcastInDimOp and not rank_of(op.operand):
            copyable[op] = position
    return copyable


def _expression(value: SSAValue, copyable: dict[Operation, int]) -> list[Operation]:
    """The ops to copy for `value`, in program order. Scalars cannot be sharded, so they stay shared."""
    found: set[Operation] = set()
    values = [value]
    for value in values:
        if (op := value.owner) in copyable and op not in found and rank_of(value):
            assert isinstance(op, Operation)
            found.add(op)
            values += op.operands
    return sorted(found, key=copyable.__getitem__)


def _copy_before(op: Operation, groups: Sequence[Operation], renamed: dict[SSAValue, SSAValue]) -> None:
    """The copy joins the sharding groups of the original."""
    assert op.parent is not None
    op.parent.insert_ops_before([copy_op(original, renamed) for original in (op, *groups)], op)


def _rename_operands(op: Operation, renamed: dict[SSAValue, SSAValue]) -> None:
    if not renamed.keys().isdisjoint(op.operands):
        op.operands = [renamed.get(operand, operand) for operand in op.operands]


def split_constants(module: ModuleOp) -> None:
    ops = ops_in(module)
    copyable = _copyable_ops(module, ops)
    users, groups = [], defaultdict[Operation | Block, list[Operation]](list)
    for op in ops:
        if type(op) is sdy.ShardingGroupOp:
            groups[op.input.owner].append(op)
        elif op not in copyable:
            users.append(op)
    uses = [
        (user, index, expression)
        for user in users
        for index, operand in enumerate(user.operands)
        if operand.owner in copyable and (expression := _expression(operand, copyable))
    ]
    last_use = {op: number for number, (_, _, expression) in enumerate(uses) for op in expression}
    new_operands: dict[Operation, list[SSAValue]] = {}
    for number, (user, index, expression) in enumerate(uses):
        renamed: dict[SSAValue, SSAValue] = {}
        for op in expression:
            if last_use[op] != number:
                _copy_before(op, groups[op], renamed)
            else:  # the last user, most often the only one, gets the original
                _rename_operands(op, renamed)
        if copy := renamed.get(user.operands[index]):
            if user not in new_operands:
                new_operands[user] = list(user.operands)
            new_operands[user][index] = copy
    for user, operands in new_operands.items():
        user.operands = operands


def merge_constants(module: ModuleOp) -> None:
    """Merges the copies that ended with one sharding. Literals become `sdy.constant`, which MLIR will not fold."""
    ops = ops_in(module)
    copyable = _copyable_ops(module, ops)
    first: dict[Hashable, Operation] = {}
    renamed: dict[SSAValue, SSAValue] = {}
    for op in ops:
        _rename_operands(op, renamed)
        if op not in copyable:
            continue
        if (kept := first.setdefault((op.parent, form_of(op), *op.operands), op)) is not op:
            renamed.update(zip(op.results, kept.results, strict=True))
            erase(op)
        elif type(op) is hlo.ConstantOp:
            recast(op, sdy.ConstantOp)
