"""StableHLO's attributes and types. Each attribute holds a plain value in `.data`."""

from typing import ClassVar, NamedTuple

from xdsl.dialects.builtin import ArrayAttr
from xdsl.ir import Attribute, ParametrizedAttribute, TypeAttribute
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser
from xdsl.printer import Printer

from shardpass_dialects.plain import KeywordAttr, PlainAttr, RecordAttr
from shardpass_dialects.spelling import read_int, read_list, spell_list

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


class DotAlgorithm(NamedTuple):
    lhs_precision_type: Attribute
    rhs_precision_type: Attribute
    accumulation_type: Attribute
    lhs_component_count: int
    rhs_component_count: int
    num_primitive_operations: int
    allow_imprecise_accumulation: bool


class OutputOperandAlias(NamedTuple):
    output_tuple_indices: Dims
    operand_index: int
    operand_tuple_indices: Dims


class ResultAccuracy(NamedTuple):
    atol: float = 0.0
    rtol: float = 0.0
    ulps: int = 0
    mode: Attribute | None = None


@irdl_attr_definition
class DotDimensionNumbersAttr(RecordAttr[DotDimensionNumbers]):
    name = "stablehlo.dot"
    RECORD: ClassVar = DotDimensionNumbers


@irdl_attr_definition
class GatherDimensionNumbersAttr(RecordAttr[GatherDimensionNumbers]):
    name = "stablehlo.gather"
    RECORD: ClassVar = GatherDimensionNumbers


@irdl_attr_definition
class ScatterDimensionNumbersAttr(RecordAttr[ScatterDimensionNumbers]):
    name = "stablehlo.scatter"
    RECORD: ClassVar = ScatterDimensionNumbers


@irdl_attr_definition
class ChannelHandleAttr(RecordAttr[ChannelHandle]):
    name = "stablehlo.channel_handle"
    RECORD: ClassVar = ChannelHandle


@irdl_attr_definition
class DotAlgorithmAttr(RecordAttr[DotAlgorithm]):
    name = "stablehlo.dot_algorithm"
    RECORD: ClassVar = DotAlgorithm


@irdl_attr_definition
class OutputOperandAliasAttr(RecordAttr[OutputOperandAlias]):
    name = "stablehlo.output_operand_alias"
    RECORD: ClassVar = OutputOperandAlias


@irdl_attr_definition
class ResultAccuracyAttr(RecordAttr[ResultAccuracy]):
    name = "stablehlo.result_accuracy"
    RECORD: ClassVar = ResultAccuracy


@irdl_attr_definition
class ComparisonDirectionAttr(KeywordAttr):
    name = "stablehlo.comparison_direction"
    KEYWORDS: ClassVar = ("EQ", "NE", "GE", "GT", "LE", "LT")


@irdl_attr_definition
class ComparisonTypeAttr(KeywordAttr):
    name = "stablehlo.comparison_type"
    KEYWORDS: ClassVar = ("NOTYPE", "FLOAT", "TOTALORDER", "SIGNED", "UNSIGNED")


@irdl_attr_definition
class PrecisionAttr(KeywordAttr):
    name = "stablehlo.precision"
    KEYWORDS: ClassVar = ("DEFAULT", "HIGH", "HIGHEST")


@irdl_attr_definition
class FftTypeAttr(KeywordAttr):
    name = "stablehlo.fft_type"
    KEYWORDS: ClassVar = ("FFT", "IFFT", "RFFT", "IRFFT")


@irdl_attr_definition
class TransposeAttr(KeywordAttr):
    name = "stablehlo.transpose"
    KEYWORDS: ClassVar = ("NO_TRANSPOSE", "TRANSPOSE", "ADJOINT")


@irdl_attr_definition
class RngDistributionAttr(KeywordAttr):
    name = "stablehlo.rng_distribution"
    KEYWORDS: ClassVar = ("UNIFORM", "NORMAL")


@irdl_attr_definition
class RngAlgorithmAttr(KeywordAttr):
    name = "stablehlo.rng_algorithm"
    KEYWORDS: ClassVar = ("DEFAULT", "THREE_FRY", "PHILOX")


@irdl_attr_definition
class ResultAccuracyModeAttr(PlainAttr[str]):
    name = "stablehlo.result_accuracy_mode"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> str:
        with parser.in_angle_brackets():
            return parser.parse_keyword_in(("DEFAULT", "HIGHEST", "TOLERANCE"))

    def spell(self) -> str:
        return f"<{self.data}>"


def _read_conv_layout(parser: AttrParser, letters: str) -> tuple[int, int, Dims]:
    """Reads `[b, 0, 1, f]`: the positions of the two letters, and of the spatial dimensions."""
    start = parser.pos
    labels = read_list(parser, "[]", lambda parser: parser.parse_optional_identifier() or read_int(parser))
    spatial = range(len(labels) - 2)
    if set(labels) != {*letters, *spatial} or len(labels) < 2:
        parser.raise_error(f"expected '{letters[0]}', '{letters[1]}' and the numbers from 0 up, each once", start)
    return labels.index(letters[0]), labels.index(letters[1]), tuple(map(labels.index, spatial))


def _spell_conv_layout(letters: str, first: int, second: int, spatial: Dims) -> str:
    labels = {first: letters[0], second: letters[1]} | {dim: str(index) for index, dim in enumerate(spatial)}
    return spell_list("[]", (labels[dim] for dim in sorted(labels)))


@irdl_attr_definition
class ConvDimensionNumbersAttr(RecordAttr[ConvDimensionNumbers]):
    name = "stablehlo.conv"
    RECORD: ClassVar = ConvDimensionNumbers

    @staticmethod
    def read_layouts(parser: AttrParser) -> ConvDimensionNumbers:
        lhs = _read_conv_layout(parser, "bf")
        parser.parse_characters("x")
        kernel = _read_conv_layout(parser, "io")
        parser.parse_characters("->")
        return ConvDimensionNumbers(*lhs, *kernel, *_read_conv_layout(parser, "bf"))

    def spell_layouts(self) -> str:
        numbers = self.data
        lhs, kernel = _spell_conv_layout("bf", *numbers[:3]), _spell_conv_layout("io", *numbers[3:6])
        return f"{lhs}x{kernel}->{_spell_conv_layout('bf', *numbers[6:])}"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> ConvDimensionNumbers:
        with parser.in_angle_brackets():
            return cls.read_fields(parser) if parser.parse_optional_keyword("raw") else cls.read_layouts(parser)

    def spell(self) -> str:
        return f"<{self.spell_layouts()}>"


@irdl_attr_definition
class TokenType(ParametrizedAttribute, TypeAttribute):
    name = "stablehlo.token"

    @classmethod
    def parse_parameters(cls, parser: AttrParser) -> list[Attribute]:
        return []


@irdl_attr_definition
class FutureType(ParametrizedAttribute, TypeAttribute):
    name = "stablehlo.future"

    types: ArrayAttr

    @classmethod
    def parse_parameters(cls, parser: AttrParser) -> list[Attribute]:
        return [ArrayAttr(read_list(parser, "<>", lambda parser: parser.parse_type()))]

    def print_parameters(self, printer: Printer) -> None:
        with printer.in_angle_brackets():
            printer.print_list(self.types, printer.print_attribute)
