"""Tensor literals, held as exact bytes. xDSL's own attribute misreads hex floats and expands splats."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from xdsl.dialects.builtin import TensorType
from xdsl.ir import BuiltinAttribute
from xdsl.parser import AttrParser
from xdsl.printer import Printer

from shardpass_dialects.elements import Element, Kind
from shardpass_dialects.numerals import spell_elements
from shardpass_dialects.plain import PlainAttr
from shardpass_dialects.tensors import Shape, TensorInfo, tensor

_MOST_LISTED = 100
"""MLIR prints a literal with more elements as a string of hexadecimal bytes."""


class Dense(NamedTuple):
    shape: Shape
    element: Element
    raw: bytes
    """Row-major, as NumPy stores the element type. A splat holds one element, whatever the shape."""


class DenseAttr(PlainAttr[Dense], BuiltinAttribute):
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

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> Dense:
        parser.raise_error("a tensor literal is written dense<...>")

    def print_builtin(self, printer: Printer) -> None:
        printer.print_string(f"dense<{self.spell()}> : {TensorInfo(self.data.shape, self.data.element)}")

    def spell(self) -> str:
        shape, element, raw = self.data
        # Versions of MLIR disagree on whether hexadecimal booleans are packed, so those are always listed.
        if len(raw) > _MOST_LISTED * element.bytes and element.kind is not Kind.BOOL:
            return f'"0x{raw.hex().upper()}"'
        items = spell_elements(raw, element)
        return nest(items, shape) if len(items) > 1 else "".join(items)


class ResourceAttr(DenseAttr):
    """A literal that the text keeps in a named blob at its end: `dense_resource<name>`."""

    def __init__(self, data: Dense, blob_name: str, alignment: bytes) -> None:
        super().__init__(data)
        self.blob_name, self.alignment = blob_name, alignment


def nest(items: list[str], shape: Shape, separator: str = ", ") -> str:
    """Puts the elements of a tensor that is not empty into nested brackets."""
    for size in reversed(shape):
        items = ["[" + separator.join(items[start : start + size]) + "]" for start in range(0, len(items), size)]
    return items[0]
