"""Checks and converts the arguments of functions, with NumPy's rules for types, broadcasting and axes."""

import operator
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike
from xdsl.ir import SSAValue

from shardpass.frontend.context import builder, current_trace, error
from shardpass.frontend.tensor import Axes, Tensor, TensorLike, element_in, value_in
from shardpass_dialects import stablehlo as hlo
from shardpass_dialects.elements import BY_DTYPE, F32, F64, I1, I64, Element, Kind
from shardpass_dialects.tensors import Shape

_PYTHON_TYPES: dict[type, Element] = {bool: I1, int: I64, float: F64}
_KIND_RANK = {Kind.BOOL: 0, Kind.SIGNED: 1, Kind.UNSIGNED: 1, Kind.FLOAT: 2}


def element_for(dtype: DTypeLike) -> Element:
    try:
        element = BY_DTYPE.get(np.dtype(dtype))
    except (TypeError, ValueError):
        raise error(f"{dtype!r} is not a dtype") from None
    if element is None or element.kind is Kind.COMPLEX or (element.is_integer and element.bits < 8):
        raise error(f"the dtype {np.dtype(dtype)} is not supported: use bool, an integer or a real float")
    return element


def asarray(x: TensorLike, dtype: DTypeLike | None = None) -> Tensor:
    """A tensor as it is, or a constant made from a number, a list or a NumPy array."""
    element = None if dtype is None else element_for(dtype)
    if isinstance(x, Tensor):
        owner = value_in(x).owner
        if current_trace().block not in (owner, owner.parent):
            raise error("this tensor belongs to another trace")
        return x if element is None else Tensor(builder().convert(value_in(x), element))
    try:
        array = np.asarray(x, None if element is None else element.dtype)
    except (TypeError, ValueError, OverflowError) as problem:
        raise error(f"cannot make a tensor of this {type(x).__name__}: {problem}") from None
    if array.dtype == object:
        raise error(f"expected a tensor or a number, but got {type(x).__name__}")
    return Tensor(builder().constant(array, element_for(array.dtype)))


def astype(x: TensorLike, dtype: DTypeLike) -> Tensor:
    return asarray(asarray(x), element_for(dtype).dtype)


def as_float(x: TensorLike) -> Tensor:
    x = asarray(x)
    return x if element_in(x).kind is Kind.FLOAT else astype(x, np.float64)


def _common_element(first: Element, second: Element) -> Element:
    try:
        return element_for(np.promote_types(first.dtype, second.dtype))
    except TypeError:  # NumPy knows no promotion for some pairs with a type from ml_dtypes
        floats = [element for element in (first, second) if element.kind is Kind.FLOAT]
        return floats[0] if len(floats) == 1 else F32


def promoted(*operands: TensorLike) -> list[Tensor]:
    """Converts to one type. A Python number takes the type of the tensors, unless it is of a higher kind."""
    typed = [x if type(x) in _PYTHON_TYPES else asarray(x) for x in operands]
    element = I1
    for x in typed:
        if isinstance(x, Tensor):
            element = _common_element(element, element_in(x))
    for x in typed:
        if type(x) in _PYTHON_TYPES and _KIND_RANK[_PYTHON_TYPES[type(x)].kind] > _KIND_RANK[element.kind]:
            element = _PYTHON_TYPES[type(x)]
    return [asarray(x, element.dtype) for x in typed]


def common_shape(*shapes: Shape) -> Shape:
    try:
        return np.broadcast_shapes(*shapes)
    except ValueError:
        raise error(f"the shapes {' and '.join(map(str, shapes))} do not broadcast") from None


def stretched(x: Tensor, shape: Shape) -> SSAValue:
    """Broadcasts to a shape that is known to be compatible."""
    return builder().broadcast(value_in(x), shape, range(len(shape) - x.ndim, len(shape)))


def aligned(*operands: Tensor) -> list[SSAValue]:
    """Broadcasts to one shape."""
    shape = common_shape(*(x.shape for x in operands))
    return [stretched(x, shape) for x in operands]


def alias(x: Tensor) -> Tensor:
    """The same elements as a value of their own, which gradients can tell from `x`."""
    value = builder().value(hlo.ReshapeOp, [value_in(x)], value_in(x).type)
    current_trace().aliases.append(value)
    return Tensor(value)


def integer(value: Any, role: str) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        raise error(f"{role} must be an integer, not {value!r}") from None
    if not -(2**63) <= number < 2**63:
        raise error(f"{role} must fit in 64 bits, which {number} does not")
    return number


def integers(values: object, role: str) -> tuple[int, ...]:
    """One integer, or any number of them."""
    if isinstance(values, Iterable) and getattr(values, "ndim", 1) > 0:
        return tuple(integer(value, role) for value in values)
    return (integer(values, role),)


def checked_shape(shape: int | Sequence[int]) -> Shape:
    sizes = integers(shape, "a size")
    if any(size < 0 for size in sizes):
        raise error(f"the shape {sizes} has a negative size")
    return sizes


def checked_axis(axis: int, ndim: int) -> int:
    if not -ndim <= integer(axis, "an axis") < ndim:
        raise error(f"axis {axis} is out of range for {ndim} dimensions")
    return int(axis) % ndim


def checked_axes(axis: Axes, ndim: int) -> tuple[int, ...]:
    """In the order given. None means every axis."""
    axes = tuple(range(ndim) if axis is None else (checked_axis(each, ndim) for each in integers(axis, "an axis")))
    if len(set(axes)) < len(axes):
        raise error(f"the axes {axis} name one twice")
    return axes
