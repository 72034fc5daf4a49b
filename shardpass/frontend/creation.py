"""Tensors from nothing."""

from collections.abc import Sequence

from numpy.typing import DTypeLike

from shardpass.frontend.context import builder, error
from shardpass.frontend.manipulation import broadcast_to
from shardpass.frontend.operands import asarray, astype, integer
from shardpass.frontend.tensor import Tensor, TensorLike
from shardpass_dialects.elements import I64


def full(shape: int | Sequence[int], fill_value: TensorLike, dtype: DTypeLike | None = None) -> Tensor:
    return broadcast_to(asarray(fill_value, dtype), shape)


def zeros(shape: int | Sequence[int], dtype: DTypeLike = float) -> Tensor:
    return full(shape, 0, dtype)


def ones(shape: int | Sequence[int], dtype: DTypeLike = float) -> Tensor:
    return full(shape, 1, dtype)


def zeros_like(x: TensorLike) -> Tensor:
    x = asarray(x)
    return zeros(x.shape, x.dtype)


def ones_like(x: TensorLike) -> Tensor:
    x = asarray(x)
    return ones(x.shape, x.dtype)


def arange(start: int, stop: int | None = None, step: int = 1, dtype: DTypeLike = int) -> Tensor:
    """Integer bounds only."""
    bounds = (0, start, step) if stop is None else (start, stop, step)
    first, end, stride = (integer(bound, "a bound or a step of arange") for bound in bounds)
    if stride == 0:
        raise error("the step of arange is zero")
    counts = Tensor(builder().iota([len(range(first, end, stride))], 0, I64))
    return astype(counts if (first, stride) == (0, 1) else counts * stride + first, dtype)
