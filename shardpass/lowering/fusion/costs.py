"""What it costs to compute an op again in place of reading its result back."""

from collections.abc import Iterable
from typing import NamedTuple

from xdsl.ir import Operation, SSAValue

from shardpass.lowering import access
from shardpass.lowering.nest import reduces_rows
from shardpass_dialects import chlo
from shardpass_dialects import stablehlo as hlo
from shardpass_dialects.tensors import info_of, is_tensor

MOVES = (*access.VIEWS, hlo.PadOp, hlo.ConcatenateOp, hlo.DynamicSliceOp)
SOURCES = (hlo.ConstantOp, hlo.IotaOp, hlo.PartitionIdOp)

_COSTS: dict[type[Operation], int] = {  # roughly in vector additions; any other op costs 1
    **dict.fromkeys((*MOVES, *SOURCES), 0),
    **dict.fromkeys((hlo.DivOp, hlo.RemOp, hlo.SqrtOp, hlo.RsqrtOp, hlo.GatherOp), 6),
    **dict.fromkeys((hlo.ExpOp, hlo.LogOp, hlo.LogisticOp, hlo.TanhOp, chlo.ErfOp), 12),
    **dict.fromkeys((hlo.SineOp, hlo.CosineOp, hlo.TanOp, hlo.Expm1Op, hlo.Log1pOp), 40),
    **dict.fromkeys((hlo.PowOp, hlo.Atan2Op, hlo.CbrtOp), 40),
}
_CACHE_BYTES = 1 << 22


def cost_of(op: Operation) -> int:
    return _COSTS.get(type(op), 1)


def is_cheap(cost: int) -> bool:
    """Whether so much arithmetic hides behind the loads and stores around it."""
    return cost <= 4


def beats_memory(cost: int, value: SSAValue) -> bool:
    """Whether so much arithmetic is quicker than writing `value` out and reading it back."""
    return is_cheap(cost) or (cost <= 16 and info_of(value).bytes > _CACHE_BYTES)


class Origin(NamedTuple):
    """What a value is made from."""

    footprint: int
    """How many elements of memory hold it, seen through broadcasts."""
    follows_row_reduction: bool = False


def origins_in(ops: Iterable[Operation]) -> dict[SSAValue, Origin]:
    origins: dict[SSAValue, Origin] = {}
    for op in ops:
        if len(op.results) == 1 and is_tensor(op.results[0]):
            origins[op.results[0]] = _origin(op, origins)
    return origins


def _origin(op: Operation, origins: dict[SSAValue, Origin]) -> Origin:
    size = info_of(op.results[0]).size
    if isinstance(op, SOURCES):
        return Origin(size if isinstance(op, hlo.ConstantOp) and not op.value.is_splat else 0)
    if isinstance(op, hlo.ReduceOp):
        return Origin(size, reduces_rows(op))
    if not isinstance(op, hlo.ElementwiseOp) and type(op) not in access.VIEWS:
        return Origin(size)
    follows = any(x in origins and origins[x].follows_row_reduction and info_of(x).size == size for x in op.operands)
    return Origin(min(size, footprint(op.operands[0], origins)) if type(op) in access.VIEWS else size, follows)


def footprint(value: SSAValue, origins: dict[SSAValue, Origin]) -> int:
    return origins[value].footprint if value in origins else info_of(value).size
