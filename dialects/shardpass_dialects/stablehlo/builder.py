"""Creates StableHLO ops, inferring their result types."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from numpy.typing import ArrayLike
from xdsl.dialects.builtin import UNKNOWN_LOC, LocationAttr
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue

from shardpass_dialects import stablehlo as hlo
from shardpass_dialects.dense import DenseAttr
from shardpass_dialects.elements import I1, Element
from shardpass_dialects.tensors import element_of, int_attr, ints_attr, shape_of, tensor

Operand = SSAValue | int | float
"""A Python number stands for a splat of the other operand's type."""


@dataclass
class Builder:
    """Adds ops to `block`, ahead of `anchor` or else at the end."""

    block: Block
    anchor: Operation | None = None
    location: LocationAttr = UNKNOWN_LOC

    @staticmethod
    def before(op: Operation) -> "Builder":
        """New ops take the location of `op`."""
        assert op.parent is not None
        return Builder(op.parent, op, op.location)

    @staticmethod
    def after(op: Operation) -> "Builder":
        assert op.parent is not None
        return Builder(op.parent, op.next_op, op.location)

    def create(
        self,
        kind: type[Operation],
        operands: Sequence[SSAValue],
        types: Sequence[Attribute],
        properties: Mapping[str, Attribute] | None = None,
        regions: Sequence[Region] = (),
    ) -> Operation:
        op = kind.create(
            operands=operands, result_types=types, properties=properties or {}, regions=regions, location=self.location
        )
        return self.insert(op)

    def insert(self, op: Operation) -> Operation:
        if self.anchor is None:
            self.block.add_op(op)
        else:
            self.block.insert_op_before(op, self.anchor)
        return op

    def value(
        self, kind: type[Operation], operands: Sequence[SSAValue], type_: Attribute, **properties: Attribute
    ) -> SSAValue:
        """Creates an op with one result."""
        return self.create(kind, operands, (type_,), properties).results[0]

    def region(self, types: Sequence[Attribute], body: Callable[..., Sequence[SSAValue]]) -> Region:
        """A region that returns `body(builder, *arguments)`."""
        inner = Builder(Block(arg_types=types), None, self.location)
        inner.create(hlo.ReturnOp, body(inner, *inner.block.args), ())
        return Region(inner.block)

    def combiner(self, kind: type[Operation], element: Element) -> Region:
        """The body of a reduction by one binary op."""
        return self.region([tensor((), element)] * 2, lambda inner, x, y: [inner.binary(kind, x, y)])

    # Values from nothing

    def constant(self, values: ArrayLike, element: Element) -> SSAValue:
        literal = DenseAttr.from_array(values, element)
        return self.value(hlo.ConstantOp, (), literal.type, value=literal)

    def full(self, shape: Sequence[int], fill: ArrayLike, element: Element) -> SSAValue:
        literal = DenseAttr.splat(fill, element, tuple(shape))
        return self.value(hlo.ConstantOp, (), literal.type, value=literal)

    def like(self, model: SSAValue, operand: Operand) -> SSAValue:
        return operand if isinstance(operand, SSAValue) else self.full(shape_of(model), operand, element_of(model))

    def iota(self, shape: Sequence[int], dim: int, element: Element) -> SSAValue:
        return self.value(hlo.IotaOp, (), tensor(shape, element), iota_dimension=int_attr(dim))

    # Elementwise

    def _pair(self, x: Operand, y: Operand) -> tuple[SSAValue, SSAValue]:
        model = x if isinstance(x, SSAValue) else y
        assert isinstance(model, SSAValue)
        return self.like(model, x), self.like(model, y)

    def unary(self, kind: type[Operation], x: SSAValue, element: Element | None = None) -> SSAValue:
        return self.value(kind, (x,), x.type if element is None else tensor(shape_of(x), element))

    def binary(self, kind: type[Operation], x: Operand, y: Operand) -> SSAValue:
        operands = self._pair(x, y)
        return self.value(kind, operands, operands[0].type)

    def add(self, x: Operand, y: Operand) -> SSAValue:
        return self.binary(hlo.AddOp, x, y)

    def subtract(self, x: Operand, y: Operand) -> SSAValue:
        return self.binary(hlo.SubtractOp, x, y)

    def multiply(self, x: Operand, y: Operand) -> SSAValue:
        return self.binary(hlo.MulOp, x, y)

    def divide(self, x: Operand, y: Operand) -> SSAValue:
        return self.binary(hlo.DivOp, x, y)

    def compare(self, direction: str, x: Operand, y: Operand) -> SSAValue:
        """`direction` is EQ, NE, LT, LE, GT or GE."""
        operands = self._pair(x, y)
        mask = tensor(shape_of(operands[0]), I1)
        return self.value(hlo.CompareOp, operands, mask, comparison_direction=hlo.ComparisonDirectionAttr.of(direction))

    def select(self, predicate: SSAValue, on_true: Operand, on_false: Operand) -> SSAValue:
        choices = self._pair(on_true, on_false)
        return self.value(hlo.SelectOp, (predicate, *choices), choices[0].type)

    def clamp(self, low: Operand, x: SSAValue, high: Operand) -> SSAValue:
        return self.value(hlo.ClampOp, (self.like(x, low), x, self.like(x, high)), x.type)

    def convert(self, x: SSAValue, element: Element) -> SSAValue:
        return x if element_of(x) is element else self.unary(hlo.ConvertOp, x, element)

    def bitcast(self, x: SSAValue, element: Element) -> SSAValue:
        """Between types of one width."""
        return x if element_of(x) is element else self.unary(hlo.BitcastConvertOp, x, element)

    # Data movement. A movement that changes nothing gives back its operand.

    def _move(
        self, kind: type[Operation], operands: Sequence[SSAValue], shape: Sequence[int], **properties: Attribute
    ) -> SSAValue:
        return self.value(kind, operands, tensor(shape, element_of(operands[0])), **properties)

    def reshape(self, x: SSAValue, shape: Sequence[int]) -> SSAValue:
        return x if shape_of(x) == tuple(shape) else self._move(hlo.ReshapeOp, (x,), shape)

    def broadcast(self, x: SSAValue, shape: Sequence[int], dims: Sequence[int] = ()) -> SSAValue:
        """Dimension i of `x` becomes dimension `dims[i]`."""
        if shape_of(x) == tuple(shape) and list(dims) == sorted(dims):
            return x
        return self._move(hlo.BroadcastInDimOp, (x,), shape, broadcast_dimensions=ints_attr(dims))

    def transpose(self, x: SSAValue, permutation: Sequence[int]) -> SSAValue:
        if list(permutation) == sorted(permutation):
            return x
        shape = [shape_of(x)[dim] for dim in permutation]
        return self._move(hlo.TransposeOp, (x,), shape, permutation=ints_attr(permutation))

    def reverse(self, x: SSAValue, dims: Sequence[int]) -> SSAValue:
        return self.value(hlo.ReverseOp, (x,), x.type, dimensions=ints_attr(dims)) if dims else x

    def slice(self, x: SSAValue, starts: Sequence[int], limits: Sequence[int], strides: Sequence[int] = ()) -> SSAValue:
        strides = strides or [1] * len(starts)
        shape = tuple(len(range(*bounds)) for bounds in zip(starts, limits, strides, strict=True))
        if shape == shape_of(x):
            return x
        bounds = {"start_indices": ints_attr(starts), "limit_indices": ints_attr(limits), "strides": ints_attr(strides)}
        return self._move(hlo.SliceOp, (x,), shape, **bounds)

    def slice_dim(self, x: SSAValue, dim: int, start: int, limit: int) -> SSAValue:
        starts, limits = [0] * len(shape_of(x)), list(shape_of(x))
        starts[dim], limits[dim] = start, limit
        return self.slice(x, starts, limits)

    def pad(
        self, x: SSAValue, fill: Operand, low: Sequence[int], high: Sequence[int], interior: Sequence[int] = ()
    ) -> SSAValue:
        interior = interior or [0] * len(low)
        if not any((*low, *high, *interior)):
            return x
        amounts = zip(shape_of(x), low, high, interior, strict=True)
        shape = [before + size + gap * max(size - 1, 0) + after for size, before, after, gap in amounts]
        return self._move(
            hlo.PadOp,
            (x, fill if isinstance(fill, SSAValue) else self.full((), fill, element_of(x))),
            shape,
            edge_padding_low=ints_attr(low),
            edge_padding_high=ints_attr(high),
            interior_padding=ints_attr(interior),
        )

    def concatenate(self, parts: Sequence[SSAValue], dim: int) -> SSAValue:
        if len(parts) == 1:
            return parts[0]
        shape = list(shape_of(parts[0]))
        shape[dim] = sum(shape_of(part)[dim] for part in parts)
        return self._move(hlo.ConcatenateOp, parts, shape, dimension=int_attr(dim))

    def dynamic_slice(self, x: SSAValue, starts: Sequence[SSAValue], sizes: Sequence[int]) -> SSAValue:
        if shape_of(x) == tuple(sizes):
            return x
        return self._move(hlo.DynamicSliceOp, (x, *starts), sizes, slice_sizes=ints_attr(sizes))

    def dynamic_update_slice(self, x: SSAValue, update: SSAValue, starts: Sequence[SSAValue]) -> SSAValue:
        return self.value(hlo.DynamicUpdateSliceOp, (x, update, *starts), x.type)

    # Contractions

    def reduce(self, kind: type[Operation], x: SSAValue, init: Operand, dims: Sequence[int]) -> SSAValue:
        """Reduces by one binary op, such as `AddOp`."""
        element = element_of(x)
        start = init if isinstance(init, SSAValue) else self.full((), init, element)
        kept = tensor([size for dim, size in enumerate(shape_of(x)) if dim not in dims], element)
        body = self.combiner(kind, element)
        return self.create(hlo.ReduceOp, (x, start), (kept,), {"dimensions": ints_attr(dims)}, (body,)).results[0]

    def dot_general(
        self, lhs: SSAValue, rhs: SSAValue, numbers: hlo.DotDimensionNumbers, element: Element | None = None
    ) -> SSAValue:
        lhs_batch, rhs_batch, lhs_contracted, rhs_contracted = numbers
        shape = [shape_of(lhs)[dim] for dim in lhs_batch]
        shape += [size for dim, size in enumerate(shape_of(lhs)) if dim not in lhs_batch + lhs_contracted]
        shape += [size for dim, size in enumerate(shape_of(rhs)) if dim not in rhs_batch + rhs_contracted]
        result = tensor(shape, element or element_of(lhs))
        attribute = hlo.DotDimensionNumbersAttr.of(numbers)
        return self.value(hlo.DotGeneralOp, (lhs, rhs), result, dot_dimension_numbers=attribute)
