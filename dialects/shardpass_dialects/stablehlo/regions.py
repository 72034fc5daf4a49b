"""Rules for the regions that combine or compare scalars, and for the windows that they slide over."""

from collections.abc import Sequence

from xdsl.dialects.builtin import DenseArrayBase
from xdsl.ir import Region, SSAValue

from shardpass_dialects.dense import DenseAttr
from shardpass_dialects.elements import I1, I64, Element, Kind
from shardpass_dialects.rules import require, require_at_least, require_count, require_types, returned
from shardpass_dialects.tensors import Shape, element_of, ints_or, tensor


def _can_accumulate(element: Element, accumulator: Element) -> bool:
    if element.kind is accumulator.kind is Kind.FLOAT:
        return True
    is_same_family = element.kind is accumulator.kind or (element.is_integer and accumulator.is_integer)
    return is_same_family and element.bits <= accumulator.bits


def combiner_elements(body: Region, *inputs: Sequence[SSAValue]) -> list[Element]:
    """Checks a region that folds each of `inputs`. Returns the types it accumulates in, which may be wider."""
    require_count("the values that the region returns", returned(body), len(inputs[0]))
    elements = [element_of(value) for value in returned(body)]
    scalars = [tensor((), element) for element in elements]
    require_types("the values that the region returns", returned(body), scalars)
    require_types("the region's arguments", body.block.args, scalars * 2)
    for values in inputs:
        for value, element in zip(values, elements, strict=True):
            require(_can_accumulate(element_of(value), element), f"cannot accumulate {element_of(value)} in {element}")
    return elements


def check_comparator(body: Region, inputs: Sequence[SSAValue]) -> None:
    scalars = [tensor((), element_of(value)) for value in inputs for _ in range(2)]
    require_types("the comparator's arguments", body.block.args, scalars)
    require_types("the values that the comparator returns", returned(body), [tensor((), I1)])


def _padding_pairs(padding: DenseAttr | None, rank: int) -> list[list[int]]:
    if padding is None:
        return [[0, 0]] * rank
    is_table = padding.data.shape == (rank, 2) and padding.data.element is I64
    require(is_table, f"padding must be a tensor<{rank}x2xi64>")
    return padding.array().tolist()


def window_counts(
    shape: Shape,
    window: Sequence[int],
    padding: DenseAttr | None,
    strides: DenseArrayBase | None,
    base_dilations: DenseArrayBase | None = None,
    window_dilations: DenseArrayBase | None = None,
) -> Shape:
    """How many places the window takes in each dimension."""
    rank = len(shape)
    require_count("the window's dimensions", window, rank)
    steps = [ints_or(attribute, 1, rank) for attribute in (strides, base_dilations, window_dilations)]
    for what, values in zip(("strides", "dilations", "window dilations"), steps, strict=True):
        require_count(f"the {what}", values, rank)
        require_at_least(f"the {what}", values, 1)
    counts = []
    for size, width, (low, high), stride, spread, window_spread in zip(
        shape, window, _padding_pairs(padding, rank), *steps, strict=True
    ):
        extent = low + high + (size and (size - 1) * spread + 1)
        reach = width and (width - 1) * window_spread + 1
        counts.append(0 if extent <= 0 or reach > extent else (extent - reach) // stride + 1)
    return tuple(counts)
