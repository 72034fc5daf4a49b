"""Small checks that the verifiers share."""

from collections.abc import Iterable, Iterator

from xdsl.dialects.builtin import TensorType
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.utils.exceptions import VerifyException

from shardpass_dialects.elements import BY_TYPE, Element, Kind
from shardpass_dialects.kernel.types import SCALARS, Buffer, BufferType
from shardpass_dialects.memo import by_identity
from shardpass_dialects.rules import require
from shardpass_dialects.tensors import TensorInfo, info_of_type

FUNC = "kernel.func"
PROGRAM = "kernel.program"
"""By name, since the ops that these two hold cannot import them."""

_element_or_none = by_identity(BY_TYPE.get)


def listed(items: Iterable[object]) -> str:
    return ", ".join(map(str, items))


def ancestors(op: Operation) -> Iterator[Operation]:
    """From the parent outwards."""
    parent = op.parent_op()
    while parent is not None:
        yield parent
        parent = parent.parent_op()


def require_inside(op: Operation, *names: str) -> None:
    require(any(outer.name in names for outer in ancestors(op)), f"must stand inside a {' or a '.join(names)}")


def require_parent(op: Operation, name: str) -> None:
    parent = op.parent_op()
    require(parent is not None and parent.name == name, f"must stand directly in a {name}")


def checked_scalar(type_: Attribute) -> Element:
    element = _element_or_none(type_)
    if element is None or element not in SCALARS:
        raise VerifyException(f"expected one of {listed(SCALARS)}, but found {type_}")
    return element


def checked_buffer(value: SSAValue) -> Buffer:
    if not isinstance(value.type, BufferType):
        raise VerifyException(f"expected a buffer, but found {value.type}")
    return value.type.data


def checked_width(variable: SSAValue) -> int:
    element = checked_scalar(variable.type)
    require(element.kind is Kind.SIGNED, f"an index variable must be a signed integer, but one is {element}")
    return element.bits


def checked_bytes(buffer: SSAValue) -> int:
    element, size = checked_buffer(buffer)
    if size is None:
        raise VerifyException("needs buffers of known size")
    return size * element.bytes


def checked_tensor(type_: Attribute) -> TensorInfo:
    is_known = isinstance(type_, TensorType) and type_.element_type in BY_TYPE and type_.has_static_shape()
    if not is_known:
        raise VerifyException(f"expected a tensor of static shape, but found {type_}")
    return info_of_type(type_)
