"""Functions that rearrange, join and pad tensors."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from shardpass.frontend.context import builder, error
from shardpass.frontend.operands import (
    asarray,
    checked_axes,
    checked_axis,
    checked_shape,
    common_shape,
    integers,
    promoted,
    stretched,
)
from shardpass.frontend.tensor import Axes, Tensor, TensorLike, value_in


def reshape(x: TensorLike, shape: int | Sequence[int]) -> Tensor:
    """One size may be -1, for whatever is left."""
    x, wanted = asarray(x), integers(shape, "a size")
    known = math.prod(size for size in wanted if size != -1)
    sizes = [x.size // known if size == -1 and known else size for size in wanted]
    if wanted.count(-1) > 1 or min(sizes, default=0) < 0 or math.prod(sizes) != x.size:
        raise error(f"cannot reshape {x.shape} to {wanted}")
    return Tensor(builder().reshape(value_in(x), sizes))


def expand_dims(x: TensorLike, axis: int = 0) -> Tensor:
    x = asarray(x)
    axis = checked_axis(axis, x.ndim + 1)
    return reshape(x, (*x.shape[:axis], 1, *x.shape[axis:]))


def squeeze(x: TensorLike, axis: int | Sequence[int]) -> Tensor:
    x = asarray(x)
    axes = checked_axes(axis, x.ndim)
    if any(x.shape[each] != 1 for each in axes):
        raise error(f"cannot squeeze axis {axis} of {x.shape}: its size is not 1")
    return reshape(x, [size for each, size in enumerate(x.shape) if each not in axes])


def permute_dims(x: TensorLike, axes: Sequence[int]) -> Tensor:
    x = asarray(x)
    order = checked_axes(integers(axes, "an axis"), x.ndim)
    if len(order) != x.ndim:
        raise error(f"{order} is not an order of the {x.ndim} axes of {x.shape}")
    return Tensor(builder().transpose(value_in(x), order))


def matrix_transpose(x: TensorLike) -> Tensor:
    x = asarray(x)
    return permute_dims(x, (*range(x.ndim - 2), -1, -2))


def broadcast_to(x: TensorLike, shape: int | Sequence[int]) -> Tensor:
    x, sizes = asarray(x), checked_shape(shape)
    if common_shape(x.shape, sizes) != sizes:
        raise error(f"cannot broadcast {x.shape} to {sizes}")
    return Tensor(stretched(x, sizes))


def flip(x: TensorLike, axis: Axes = None) -> Tensor:
    x = asarray(x)
    return Tensor(builder().reverse(value_in(x), sorted(checked_axes(axis, x.ndim))))


def _parts(arrays: Sequence[TensorLike], function: str) -> list[Tensor]:
    if not isinstance(arrays, list | tuple) or not arrays:
        raise error(f"{function} needs a list or a tuple of at least one tensor")
    return promoted(*arrays)


def concat(arrays: Sequence[TensorLike], axis: int | None = 0) -> Tensor:
    """One `stablehlo.concatenate`, however many operands. With `axis=None` they are flattened first."""
    parts = _parts(arrays, "concat")
    if axis is None:
        return concat([reshape(part, -1) for part in parts])
    if any(part.ndim == 0 for part in parts):
        raise error("cannot concat a scalar; use stack")
    first, axis = parts[0], checked_axis(axis, parts[0].ndim)
    for part in parts:
        if part.ndim != first.ndim or np.any(np.delete(part.shape, axis) != np.delete(first.shape, axis)):
            raise error(f"cannot concat {first.shape} and {part.shape}: they may differ only along axis {axis}")
    return Tensor(builder().concatenate([value_in(part) for part in parts], axis))


def stack(arrays: Sequence[TensorLike], axis: int = 0) -> Tensor:
    parts = _parts(arrays, "stack")
    for part in parts:
        if part.shape != parts[0].shape:
            raise error(f"cannot stack {parts[0].shape} and {part.shape}: the shapes must be equal")
    return concat([expand_dims(part, axis) for part in parts], axis)


def pad(x: TensorLike, pad_width: ArrayLike, mode: str = "constant", *, constant_values: TensorLike = 0) -> Tensor:
    """`pad_width` is a (before, after) for each axis, one such pair for all, or one number."""
    x = asarray(x)
    fill = asarray(constant_values, x.dtype)
    if mode != "constant" or fill.ndim:
        raise error("pad supports only mode='constant', with one scalar as constant_values")
    try:
        widths = np.broadcast_to(pad_width, (x.ndim, 2))
    except ValueError:
        raise error(f"{pad_width} does not give a (before, after) for each axis of {x.shape}") from None
    before, after = (integers(side.tolist(), "a width of padding") for side in widths.T)
    if min(before + after, default=0) < 0:
        raise error("cannot pad by a negative width; use a slice")
    return Tensor(builder().pad(value_in(x), value_in(fill), before, after))
