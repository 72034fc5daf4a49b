"""Index expressions: signed integer arithmetic over an op's `variables`."""

from typing import NamedTuple, TypeAlias

from xdsl.irdl import irdl_attr_definition

from shardpass_dialects.plain import PlainAttr


class Var(NamedTuple):
    """One of the op's `variables`: a loop variable, a scalar parameter or loaded data, of a signed integer type."""

    position: int


class Cast(NamedTuple):
    """Sign-extends or truncates."""

    bits: int
    operand: "Expr"


class Binary(NamedTuple):
    """Both sides have one width, which a constant takes from the other side.

    The operators are `+`, `-`, `*`, `/`, `%`, `min` and `max`. The right of `/` and `%` is a positive constant. Their
    left is not negative wherever the result matters, so a backend may use unsigned division.
    """

    operator: str
    left: "Expr"
    right: "Expr"


Expr: TypeAlias = int | Var | Cast | Binary
"""An expression with no variable is 64 bits wide."""


@irdl_attr_definition
class IndexAttr(PlainAttr[Expr]):
    name = "kernel.index"


@irdl_attr_definition
class IndexListAttr(PlainAttr[tuple[Expr, ...]]):
    name = "kernel.indices"
