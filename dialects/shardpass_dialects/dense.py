"""Tensor literals, held as exact bytes. xDSL's own attribute misreads hex floats and expands splats."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from xdsl.dialects.builtin import TensorType
from xdsl.irdl import irdl_attr_definition

from shardpass_dialects.elements import Element
from shardpass_dialects.plain import PlainAttr
from shardpass_dialects.tensors import Shape, tensor


class Dense(NamedTuple):
    shape: Shape
    element: Element
    raw: bytes
    """Row-major, as NumPy stores the element type. A splat holds one element, whatever the shape."""


@irdl_attr_definition
class DenseAttr(PlainAttr[Dense]):
    name = "shardpass.dense"

    @staticmethod
    def from_array(values: ArrayLike, element: Element) -> "DenseAttr":
        array = np.asarray(values, element.dtype)
        raw = array.tobytes()
        first = raw[: element.bytes]
        return DenseAttr(Dense(array.shape, element, first if raw == first * array.size else raw))

    @staticmethod
    def splat(value: ArrayLike, element: Element, shape: Shape = ()) -> "DenseAttr":
        return DenseAttr.of(Dense(shape, element, np.asarray(value, element.dtype).tobytes()))

    @property
    def type(self) -> TensorType:
        return tensor(self.data.shape, self.data.element)

    @property
    def is_splat(self) -> bool:
        return len(self.data.raw) == self.data.element.bytes

    def array(self) -> NDArray[Any]:
        """A read-only view; that of a splat takes no memory."""
        flat = np.frombuffer(self.data.raw, self.data.element.dtype)
        return np.broadcast_to(flat.reshape(()), self.data.shape) if self.is_splat else flat.reshape(self.data.shape)
