"""Layers and losses, written with the rest of the API."""

import math
from collections.abc import Callable, Sequence
from typing import TypeAlias

from shardpass.frontend.autodiff import stop_gradient
from shardpass.frontend.context import error
from shardpass.frontend.creation import arange
from shardpass.frontend.elementwise import erf, exp, isfinite, isinf, log, rsqrt, square, subtract, where
from shardpass.frontend.manipulation import expand_dims, pad, reshape, stack
from shardpass.frontend.operands import as_float, asarray, astype, checked_axes, checked_axis, integers
from shardpass.frontend.reductions import extremes, max, mean, sum, widened
from shardpass.frontend.tensor import Axes, Tensor, TensorLike, element_in
from shardpass_dialects.elements import Kind

_Sizes = int | Sequence[int]
_Optional: TypeAlias = "TensorLike | None"


def relu(x: TensorLike) -> Tensor:
    x = asarray(x)
    return where(x <= 0, 0, x)


def gelu(x: TensorLike) -> Tensor:
    """The exact form, with `erf`."""
    x = as_float(x)
    return 0.5 * x * (1 + erf(x * math.sqrt(0.5)))


# Softmax. Taking out the peak keeps `exp` finite. It cancels, so no gradient needs to pass through it.


def _shifted(x: TensorLike, axis: Axes) -> Tensor:
    x = as_float(x)
    return x - stop_gradient(max(x, axis, keepdims=True))


def softmax(x: TensorLike, axis: Axes = -1) -> Tensor:
    weights = exp(_shifted(x, axis))
    return weights / sum(weights, axis, keepdims=True)


def log_softmax(x: TensorLike, axis: Axes = -1) -> Tensor:
    shifted = _shifted(x, axis)
    return shifted - log(sum(exp(shifted), axis, keepdims=True))


def logsumexp(x: TensorLike, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    x = as_float(x)
    peak = stop_gradient(max(x, axis, keepdims=True))
    peak = where(isfinite(peak), peak, 0)  # inf - inf would be NaN
    total = log(sum(exp(x - peak), axis, keepdims=keepdims))
    return total + reshape(peak, total.shape)


# Normalisation


def _affine(x: Tensor, weight: _Optional, bias: _Optional) -> Tensor:
    scaled = x if weight is None else x * weight
    return scaled if bias is None else scaled + bias


def layer_norm(
    x: TensorLike, weight: _Optional = None, bias: _Optional = None, *, axis: Axes = -1, eps: float = 1e-5
) -> Tensor:
    """Gives mean 0 and variance 1 along `axis`; `weight` and `bias` then broadcast as usual."""
    x = as_float(x)
    centred = widened(x) - mean(widened(x), axis, keepdims=True)
    return _affine(astype(rms_norm(centred, axis=axis, eps=eps), x.dtype), weight, bias)


def rms_norm(x: TensorLike, weight: _Optional = None, *, axis: Axes = -1, eps: float = 1e-6) -> Tensor:
    x = as_float(x)
    scale = rsqrt(mean(square(widened(x)), axis, keepdims=True) + eps)
    return _affine(astype(x * scale, x.dtype), weight, None)


def batch_norm(
    x: TensorLike, weight: _Optional = None, bias: _Optional = None, *, channel_axis: int = 1, eps: float = 1e-5
) -> Tensor:
    """Normalises each channel by the statistics of this batch. `weight` and `bias` have one element for each."""
    x = as_float(x)
    channels = checked_axis(channel_axis, x.ndim)
    shape = [size if axis == channels else 1 for axis, size in enumerate(x.shape)]
    weight, bias = (None if each is None else reshape(each, shape) for each in (weight, bias))
    return layer_norm(x, weight, bias, axis=[axis for axis in range(x.ndim) if axis != channels], eps=eps)


# Pooling


def _spatial_axes(x: Tensor, axes: Axes) -> tuple[int, ...]:
    if axes is None and x.ndim < 3:
        raise error(f"{x.shape} has no axes after (batch, channels) to pool; give axes")
    return checked_axes(range(2, x.ndim) if axes is None else axes, x.ndim)


def _per_axis(sizes: _Sizes, count: int, role: str, least: int) -> tuple[int, ...]:
    values = integers(sizes, role)
    if len(values) not in (1, count) or any(value < least for value in values):
        raise error(f"{role} must be one number or {count}, each at least {least}, not {sizes}")
    return values * count if len(values) == 1 else values


def _pool(
    reduce: Callable[..., Tensor], x: Tensor, fill: float, window: _Sizes, stride: _Sizes, padding: _Sizes, axes: Axes
) -> Tensor:
    """Axis by axis, stacks one strided slice for each offset in the window, and reduces the stack."""
    pooled = _spatial_axes(x, axes)
    windows, strides = _per_axis(window, len(pooled), "window", 1), _per_axis(stride, len(pooled), "stride", 1)
    margins = _per_axis(padding, len(pooled), "padding", 0)
    for axis, size, step, margin in zip(pooled, windows, strides, margins, strict=True):
        x = pad(x, [(margin, margin) if each == axis else (0, 0) for each in range(x.ndim)], constant_values=fill)
        starts = x.shape[axis] - size + 1
        if starts < 1:
            raise error(f"a window of {size} does not fit in axis {axis} of {x.shape}")
        before = (slice(None),) * axis
        x = reduce(stack([x[*before, offset : offset + starts : step] for offset in range(size)]), axis=0)
    return x


def avg_pool(
    x: TensorLike, window: _Sizes, stride: _Sizes | None = None, padding: _Sizes = 0, *, axes: Axes = None
) -> Tensor:
    """Pools `axes`, by default all after (batch, channels). The stride defaults to the window. Padding counts as 0."""
    return _pool(mean, as_float(x), 0, window, window if stride is None else stride, padding, axes)


def max_pool(
    x: TensorLike, window: _Sizes, stride: _Sizes | None = None, padding: _Sizes = 0, *, axes: Axes = None
) -> Tensor:
    x = asarray(x)
    return _pool(max, x, extremes(element_in(x))[0], window, window if stride is None else stride, padding, axes)


def global_avg_pool(x: TensorLike, *, axes: Axes = None, keepdims: bool = False) -> Tensor:
    return mean(x, _spatial_axes(asarray(x), axes), keepdims=keepdims)


def global_max_pool(x: TensorLike, *, axes: Axes = None, keepdims: bool = False) -> Tensor:
    return max(x, _spatial_axes(asarray(x), axes), keepdims=keepdims)


# Losses. Each is a mean, so a scalar.


def _residuals(predictions: TensorLike, targets: TensorLike) -> Tensor:
    """Broadcasting (n, 1) against (n,) would give a plausible but wrong loss, so only a scalar target may."""
    predictions, shape = as_float(predictions), asarray(targets).shape
    if shape not in ((), predictions.shape):
        raise error(f"the predictions have shape {predictions.shape}, but the targets {shape}")
    return subtract(predictions, targets)


def mse_loss(predictions: TensorLike, targets: TensorLike) -> Tensor:
    return mean(square(_residuals(predictions, targets)))


def mae_loss(predictions: TensorLike, targets: TensorLike) -> Tensor:
    return mean(abs(_residuals(predictions, targets)))


def cross_entropy(logits: TensorLike, labels: TensorLike, axis: int = -1) -> Tensor:
    """`labels` are probabilities shaped as `logits`, or class numbers without `axis`. An unknown class gives NaN."""
    logits, labels = asarray(logits), asarray(labels)
    axis = checked_axis(axis, logits.ndim)
    scores = log_softmax(logits, axis)
    if element_in(labels).kind is Kind.FLOAT and labels.shape == logits.shape:
        return -mean(sum(labels * where((labels == 0) & isinf(scores), 0, scores), axis))
    if not element_in(labels).is_integer or labels.shape != logits.shape[:axis] + logits.shape[axis + 1 :]:
        raise error(f"{labels} holds neither probabilities nor class numbers for logits of shape {logits.shape}")
    classes = reshape(arange(logits.shape[axis]), [-1] + [1] * (logits.ndim - axis - 1))
    picked = sum(where(expand_dims(labels, axis) == classes, scores, 0), axis)
    is_known = (labels >= 0) & (astype(labels, int) < logits.shape[axis])
    return -mean(where(is_known, picked, math.nan))
