"""Op priorities: in which rounds, and which way, axes may cross each op.

Where two shardings compete, the one that arrives first wins. Ops that move no data therefore go first, and
broadcasts forwards go last, since resharding their small operand is cheap.
"""

from typing import NamedTuple

from xdsl.ir import Operation

from shardpass.propagation.attributes import rank_of
from shardpass.propagation.step import Direction
from shardpass_dialects import sdy
from shardpass_dialects import stablehlo as hlo
from shardpass_dialects.tensors import shape_of

_NONE, _FORWARD, _BACKWARD, _BOTH = Direction.NONE, Direction.FORWARD, Direction.BACKWARD, Direction.BOTH

ROUNDS = 5


class Schedule(NamedTuple):
    """A direction for each round."""

    pass_through_factors: tuple[Direction, ...]
    other_factors: tuple[Direction, ...]

    def directions(self, rule: sdy.OpShardingRule, round_: int) -> tuple[Direction, ...]:
        others = {*rule.reduction, *rule.need_replication, *rule.permutation}
        directions = [self.pass_through_factors[round_]] * len(rule.factor_sizes)
        for factor in others:
            directions[factor] = self.other_factors[round_]
        for factor in rule.blocked_propagation:
            directions[factor] = _NONE
        return tuple(directions)


def _alike(*directions: Direction) -> Schedule:
    return Schedule(directions, directions)


_STEADY = {direction: _alike(*[direction] * ROUNDS) for direction in (_NONE, _FORWARD, _BACKWARD, _BOTH)}
ALWAYS = _STEADY[_BOTH]
_FREE_BUT_SHARED = _alike(_NONE, _BOTH, _BOTH, _BOTH, _BOTH)
_DYNAMIC_SLICE = Schedule((_FORWARD, _FORWARD, _BOTH, _BOTH, _BOTH), (_FORWARD, _FORWARD, _FORWARD, _BOTH, _BOTH))
_SHARED_DYNAMIC_SLICE = Schedule((_NONE, _FORWARD, _BOTH, _BOTH, _BOTH), (_NONE, _FORWARD, _FORWARD, _BOTH, _BOTH))
_BROADCAST = _alike(_NONE, _NONE, _BACKWARD, _BACKWARD, _BOTH)
_OTHER = Schedule((_NONE, _NONE, _BOTH, _BOTH, _BOTH), (_NONE, _NONE, _NONE, _BOTH, _BOTH))


def is_elementwise(op: Operation) -> bool:
    if type(op) is hlo.BitcastConvertOp:
        return shape_of(op.operand) == shape_of(op.result)
    return isinstance(op, hlo.ElementwiseOp | sdy.ShardingConstraintOp | sdy.PropagationBarrierOp)


def _shares_an_operand(op: Operation) -> bool:
    """Such an op waits a round, since the operand's other users may want another sharding."""
    return any(operand.has_more_than_one_use() and rank_of(operand) for operand in op.operands)


def _only_offloads(op: Operation) -> bool:
    return type(op) is hlo.CustomCallOp and op.call_target_name.data in ("MoveToHost", "MoveToDevice")


def schedule_of(op: Operation) -> Schedule:
    if type(op) is sdy.PropagationBarrierOp:
        return _STEADY[Direction(op.allowed_direction.value.data)]
    if isinstance(op, hlo.BroadcastInDimOp | hlo.BroadcastOp):
        return _BROADCAST
    if is_elementwise(op) or isinstance(op, hlo.ReshapeOp | hlo.TransposeOp) or _only_offloads(op):
        return _FREE_BUT_SHARED if _shares_an_operand(op) else ALWAYS
    if isinstance(op, hlo.DynamicSliceOp | hlo.DynamicUpdateSliceOp):
        return _SHARED_DYNAMIC_SLICE if _shares_an_operand(op) else _DYNAMIC_SLICE
    return _OTHER
