"""The element types of tensors."""

from dataclasses import dataclass
from enum import Enum
from functools import cached_property
from typing import Any

import ml_dtypes
import numpy as np
from xdsl.dialects import builtin
from xdsl.ir import Attribute


class Kind(Enum):
    BOOL = "bool"
    SIGNED = "signed"
    UNSIGNED = "unsigned"
    FLOAT = "float"
    COMPLEX = "complex"


@dataclass(frozen=True, eq=False, repr=False)
class Element:
    """One element type. There is one instance of each, so compare them with `is`."""

    name: str
    kind: Kind
    bits: int
    type: Attribute
    numpy_name: str

    @cached_property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(getattr(ml_dtypes, self.numpy_name, self.numpy_name))

    @property
    def bytes(self) -> int:
        """Storage size: a type narrower than a byte takes a whole one."""
        return -(-self.bits // 8)

    @property
    def is_integer(self) -> bool:
        return self.kind in (Kind.SIGNED, Kind.UNSIGNED)

    def __repr__(self) -> str:
        return self.name


_INTEGER_BITS = (2, 4, 8, 16, 32, 64)
_FLOATS = {  # MLIR's name: bits, and the name in NumPy or ml_dtypes
    "f64": (64, "float64"),
    "f32": (32, "float32"),
    "f16": (16, "float16"),
    "bf16": (16, "bfloat16"),
    "f8E3M4": (8, "float8_e3m4"),
    "f8E4M3": (8, "float8_e4m3"),
    "f8E4M3FN": (8, "float8_e4m3fn"),
    "f8E4M3FNUZ": (8, "float8_e4m3fnuz"),
    "f8E4M3B11FNUZ": (8, "float8_e4m3b11fnuz"),
    "f8E5M2": (8, "float8_e5m2"),
    "f8E5M2FNUZ": (8, "float8_e5m2fnuz"),
    "f8E8M0FNU": (8, "float8_e8m0fnu"),
    "f6E2M3FN": (6, "float6_e2m3fn"),
    "f6E3M2FN": (6, "float6_e3m2fn"),
    "f4E2M1FN": (4, "float4_e2m1fn"),
}
_ALL = (
    Element("i1", Kind.BOOL, 1, builtin.i1, "bool"),
    *(Element(f"i{bits}", Kind.SIGNED, bits, builtin.IntegerType(bits), f"int{bits}") for bits in _INTEGER_BITS),
    *(
        Element(f"ui{bits}", Kind.UNSIGNED, bits, builtin.IntegerType(bits, builtin.Signedness.UNSIGNED), f"uint{bits}")
        for bits in _INTEGER_BITS
    ),
    *(Element(name, Kind.FLOAT, bits, getattr(builtin, name), numpy) for name, (bits, numpy) in _FLOATS.items()),
    Element("complex<f32>", Kind.COMPLEX, 64, builtin.ComplexType(builtin.f32), "complex64"),
    Element("complex<f64>", Kind.COMPLEX, 128, builtin.ComplexType(builtin.f64), "complex128"),
)

INDEX = Element("index", Kind.SIGNED, 64, builtin.IndexType(), "int64")
"""Only for attributes, such as the layouts of a custom call."""

BY_NAME = {element.name: element for element in _ALL}
BY_TYPE = {element.type: element for element in (*_ALL, INDEX)}
BY_DTYPE = {element.dtype: element for element in _ALL}

I1, I8, I16, I32, I64 = (BY_NAME[f"i{bits}"] for bits in (1, 8, 16, 32, 64))
UI8, UI16, UI32, UI64 = (BY_NAME[f"ui{bits}"] for bits in (8, 16, 32, 64))
BF16, F16, F32, F64 = (BY_NAME[name] for name in ("bf16", "f16", "f32", "f64"))


def part_of(element: Element) -> Element:
    """The type of the real and imaginary parts; a real type is its own part."""
    return BY_NAME[f"f{element.bits // 2}"] if element.kind is Kind.COMPLEX else element


def complex_of(part: Element) -> Element:
    return BY_NAME[f"complex<{part.name}>"]
