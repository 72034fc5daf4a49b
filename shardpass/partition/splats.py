"""Recognises values that any device can make for itself."""

from typing import Any

from xdsl.ir import Operation, SSAValue

from shardpass_dialects import sdy
from shardpass_dialects import stablehlo as hlo
from shardpass_dialects.dense import DenseAttr
from shardpass_dialects.tensors import shape_of


def literal_of(value: SSAValue) -> DenseAttr | None:
    owner = value.owner
    return owner.value if type(owner) is hlo.ConstantOp or type(owner) is sdy.ConstantOp else None


def broadcasts_scalar(op: object) -> bool:
    return type(op) is hlo.BroadcastInDimOp and not shape_of(op.operands[0])


def is_splat(value: SSAValue) -> bool:
    """Whether all elements are equal, those in the padding of a shard included."""
    literal = literal_of(value)
    return literal.is_splat if literal else broadcasts_scalar(value.owner)


def splat_number(value: SSAValue) -> Any:
    """The one element of a constant splat, or None."""
    while isinstance(owner := value.owner, Operation) and type(owner) in (hlo.BroadcastInDimOp, sdy.ReshardOp):
        value = owner.operands[0]
    literal = literal_of(value)
    return literal.array().flat[0].item() if literal and literal.is_splat and 0 not in literal.data.shape else None
