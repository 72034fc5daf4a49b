"""Says, in a user's words, why each reshard and exchange is there."""

from xdsl.dialects import func
from xdsl.dialects.builtin import LocationAttr

from shardpass.partition.choice.graph import Node, Value, restates_operand
from shardpass.partition.notes import reason_of, with_reason
from shardpass.partition.resharding import reshard_cost
from shardpass.sharding.layout import Layout, describe, describe_axes
from shardpass.text.diagnostics import remark
from shardpass_dialects import sdy


def exchange_location(node: Node) -> LocationAttr:
    """For an op that communicates by itself."""
    assert node.scheme is not None
    split = node.strategy.split
    axes = describe_axes(split.axes_on(node.scheme.exchanged), split.mesh)
    return with_reason(node.op.location, f"{node.scheme.moves} a dimension sharded on {axes}")


def reshard_location(user: Node, port: int, source: Layout, target: Layout) -> LocationAttr:
    """Finishing a partial sum is put down to the op that began it, and any other reshard to the op that needs it."""
    if set(source.unreduced) - set(target.unreduced) and (origin := _origin_of_sum(user.operands[port])):
        assert origin.scheme is not None
        split = origin.strategy.split
        axes = describe_axes(split.axes_on(origin.scheme.summed), split.mesh)
        return with_reason(origin.op.location, f"{origin.scheme.sums} a dimension sharded on {axes}")
    if restates_operand(user.op) and reason_of(user.op.location):
        return user.op.location
    return with_reason(user.op.location, _need(user, port, source, target))


def _origin_of_sum(value: Value) -> Node | None:
    pending, seen = [value], set()
    while pending:
        if (node := pending.pop().producer) is None or node.scheme is None or node in seen:
            continue
        if node.strategy.split.axes_on(node.scheme.summed):
            return node
        seen.add(node)
        pending += [operand for operand in node.operands if operand.layout.unreduced]
    return None


def _need(user: Node, port: int, source: Layout, target: Layout) -> str:
    op, have, want = user.op, describe(source), describe(target)
    if have == want:
        have += " on another mesh"
    if restates_operand(op):
        return f"a constraint asks for {want}, but the value has {have}"
    if isinstance(op, func.ReturnOp) and isinstance(function := op.parent_op(), func.FuncOp):
        return f"result {port} of @{function.sym_name.data} is sharded {want}, but the value has {have}"
    if isinstance(op, sdy.ManualComputationOp | sdy.ReturnOp):
        return f"the boundary of a computation is sharded {want}, but the value has {have}"
    agreeing = (
        other for other, layout in zip(user.operands, user.strategy.operands, strict=True) if other.layout == layout
    )
    if other := next((other for other in agreeing if other.producer and any(other.layout.dims)), None):
        return f"operands disagree: this one has {have}, that one has {describe(other.layout)}"
    return f"{op.name} is computed on {want}, but its operand has {have}"


def remark_on_whole_gather(user: Node, value: Value, source: Layout, target: Layout) -> None:
    """Speaks up if a tensor that was meant to be sharded ends up whole, other than by a constraint."""
    if any(source.dims) and any(value.annotated.dims) and not any(target.dims) and not restates_operand(user.op):
        sent = reshard_cost(source, target, value.info, value.scope.manual).bytes
        remark(
            user.op,
            f"{user.op.name} gathers the whole of a {value.ssa.type} that was sharded {describe(source)}: "
            f"each device sends {sent:.0f} bytes and holds {value.info.bytes}",
        )
