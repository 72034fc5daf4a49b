"""Products, convolutions, factorisations and normalisations."""

from xdsl.dialects.builtin import ArrayAttr, DenseArrayBase, FloatAttr, IntegerAttr
from xdsl.ir import Attribute
from xdsl.irdl import IRDLOperation, irdl_op_definition, operand_def, opt_prop_def, prop_def, result_def

from shardpass_dialects.dense import DenseAttr
from shardpass_dialects.stablehlo.attributes import ConvDimensionNumbersAttr, DotDimensionNumbersAttr


@irdl_op_definition
class DotOp(IRDLOperation):
    name = "stablehlo.dot"

    lhs = operand_def()
    rhs = operand_def()
    result = result_def()
    precision_config = opt_prop_def(ArrayAttr)


@irdl_op_definition
class DotGeneralOp(IRDLOperation):
    name = "stablehlo.dot_general"

    lhs = operand_def()
    rhs = operand_def()
    result = result_def()
    dot_dimension_numbers = prop_def(DotDimensionNumbersAttr)
    precision_config = opt_prop_def(ArrayAttr)
    algorithm = opt_prop_def(Attribute)


@irdl_op_definition
class ConvolutionOp(IRDLOperation):
    name = "stablehlo.convolution"

    lhs = operand_def()
    rhs = operand_def()
    result = result_def()
    dimension_numbers = prop_def(ConvDimensionNumbersAttr)
    window_strides = opt_prop_def(DenseArrayBase)
    padding = opt_prop_def(DenseAttr)
    lhs_dilation = opt_prop_def(DenseArrayBase)
    rhs_dilation = opt_prop_def(DenseArrayBase)
    window_reversal = opt_prop_def(DenseArrayBase)
    feature_group_count = prop_def(IntegerAttr)
    batch_group_count = prop_def(IntegerAttr)
    precision_config = opt_prop_def(ArrayAttr)


@irdl_op_definition
class CholeskyOp(IRDLOperation):
    name = "stablehlo.cholesky"

    a = operand_def()
    result = result_def()
    lower = opt_prop_def(IntegerAttr)


@irdl_op_definition
class TriangularSolveOp(IRDLOperation):
    name = "stablehlo.triangular_solve"

    a = operand_def()
    b = operand_def()
    result = result_def()
    left_side = prop_def(IntegerAttr)
    lower = prop_def(IntegerAttr)
    unit_diagonal = prop_def(IntegerAttr)
    transpose_a = prop_def(Attribute)


@irdl_op_definition
class FftOp(IRDLOperation):
    name = "stablehlo.fft"

    operand = operand_def()
    result = result_def()
    fft_type = prop_def(Attribute)
    fft_length = prop_def(DenseArrayBase)


@irdl_op_definition
class BatchNormInferenceOp(IRDLOperation):
    name = "stablehlo.batch_norm_inference"

    operand = operand_def()
    scale = operand_def()
    offset = operand_def()
    mean = operand_def()
    variance = operand_def()
    result = result_def()
    epsilon = prop_def(FloatAttr)
    feature_index = prop_def(IntegerAttr)


@irdl_op_definition
class BatchNormTrainingOp(IRDLOperation):
    name = "stablehlo.batch_norm_training"

    operand = operand_def()
    scale = operand_def()
    offset = operand_def()
    output = result_def()
    batch_mean = result_def()
    batch_var = result_def()
    epsilon = prop_def(FloatAttr)
    feature_index = prop_def(IntegerAttr)


@irdl_op_definition
class BatchNormGradOp(IRDLOperation):
    name = "stablehlo.batch_norm_grad"

    operand = operand_def()
    scale = operand_def()
    mean = operand_def()
    variance = operand_def()
    grad_output = operand_def()
    grad_operand = result_def()
    grad_scale = result_def()
    grad_offset = result_def()
    epsilon = prop_def(FloatAttr)
    feature_index = prop_def(IntegerAttr)
