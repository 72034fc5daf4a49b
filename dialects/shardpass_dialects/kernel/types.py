"""The types of kernels: scalars, and flat buffers of them."""

from typing import NamedTuple, cast

from xdsl.ir import SSAValue, TypeAttribute
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser

from shardpass_dialects.elements import BY_TYPE, F32, F64, I1, I8, I16, I32, I64, UI8, UI16, UI32, UI64, Element
from shardpass_dialects.memo import by_identity
from shardpass_dialects.plain import PlainAttr

SCALARS = (I1, I8, I16, I32, I64, UI8, UI16, UI32, UI64, F32, F64)
"""Lowering spells every other element type with these, so that no backend needs to know it."""


class Buffer(NamedTuple):
    element: Element
    """A scalar type other than i1."""
    size: int | None
    """In elements; None is written `?`."""


@irdl_attr_definition
class BufferType(PlainAttr[Buffer], TypeAttribute):
    name = "kernel.buffer"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> Buffer:
        with parser.in_angle_brackets():
            start = parser.pos
            element = BY_TYPE.get(parser.parse_type())
            if element is None or element is I1 or element not in SCALARS:
                parser.raise_error("a buffer holds f32, f64 or integers of 8 to 64 bits", start)
            parser.parse_punctuation(",")
            if parser.parse_optional_punctuation("?"):
                return Buffer(element, None)
            return Buffer(element, parser.parse_integer(allow_boolean=False, allow_negative=False))

    def spell(self) -> str:
        element, size = self.data
        return f"<{element.name}, {'?' if size is None else size}>"


_element_of_type = by_identity(BY_TYPE.__getitem__)


def scalar_of(value: SSAValue) -> Element:
    return _element_of_type(value.type)


def buffer_of(value: SSAValue) -> Buffer:
    return cast(BufferType, value.type).data
