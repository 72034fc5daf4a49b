"""Reductions over any axes. Each of sum, prod, max and min is one `stablehlo.reduce`; the rest are built on them."""

import builtins
import math
from collections.abc import Callable
from numbers import Real

import ml_dtypes
import numpy as np
from numpy.typing import DTypeLike
from xdsl.ir import Operation

from shardpass.frontend.context import builder, error
from shardpass.frontend.elementwise import isnan, sqrt, square, where
from shardpass.frontend.manipulation import reshape
from shardpass.frontend.operands import as_float, asarray, astype, checked_axes, checked_axis
from shardpass.frontend.tensor import Axes, Tensor, TensorLike, element_in, value_in
from shardpass_dialects import stablehlo as hlo
from shardpass_dialects.elements import I32, I64, Element, Kind

_SUM_TYPES = {Kind.BOOL: np.int64, Kind.SIGNED: np.int64, Kind.UNSIGNED: np.uint64}


def extremes(element: Element) -> tuple[float, float]:
    """The least and the greatest value of a type."""
    if element.kind is Kind.BOOL:
        return False, True
    if element.is_integer:
        return np.iinfo(element.dtype).min, np.iinfo(element.dtype).max
    if np.isinf(np.asarray(math.inf, element.dtype)):
        return -math.inf, math.inf
    return float(ml_dtypes.finfo(element.dtype).min), float(ml_dtypes.finfo(element.dtype).max)


def widened(x: Tensor) -> Tensor:
    """Floats of fewer than 32 bits accumulate in float32."""
    return astype(x, np.float32) if element_in(x).kind is Kind.FLOAT and element_in(x).bits < 32 else x


def _reduce(kind: type[Operation], x: Tensor, identity: float, axis: Axes, keepdims: bool) -> Tensor:
    axes = sorted(checked_axes(axis, x.ndim))
    if not axes:
        return x
    reduced = builder().reduce(kind, value_in(x), identity, axes)
    if not keepdims:
        return Tensor(reduced)
    shape = [1 if each in axes else size for each, size in enumerate(x.shape)]
    return Tensor(builder().broadcast(reduced, shape, [each for each in range(x.ndim) if each not in axes]))


def _count(x: Tensor, axis: Axes) -> int:
    return math.prod(x.shape[each] for each in checked_axes(axis, x.ndim))


def _accumulated(x: TensorLike, dtype: DTypeLike | None) -> Tensor:
    x = asarray(x)
    return astype(x, _SUM_TYPES.get(element_in(x).kind, x.dtype) if dtype is None else dtype)


def sum(x: TensorLike, axis: Axes = None, *, dtype: DTypeLike | None = None, keepdims: bool = False) -> Tensor:
    """As in NumPy, integers are summed in 64 bits unless `dtype` says otherwise."""
    x = _accumulated(x, dtype)
    return astype(_reduce(hlo.AddOp, widened(x), 0, axis, keepdims), x.dtype)


def prod(x: TensorLike, axis: Axes = None, *, dtype: DTypeLike | None = None, keepdims: bool = False) -> Tensor:
    x = _accumulated(x, dtype)
    return astype(_reduce(hlo.MulOp, widened(x), 1, axis, keepdims), x.dtype)


def _not_empty(x: TensorLike, axis: Axes) -> Tensor:
    x = asarray(x)
    if _count(x, axis) == 0:
        raise error(f"there is no greatest or least element along an empty axis of {x.shape}")
    return x


def max(x: TensorLike, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    x = _not_empty(x, axis)
    return _reduce(hlo.MaxOp, x, extremes(element_in(x))[0], axis, keepdims)


def min(x: TensorLike, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    x = _not_empty(x, axis)
    return _reduce(hlo.MinOp, x, extremes(element_in(x))[1], axis, keepdims)


def any(x: TensorLike, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    return _reduce(hlo.OrOp, astype(x, bool), False, axis, keepdims)


def all(x: TensorLike, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    return _reduce(hlo.AndOp, astype(x, bool), True, axis, keepdims)


def mean(x: TensorLike, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    x = as_float(x)
    return astype(sum(widened(x), axis, keepdims=keepdims) / _count(x, axis), x.dtype)


def var(x: TensorLike, axis: Axes = None, *, correction: float = 0, ddof: float = 0, keepdims: bool = False) -> Tensor:
    """Divides by the count less `correction`, which NumPy calls `ddof`. The mean is taken out before squaring."""
    if not (isinstance(correction, Real) and isinstance(ddof, Real)) or (correction and ddof):
        raise error("give one number, as either correction or ddof")
    x = as_float(x)
    deviations = widened(x) - mean(widened(x), axis, keepdims=True)
    freedom = builtins.max(_count(x, axis) - correction - ddof, 0)
    return astype(sum(square(deviations), axis, keepdims=keepdims) / float(freedom), x.dtype)


def std(x: TensorLike, axis: Axes = None, *, correction: float = 0, ddof: float = 0, keepdims: bool = False) -> Tensor:
    x = as_float(x)
    return astype(sqrt(var(widened(x), axis, correction=correction, ddof=ddof, keepdims=keepdims)), x.dtype)


def _position_of(extreme: Callable[..., Tensor], x: TensorLike, axis: int | None, keepdims: bool) -> Tensor:
    x = asarray(x)
    if axis is None:
        position = _position_of(extreme, reshape(x, -1), 0, keepdims=False)
        return reshape(position, [1] * x.ndim) if keepdims else position
    axis = checked_axis(axis, x.ndim)
    is_extreme = (x == extreme(x, axis, keepdims=True)) | isnan(x)
    positions = Tensor(builder().iota(x.shape, axis, I32 if x.shape[axis] < 2**31 else I64))
    return astype(min(where(is_extreme, positions, x.shape[axis]), axis, keepdims=keepdims), np.int64)


def argmax(x: TensorLike, axis: int | None = None, *, keepdims: bool = False) -> Tensor:
    """The first position of the greatest element, or of a NaN if there is one."""
    return _position_of(max, x, axis, keepdims)


def argmin(x: TensorLike, axis: int | None = None, *, keepdims: bool = False) -> Tensor:
    return _position_of(min, x, axis, keepdims)
