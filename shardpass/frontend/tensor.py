"""The tensor that a traced function works on. Each operator and method is the package's function of that name."""

from collections.abc import Callable, Iterator, Sequence
from types import ModuleType
from typing import Any, NoReturn, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from xdsl.ir import SSAValue

from shardpass import frontend as xp
from shardpass.frontend.context import error
from shardpass_dialects.elements import Element
from shardpass_dialects.tensors import info_of

TensorLike: TypeAlias = "Tensor | ArrayLike"
Axes: TypeAlias = int | Sequence[int] | None


def _method(name: str) -> Callable[..., "Tensor"]:
    return lambda self, *arguments, **options: getattr(xp, name)(self, *arguments, **options)


def _operators(name: str) -> tuple[Callable[..., "Tensor"], Callable[..., "Tensor"]]:
    """The plain and the reflected operator."""
    return _method(name), lambda self, other: getattr(xp, name)(other, self)


def _refusal(message: str) -> Callable[..., NoReturn]:
    def refuse(*_arguments: object, **_options: object) -> NoReturn:
        raise error(message)

    return refuse


class Tensor:
    """A value of the program being traced. It has a shape and a type, but no elements."""

    __array_priority__ = 100  # so that `array + tensor` comes here

    def __init__(self, value: SSAValue) -> None:
        self._value = value
        self.shape = info_of(value).shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return element_in(self).dtype

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return info_of(self._value).size

    @property
    def T(self) -> "Tensor":
        return self.transpose()

    @property
    def mT(self) -> "Tensor":
        return xp.matrix_transpose(self)

    def reshape(self, *shape: Any) -> "Tensor":
        return xp.reshape(self, shape[0] if len(shape) == 1 else shape)

    def transpose(self, *axes: Any) -> "Tensor":
        return xp.permute_dims(self, axes[0] if len(axes) == 1 else axes or range(self.ndim)[::-1])

    def astype(self, dtype: DTypeLike) -> "Tensor":
        return xp.astype(self, dtype)

    def __getitem__(self, key: object) -> "Tensor":
        return xp.indexing.subscript(self, key)

    def __len__(self) -> int:
        if not self.shape:
            raise error("a scalar has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator["Tensor"]:
        return (self[row] for row in range(len(self)))

    def __repr__(self) -> str:
        return f"Tensor(shape={self.shape}, dtype={self.dtype})"

    def __array_namespace__(self, api_version: str | None = None) -> ModuleType:
        return xp

    sum, prod, max, min = _method("sum"), _method("prod"), _method("max"), _method("min")
    mean, var, std = _method("mean"), _method("var"), _method("std")
    argmax, argmin, any, all = _method("argmax"), _method("argmin"), _method("any"), _method("all")

    __add__, __radd__ = _operators("add")
    __sub__, __rsub__ = _operators("subtract")
    __mul__, __rmul__ = _operators("multiply")
    __truediv__, __rtruediv__ = _operators("divide")
    __floordiv__, __rfloordiv__ = _operators("floor_divide")
    __mod__, __rmod__ = _operators("remainder")
    __pow__, __rpow__ = _operators("pow")
    __matmul__, __rmatmul__ = _operators("matmul")
    __and__, __rand__ = _operators("bitwise_and")
    __or__, __ror__ = _operators("bitwise_or")
    __xor__, __rxor__ = _operators("bitwise_xor")
    __lshift__, __rlshift__ = _operators("bitwise_left_shift")
    __rshift__, __rrshift__ = _operators("bitwise_right_shift")
    __neg__, __pos__ = _method("negative"), _method("asarray")
    __abs__, __invert__ = _method("abs"), _method("bitwise_invert")
    __lt__, __le__ = _method("less"), _method("less_equal")
    __gt__, __ge__ = _method("greater"), _method("greater_equal")
    __eq__: Any = _method("equal")
    __ne__: Any = _method("not_equal")
    __hash__ = object.__hash__

    __bool__ = _refusal("a traced tensor has no value to branch on; use where")
    __int__ = __float__ = __index__ = _refusal("a traced tensor has no value to use as a Python number")
    __array__ = __array_function__ = _refusal("NumPy cannot work on a traced tensor; use shardpass.frontend's function")
    __setitem__ = _refusal("a traced tensor cannot be changed; build a new one with where, pad or concat")


def value_in(tensor: Tensor) -> SSAValue:
    return tensor._value


def element_in(tensor: Tensor) -> Element:
    return info_of(tensor._value).element
