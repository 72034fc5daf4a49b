"""Ops whose result element depends only on the operand elements at the same index."""

from xdsl.dialects.builtin import IntegerAttr
from xdsl.ir import Attribute
from xdsl.irdl import IRDLOperation, irdl_op_definition, operand_def, opt_prop_def, prop_def, result_def

from shardpass_dialects.stablehlo.attributes import (
    ComparisonDirectionAttr,
    ComparisonTypeAttr,
)


class ElementwiseOp(IRDLOperation):
    """A select's predicate and a clamp's bounds may be scalars; other operands have the result's shape."""

    result = result_def()


class UnaryOp(ElementwiseOp):
    operand = operand_def()
    result_accuracy = opt_prop_def(Attribute)


class BinaryOp(ElementwiseOp):
    lhs = operand_def()
    rhs = operand_def()


@irdl_op_definition
class AbsOp(UnaryOp):
    name = "stablehlo.abs"


@irdl_op_definition
class CbrtOp(UnaryOp):
    name = "stablehlo.cbrt"


@irdl_op_definition
class CeilOp(UnaryOp):
    name = "stablehlo.ceil"


@irdl_op_definition
class ConvertOp(UnaryOp):
    name = "stablehlo.convert"


@irdl_op_definition
class CosineOp(UnaryOp):
    name = "stablehlo.cosine"


@irdl_op_definition
class ClzOp(UnaryOp):
    name = "stablehlo.count_leading_zeros"


@irdl_op_definition
class ExpOp(UnaryOp):
    name = "stablehlo.exponential"


@irdl_op_definition
class Expm1Op(UnaryOp):
    name = "stablehlo.exponential_minus_one"


@irdl_op_definition
class FloorOp(UnaryOp):
    name = "stablehlo.floor"


@irdl_op_definition
class ImagOp(UnaryOp):
    name = "stablehlo.imag"


@irdl_op_definition
class IsFiniteOp(UnaryOp):
    name = "stablehlo.is_finite"


@irdl_op_definition
class LogOp(UnaryOp):
    name = "stablehlo.log"


@irdl_op_definition
class Log1pOp(UnaryOp):
    name = "stablehlo.log_plus_one"


@irdl_op_definition
class LogisticOp(UnaryOp):
    name = "stablehlo.logistic"


@irdl_op_definition
class NegOp(UnaryOp):
    name = "stablehlo.negate"


@irdl_op_definition
class NotOp(UnaryOp):
    name = "stablehlo.not"


@irdl_op_definition
class PopulationCountOp(UnaryOp):
    name = "stablehlo.popcnt"


@irdl_op_definition
class RealOp(UnaryOp):
    name = "stablehlo.real"


@irdl_op_definition
class RoundOp(UnaryOp):
    name = "stablehlo.round_nearest_afz"


@irdl_op_definition
class RoundNearestEvenOp(UnaryOp):
    name = "stablehlo.round_nearest_even"


@irdl_op_definition
class RsqrtOp(UnaryOp):
    name = "stablehlo.rsqrt"


@irdl_op_definition
class SignOp(UnaryOp):
    name = "stablehlo.sign"


@irdl_op_definition
class SineOp(UnaryOp):
    name = "stablehlo.sine"


@irdl_op_definition
class SqrtOp(UnaryOp):
    name = "stablehlo.sqrt"


@irdl_op_definition
class TanOp(UnaryOp):
    name = "stablehlo.tan"


@irdl_op_definition
class TanhOp(UnaryOp):
    name = "stablehlo.tanh"


@irdl_op_definition
class AddOp(BinaryOp):
    name = "stablehlo.add"


@irdl_op_definition
class AndOp(BinaryOp):
    name = "stablehlo.and"


@irdl_op_definition
class Atan2Op(BinaryOp):
    name = "stablehlo.atan2"


@irdl_op_definition
class ComplexOp(BinaryOp):
    name = "stablehlo.complex"


@irdl_op_definition
class DivOp(BinaryOp):
    name = "stablehlo.divide"


@irdl_op_definition
class MaxOp(BinaryOp):
    name = "stablehlo.maximum"


@irdl_op_definition
class MinOp(BinaryOp):
    name = "stablehlo.minimum"


@irdl_op_definition
class MulOp(BinaryOp):
    name = "stablehlo.multiply"


@irdl_op_definition
class OrOp(BinaryOp):
    name = "stablehlo.or"


@irdl_op_definition
class PowOp(BinaryOp):
    name = "stablehlo.power"


@irdl_op_definition
class RemOp(BinaryOp):
    name = "stablehlo.remainder"


@irdl_op_definition
class ShiftLeftOp(BinaryOp):
    name = "stablehlo.shift_left"


@irdl_op_definition
class ShiftRightArithmeticOp(BinaryOp):
    name = "stablehlo.shift_right_arithmetic"


@irdl_op_definition
class ShiftRightLogicalOp(BinaryOp):
    name = "stablehlo.shift_right_logical"


@irdl_op_definition
class SubtractOp(BinaryOp):
    name = "stablehlo.subtract"


@irdl_op_definition
class XorOp(BinaryOp):
    name = "stablehlo.xor"


@irdl_op_definition
class CompareOp(BinaryOp):
    name = "stablehlo.compare"

    comparison_direction = prop_def(ComparisonDirectionAttr)
    compare_type = opt_prop_def(ComparisonTypeAttr)


@irdl_op_definition
class ReducePrecisionOp(UnaryOp):
    name = "stablehlo.reduce_precision"

    exponent_bits = prop_def(IntegerAttr)
    mantissa_bits = prop_def(IntegerAttr)


@irdl_op_definition
class SelectOp(ElementwiseOp):
    name = "stablehlo.select"

    pred = operand_def()
    on_true = operand_def()
    on_false = operand_def()


@irdl_op_definition
class ClampOp(ElementwiseOp):
    name = "stablehlo.clamp"

    min = operand_def()
    operand = operand_def()
    max = operand_def()
