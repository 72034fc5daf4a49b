"""Assembles an op's rule, one factor at a time."""

import enum
from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

from xdsl.ir import Operation, SSAValue

from shardpass_dialects.sdy import OpShardingRule
from shardpass_dialects.tensors import Shape, is_tensor, shape_of


class Kind(enum.Enum):
    """What it takes to compute an op with one of its factors sharded."""

    PASS_THROUGH = enum.auto()
    """No communication."""
    REDUCTION = enum.auto()
    """Each device gets a partial result, and these must be combined."""
    NEED_REPLICATION = enum.auto()
    """It cannot be done."""
    PERMUTATION = enum.auto()
    """Devices must exchange ranges of the factor."""


class Purpose(enum.Enum):
    """Shardy's rules decide what annotations mean, but some of them promise more than holds on shards."""

    PARTITIONING = enum.auto()
    PROPAGATION = enum.auto()
    CONSERVATIVE_PROPAGATION = enum.auto()


Dims = int | None | Sequence[int | None]
"""Where a factor is in each tensor: None for nowhere, and one number for that dimension of all but the scalars."""


class _Factor(NamedTuple):
    size: int
    kind: Kind
    is_blocked: bool


def _shape_or_scalar(value: SSAValue) -> Shape:
    return shape_of(value) if is_tensor(value) else ()


class RuleBuilder:
    def __init__(self, op: Operation, purpose: Purpose) -> None:
        self.is_exact = purpose is Purpose.PARTITIONING
        self.is_conservative = purpose is Purpose.CONSERVATIVE_PROPAGATION
        self.operand_shapes = [_shape_or_scalar(operand) for operand in op.operands]
        self.result_shapes = [_shape_or_scalar(result) for result in op.results]
        self._factors: list[_Factor] = []
        self._operands: list[list[list[int]]] = [[[] for _ in shape] for shape in self.operand_shapes]
        self._results: list[list[list[int]]] = [[[] for _ in shape] for shape in self.result_shapes]

    @property
    def unshared(self) -> Kind:
        """The kind of a factor that cannot be sharded but that Shardy calls pass-through."""
        return Kind.NEED_REPLICATION if self.is_exact else Kind.PASS_THROUGH

    def factor(
        self, size: int, operands: Dims, results: Dims, kind: Kind = Kind.PASS_THROUGH, *, blocked: bool = False
    ) -> None:
        """Adds a factor as the minor-most of the given dimensions. Nothing propagates along a blocked one."""
        places = [*_places(self._operands, operands), *_places(self._results, results)]
        if size == 1:  # it would add nothing to a dimension that has a factor
            places = [place for place in places if not place]
        for place in places:
            place.append(len(self._factors))
        if places:
            self._factors.append(_Factor(size, kind, blocked))

    def pointwise(
        self, shape: Shape, special: Collection[int] = (), kind: Kind = Kind.PASS_THROUGH, *, blocked: bool = False
    ) -> None:
        """Adds a factor for each dimension of `shape`, shared by all tensors. The `special` ones get `kind`."""
        for dim, size in enumerate(shape):
            if dim in special:
                self.factor(size, dim, dim, kind, blocked=blocked)
            else:
                self.factor(size, dim, dim)

    def build(self) -> OpShardingRule:
        """A dimension that was given no factor gets one of its own."""
        tensors = zip(self._operands + self._results, self.operand_shapes + self.result_shapes, strict=True)
        for dims, shape in tensors:
            for factors, size in zip(dims, shape, strict=True):
                if not factors:
                    factors.append(len(self._factors))
                    self._factors.append(_Factor(size if self.is_exact else 1, self.unshared, False))

        def of_kind(kind: Kind) -> tuple[int, ...]:
            return tuple(index for index, factor in enumerate(self._factors) if factor.kind is kind)

        return OpShardingRule(
            factor_sizes=tuple(factor.size for factor in self._factors),
            operands=tuple(tuple(map(tuple, dims)) for dims in self._operands),
            results=tuple(tuple(map(tuple, dims)) for dims in self._results),
            reduction=of_kind(Kind.REDUCTION),
            need_replication=of_kind(Kind.NEED_REPLICATION),
            permutation=of_kind(Kind.PERMUTATION),
            blocked_propagation=tuple(index for index, factor in enumerate(self._factors) if factor.is_blocked),
        )


def _places(tensors: list[list[list[int]]], dims: Dims) -> list[list[int]]:
    if dims is None:
        return []
    if isinstance(dims, int):
        return [tensor[dims] for tensor in tensors if tensor]
    return [tensor[dim] for tensor, dim in zip(tensors, dims, strict=False) if dim is not None]


def unrelated(_op: Operation, _rule: RuleBuilder) -> None:
    """The rule of an op whose results share no dimension with its operands, and must be computed whole."""


def differing(first: Shape, second: Shape) -> list[int]:
    return [dim for dim, (one, other) in enumerate(zip(first, second, strict=True)) if one != other]


RuleFunction = Callable[[Any, RuleBuilder], None]
"""Given an op, adds its factors."""
