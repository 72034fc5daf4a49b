"""StableHLO's attributes. Each holds a plain value in `.data`."""

from typing import NamedTuple

from xdsl.irdl import irdl_attr_definition

from shardpass_dialects.plain import PlainAttr

Dims = tuple[int, ...]


class DotDimensionNumbers(NamedTuple):
    lhs_batching_dimensions: Dims = ()
    rhs_batching_dimensions: Dims = ()
    lhs_contracting_dimensions: Dims = ()
    rhs_contracting_dimensions: Dims = ()


class GatherDimensionNumbers(NamedTuple):
    offset_dims: Dims = ()
    collapsed_slice_dims: Dims = ()
    operand_batching_dims: Dims = ()
    start_indices_batching_dims: Dims = ()
    start_index_map: Dims = ()
    index_vector_dim: int = 0


class ScatterDimensionNumbers(NamedTuple):
    update_window_dims: Dims = ()
    inserted_window_dims: Dims = ()
    input_batching_dims: Dims = ()
    scatter_indices_batching_dims: Dims = ()
    scatter_dims_to_operand_dims: Dims = ()
    index_vector_dim: int = 0


class ConvDimensionNumbers(NamedTuple):
    input_batch_dimension: int
    input_feature_dimension: int
    input_spatial_dimensions: Dims
    kernel_input_feature_dimension: int
    kernel_output_feature_dimension: int
    kernel_spatial_dimensions: Dims
    output_batch_dimension: int
    output_feature_dimension: int
    output_spatial_dimensions: Dims


class ChannelHandle(NamedTuple):
    handle: int
    type: int


@irdl_attr_definition
class DotDimensionNumbersAttr(PlainAttr[DotDimensionNumbers]):
    name = "stablehlo.dot"


@irdl_attr_definition
class GatherDimensionNumbersAttr(PlainAttr[GatherDimensionNumbers]):
    name = "stablehlo.gather"


@irdl_attr_definition
class ScatterDimensionNumbersAttr(PlainAttr[ScatterDimensionNumbers]):
    name = "stablehlo.scatter"


@irdl_attr_definition
class ConvDimensionNumbersAttr(PlainAttr[ConvDimensionNumbers]):
    name = "stablehlo.conv"


@irdl_attr_definition
class ChannelHandleAttr(PlainAttr[ChannelHandle]):
    name = "stablehlo.channel_handle"


@irdl_attr_definition
class ComparisonDirectionAttr(PlainAttr[str]):
    name = "stablehlo.comparison_direction"


@irdl_attr_definition
class ComparisonTypeAttr(PlainAttr[str]):
    name = "stablehlo.comparison_type"


@irdl_attr_definition
class PrecisionAttr(PlainAttr[str]):
    name = "stablehlo.precision"


@irdl_attr_definition
class FftTypeAttr(PlainAttr[str]):
    name = "stablehlo.fft_type"


@irdl_attr_definition
class TransposeAttr(PlainAttr[str]):
    name = "stablehlo.transpose"
