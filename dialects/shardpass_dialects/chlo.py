"""The `chlo` ops that JAX emits."""

from xdsl.dialects.builtin import IntegerAttr
from xdsl.irdl import (
    IRDLOperation,
    irdl_op_definition,
    operand_def,
    prop_def,
    result_def,
)

from shardpass_dialects.stablehlo.elementwise import BinaryOp, UnaryOp


@irdl_op_definition
class AcosOp(UnaryOp):
    name = "chlo.acos"


@irdl_op_definition
class AcoshOp(UnaryOp):
    name = "chlo.acosh"


@irdl_op_definition
class AsinOp(UnaryOp):
    name = "chlo.asin"


@irdl_op_definition
class AsinhOp(UnaryOp):
    name = "chlo.asinh"


@irdl_op_definition
class AtanOp(UnaryOp):
    name = "chlo.atan"


@irdl_op_definition
class AtanhOp(UnaryOp):
    name = "chlo.atanh"


@irdl_op_definition
class BesselI1eOp(UnaryOp):
    name = "chlo.bessel_i1e"


@irdl_op_definition
class ConjOp(UnaryOp):
    name = "chlo.conj"


@irdl_op_definition
class CoshOp(UnaryOp):
    name = "chlo.cosh"


@irdl_op_definition
class DigammaOp(UnaryOp):
    name = "chlo.digamma"


@irdl_op_definition
class ErfOp(UnaryOp):
    name = "chlo.erf"


@irdl_op_definition
class ErfcOp(UnaryOp):
    name = "chlo.erfc"


@irdl_op_definition
class ErfInvOp(UnaryOp):
    name = "chlo.erf_inv"


@irdl_op_definition
class IsInfOp(UnaryOp):
    name = "chlo.is_inf"


@irdl_op_definition
class IsNegInfOp(UnaryOp):
    name = "chlo.is_neg_inf"


@irdl_op_definition
class IsPosInfOp(UnaryOp):
    name = "chlo.is_pos_inf"


@irdl_op_definition
class LgammaOp(UnaryOp):
    name = "chlo.lgamma"


@irdl_op_definition
class SinhOp(UnaryOp):
    name = "chlo.sinh"


@irdl_op_definition
class SquareOp(UnaryOp):
    name = "chlo.square"


@irdl_op_definition
class TanOp(UnaryOp):
    name = "chlo.tan"


@irdl_op_definition
class NextAfterOp(BinaryOp):
    name = "chlo.next_after"


@irdl_op_definition
class PolygammaOp(BinaryOp):
    name = "chlo.polygamma"


@irdl_op_definition
class ZetaOp(BinaryOp):
    name = "chlo.zeta"


@irdl_op_definition
class TopKOp(IRDLOperation):
    name = "chlo.top_k"

    operand = operand_def()
    values = result_def()
    indices = result_def()
    k = prop_def(IntegerAttr)
