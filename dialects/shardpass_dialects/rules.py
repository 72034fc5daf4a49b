"""Checks that many verifiers share. Each raises xDSL's `VerifyException`, to which the caller adds the place."""

from collections.abc import Collection, Iterable, Sequence

from xdsl.dialects.builtin import TensorType
from xdsl.ir import Attribute, Region, SSAValue
from xdsl.utils.exceptions import VerifyException

from shardpass_dialects.elements import Element, Kind
from shardpass_dialects.tensors import TensorInfo, element_of, info_of, info_of_type, shape_of

INTEGERS = (Kind.SIGNED, Kind.UNSIGNED)
BITS = (Kind.BOOL, *INTEGERS)
FLOATS = (Kind.FLOAT,)
INEXACT = (Kind.FLOAT, Kind.COMPLEX)
NUMBERS = (*INTEGERS, *INEXACT)
ANY_KIND = tuple(Kind)


def require(condition: object, message: str) -> None:
    if not condition:
        raise VerifyException(message)


def spell_types(types: Iterable[Attribute]) -> str:
    return "(" + ", ".join(map(str, types)) + ")"


def require_types(what: str, values: Iterable[SSAValue], expected: Iterable[Attribute]) -> None:
    found, expected = [value.type for value in values], list(expected)
    if found != expected:
        raise VerifyException(f"{what} must have types {spell_types(expected)}, not {spell_types(found)}")


def require_tensor(what: str, value: SSAValue, shape: Iterable[int], element: Element) -> None:
    expected = TensorInfo(tuple(shape), element)
    if type(value.type) is not TensorType or info_of_type(value.type) != expected:
        raise VerifyException(f"{what} must be {expected}, not {value.type}")


def require_shape(what: str, value: SSAValue, shape: Iterable[int]) -> None:
    expected, found = list(shape), list(shape_of(value))
    require(found == expected, f"{what} must have shape {expected}, not {found}")


def require_like(what: str, value: SSAValue, model: SSAValue) -> None:
    require_tensor(what, value, *info_of(model))


def require_kind(what: str, value: SSAValue, kinds: Collection[Kind]) -> None:
    element = element_of(value)
    if element.kind not in kinds:
        raise VerifyException(f"{what} must have {' or '.join(kind.value for kind in kinds)} elements, not {element}")


def require_count(what: str, items: Collection[object], count: int) -> None:
    require(len(items) == count, f"{what} must number {count}, not {len(items)}")


def require_dims(what: str, dims: Sequence[int], rank: int) -> None:
    """`dims` are distinct dimensions of a tensor of that rank."""
    for dim in dims:
        require(0 <= dim < rank, f"{what} names dimension {dim} of a tensor of rank {rank}")
    require(len(set(dims)) == len(dims), f"{what} names a dimension twice: {list(dims)}")


def require_at_least(what: str, values: Sequence[int], least: int) -> None:
    require(all(value >= least for value in values), f"{what} must be at least {least}: {list(values)}")


def returned(region: Region) -> Sequence[SSAValue]:
    terminator = region.block.last_op
    assert terminator is not None
    return terminator.operands
