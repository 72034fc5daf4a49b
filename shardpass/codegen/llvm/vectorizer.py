"""Writes the ops of a kernel for all lanes of a vector at once.

The body of a loop is written as if for one iteration, while its lane variable stands for several. A value
that is the same in every lane stays a scalar. A condition that differs between lanes becomes a mask.
"""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

from xdsl.ir import Block, BlockArgument, Operation, SSAValue

from shardpass_dialects import kernel
from shardpass_dialects.kernel import Binary, Cast, Expr, Var
from shardpass_dialects.kernel.index import common_width

from .ir import F32, F64, I64, POINTER, Scalar, Value
from .lanes import Address, Lanes
from .library import word
from .planning import Planner, extents_of, ops_within
from .progressions import Progression, progression_of, stays_in_block
from .scalars import CONVERSIONS, FUNCTIONS, SCALARS, combine_lanes, identity
from .targets import Target

_LONGEST_F32_SUM = 512  # terms in one lane; a longer sum is kept in f64

_INDEX_OPERATORS: dict[str, Callable[[Value, Value], Value]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": lambda left, right: left.function.binary("udiv", left, right),
    "%": lambda left, right: left.function.binary("urem", left, right),
    "min": Value.minimum,
    "max": Value.maximum,
}

Carry = Callable[[list[Value]], Sequence[Value]]
"""Writes one iteration: from the values that it is handed to those that it hands on."""


def scalar_of(value: SSAValue) -> Scalar:
    return SCALARS[kernel.scalar_of(value)]


def element_of(buffer: SSAValue) -> Scalar:
    return SCALARS[kernel.buffer_of(buffer).element]


class Vectorizer:
    """Writes parts of one kernel into one function. `operands` points to its parameters, then the device's id."""

    def __init__(self, definition: kernel.FuncOp, operands: Value, target: Target) -> None:
        self.function, self.target, self.planner = operands.function, target, Planner(target)
        self.lanes = Lanes()
        self.redirected: dict[Operation, Address] = {}  # loads that read from a copy
        self.lookahead: tuple[SSAValue, int] | None = None  # prefetches for this many steps of an outer variable on
        self._body, self._operands = definition.body.block, operands
        self._values: dict[SSAValue, Value] = {}  # for a lane variable, its first lane
        self._variation: dict[SSAValue, Progression | None] = {}
        self._is_conditional = False
        self.written = {op.buffer for op in ops_within(self._body) if isinstance(op, kernel.StoreOp)}
        for op in self._body.ops:
            if isinstance(op, kernel.ParallelOp | kernel.MatmulOp):
                break
            self._write(op)

    # Values

    def bind(self, name: SSAValue, value: Value) -> None:
        """A loop variable is bound to an i64, whatever its type."""
        self._values[name] = value
        if value.lanes > 1:
            self._variation[name] = None
        else:
            self._variation.pop(name, None)

    def value(self, name: SSAValue) -> Value:
        """For a lane variable, its first lane."""
        if not isinstance(name, BlockArgument) or name.block is not self._body:
            return self._values[name]
        if isinstance(name.type, kernel.BufferType):
            return word(self._operands, name.index, POINTER)
        return word(self._operands, name.index).to(scalar_of(name))

    def _progression(self, expr: Expr, variables: Sequence[SSAValue]) -> Progression | None:
        return progression_of(expr, variables, self._variation, self.lanes.count)

    def _first_index(self, expr: Expr, variables: Sequence[SSAValue]) -> Value:
        """The first lane of an index that follows a progression. Scalars gain nothing by being narrow, so it is an i64."""
        if isinstance(expr, int):
            return self.function.constant(expr, I64)
        if isinstance(expr, Var):
            return self.value(variables[expr.position]).to(I64)
        if isinstance(expr, Cast):
            return self._first_index(expr.operand, variables)
        return _INDEX_OPERATORS[expr.operator](
            self._first_index(expr.left, variables), self._first_index(expr.right, variables)
        )

    def _index(self, expr: Expr, variables: Sequence[SSAValue], bits: int | None = None) -> Value:
        """An index in every lane, at its own width. As much of it as can be is computed in scalars."""
        bits = bits or common_width([expr], [scalar_of(variable).bits for variable in variables])
        if progression := self._progression(expr, variables):
            return self.lanes.spread(self._first_index(expr, variables).to(Scalar("signed", bits)), progression.stride)
        if isinstance(expr, Binary):
            sides = (self._index(side, variables, bits) for side in (expr.left, expr.right))
            return _INDEX_OPERATORS[expr.operator](*sides)
        if isinstance(expr, Cast):
            return self._index(expr.operand, variables).to(Scalar("signed", bits))
        assert isinstance(expr, Var)
        return self.value(variables[expr.position])

    def address(self, op: kernel.LoadOp | kernel.StoreOp) -> Address:
        expr, scalar, start = op.index.data, element_of(op.buffer), self.value(op.buffer)
        progression = self._progression(expr, op.variables)
        if progression is None:
            return Address(start.offset(self._index(expr, op.variables), scalar), scalar, None)
        first = start.offset(self._first_index(expr, op.variables), scalar)
        if progression.stride == 1 and self.lookahead:
            variable, steps = self.lookahead
            if (across := progression_of(expr, op.variables, {variable: Progression(1, 0)}, 2)) and across.stride:
                first.offset(across.stride * steps, scalar).prefetch()
        if abs(progression.stride) <= 1:
            return Address(first, scalar, progression.stride)
        is_near = abs(progression.stride) * self.lanes.count < 1 << 31
        steps = self.lanes.spread(
            self.function.constant(0, Scalar("signed", 32 if is_near else 64)), progression.stride
        )
        return Address(first.offset(steps, scalar), scalar, None)

    # Blocks and loops

    def write_block(self, block: Block) -> list[Value]:
        """Gives what the block yields. Its arguments must be bound."""
        *ops, terminator = block.ops
        for op in ops:
            self._write(op)
        return [self.value(name) for name in terminator.operands]

    def _write(self, op: Operation) -> None:
        for name, value in zip(op.results, _WRITERS[type(op)](self, op), strict=True):
            self.bind(name, value)

    def _within(self, lanes: Lanes, is_conditional: bool, write: Callable[[], Sequence[Value]]) -> Sequence[Value]:
        outer = self.lanes, self._is_conditional
        self.lanes, self._is_conditional = lanes, is_conditional or self._is_conditional
        results = write()
        self.lanes, self._is_conditional = outer
        return results

    def sweep(
        self,
        variable: SSAValue,
        start: Value,
        stop: Value | None,
        extent: Value,
        count: int,
        initial: Sequence[Value],
        body: Callable[[Value, list[Value]], Sequence[Value]],
    ) -> Sequence[Value]:
        """Runs `variable` over part of `range(extent)`, `count` lanes at a time, or over one vector if `stop` is None.

        The part is not empty, and begins and ends at a multiple of `count` or at the extent.
        """

        def iteration(first: Value, carried: list[Value]) -> Sequence[Value]:
            def run(lanes: Lanes, is_conditional: bool = True) -> Sequence[Value]:
                return self._within(lanes, is_conditional, lambda: body(first, carried))

            self.bind(variable, first)
            if count == 1:
                return body(first, carried)
            self._variation[variable] = Progression(1, count)
            if extent.literal is not None and extent.literal % count == 0:
                return run(Lanes(count), is_conditional=False)
            remaining = extent - first
            if self.target.has_masks or (extent.literal or count) < count:
                return run(Lanes(count).first(remaining), is_conditional=False)
            return self.function.branch(
                remaining >= count, lambda: run(Lanes(count)), lambda: run(Lanes(count).first(remaining))
            )

        if stop is None:
            return iteration(start, list(initial))
        return self.function.fold(start, stop, count, initial, iteration)

    def extents(self, loop: kernel.ParallelOp | kernel.ReduceOp | kernel.ForOp) -> list[Value]:
        variables = () if isinstance(loop, kernel.ForOp) else loop.variables
        return [self._first_index(extent, variables) for extent in loop.extents.data]

    def guard(
        self, extents: Sequence[Value], initial: Sequence[Value], write: Callable[[], Sequence[Value]]
    ) -> Sequence[Value]:
        """Writes loops over `extents`, unless one of them is empty."""
        if any(extent.literal is not None and extent.literal <= 0 for extent in extents):
            return initial
        symbolic = [extent for extent in extents if extent.literal is None]
        if not symbolic:
            return write()
        least = symbolic[0]
        for extent in symbolic[1:]:
            least = least.minimum(extent)
        return self.function.branch(least > 0, lambda: self._within(self.lanes, True, write), lambda: initial)

    def _nest(
        self,
        loop: kernel.ParallelOp | kernel.ReduceOp | kernel.ForOp,
        position: int,
        count: int,
        initial: Sequence[Value],
        body: Carry,
    ) -> Sequence[Value]:
        """Runs all variables of a loop, with the one at `position` innermost and `count` lanes wide."""
        extents, zero = self.extents(loop), self.function.constant(0, I64)
        order = sorted(range(len(extents)), key=lambda other: other == position)

        def level(depth: int, carried: Sequence[Value]) -> Sequence[Value]:
            if depth == len(order):
                return body(list(carried))
            variable, extent = loop.body.block.args[order[depth]], extents[order[depth]]
            lanes = count if order[depth] == position else 1
            return self.sweep(variable, zero, extent, extent, lanes, carried, lambda _, inner: level(depth + 1, inner))

        return self.guard(extents, initial, lambda: level(0, initial))

    def _own_lanes(self, loop: kernel.ParallelOp | kernel.ReduceOp) -> tuple[int, int]:
        """The position of a loop's lane variable, and the lanes. Inside a vectorised loop, it has none."""
        if self.lanes.count > 1:
            return -1, 1
        _, position, count = self.planner.plan(loop)
        return position, count

    # One method for each op, which gives its results

    def _parallel(self, op: kernel.ParallelOp) -> Sequence[Value]:
        return self._nest(op, *self._own_lanes(op), [], lambda _: self.write_block(op.body.block))

    def _reduce(self, op: kernel.ReduceOp) -> Sequence[Value]:
        position, count = self._own_lanes(op)
        combiners = [combiner.data for combiner in op.combiners]
        is_long = math.prod(extents_of(op)) > _LONGEST_F32_SUM * count or bool(op.variables)
        identities = [
            identity(self.function, combiner, F64 if is_long and (combiner, scalar) == ("add", F32) else scalar)
            for combiner, scalar in zip(combiners, map(scalar_of, op.outputs), strict=True)
        ]

        def accumulate(totals: list[Value]) -> list[Value]:
            terms = [term.to(total.scalar) for term, total in zip(self.write_block(op.body.block), totals, strict=True)]
            if count > 1 and (mask := self.lanes.mask):
                terms = [mask.select(term, neutral) for term, neutral in zip(terms, identities, strict=True)]
            return [FUNCTIONS[name](total, term) for name, total, term in zip(combiners, totals, terms, strict=True)]

        initial = [neutral.splat(count * self.lanes.count) for neutral in identities]
        totals = self._nest(op, position, count, initial, accumulate)
        if count > 1:
            totals = [combine_lanes(name, total) for name, total in zip(combiners, totals, strict=True)]
        return [total.to(scalar_of(name)) for total, name in zip(totals, op.outputs, strict=True)]

    def _for(self, op: kernel.ForOp) -> Sequence[Value]:
        def iteration(carried: list[Value]) -> list[Value]:
            for name, value in zip(op.body.block.args[len(op.extents.data) :], carried, strict=True):
                self.bind(name, value)
            return self.write_block(op.body.block)

        return self._nest(op, -1, 1, [self.value(name).splat(self.lanes.count) for name in op.initial], iteration)

    def _if(self, op: kernel.IfOp) -> Sequence[Value]:
        condition, function = self.value(op.condition), self.function

        def side(block: Block, lanes: Lanes) -> Callable[[], Sequence[Value]]:
            return lambda: self._within(lanes, True, lambda: self.write_block(block))

        if condition.lanes == 1:
            return function.branch(condition, side(op.then.block, self.lanes), side(op.otherwise.block, self.lanes))

        def masked(block: Block, taken: Value) -> Sequence[Value]:
            lanes = self.lanes.narrowed(taken)
            if not any(isinstance(inner, kernel.LoadOp | kernel.StoreOp) for inner in ops_within(block)):
                return side(block, lanes)()
            unused = [function.constant(0, scalar_of(name)) for name in op.outputs]
            return function.branch((lanes.mask or taken).any(), side(block, lanes), lambda: unused)

        sides = masked(op.then.block, condition), masked(op.otherwise.block, ~condition)
        return [condition.select(first, second) for first, second in zip(*sides, strict=True)]

    def _constant(self, op: kernel.ConstantOp) -> Sequence[Value]:
        return [self.function.constant(op.value.array().item(), scalar_of(op.result))]

    def _apply(self, op: kernel.ApplyOp) -> Sequence[Value]:
        name, inputs = op.function.data, [self.value(name) for name in op.inputs]
        return [CONVERSIONS[name](inputs[0], scalar_of(op.result)) if name in CONVERSIONS else FUNCTIONS[name](*inputs)]

    def _device_id(self, op: kernel.DeviceIdOp) -> Sequence[Value]:
        return [word(self._operands, len(self._body.args)).to(scalar_of(op.result))]

    def _index_as_data(self, op: kernel.IndexOp) -> Sequence[Value]:
        return [self._index(op.index.data, op.variables).to(I64)]

    def _is_within(self, op: kernel.WithinOp) -> Sequence[Value]:
        expr, bound = op.index.data, op.bound.data
        progression = self._progression(expr, op.variables)
        if progression and isinstance(bound, int) and stays_in_block(progression, bound, self.lanes.count):
            index, limit = self._first_index(expr, op.variables), self._first_index(bound, ())  # all lanes agree
        else:
            bits = common_width((expr, bound), [scalar_of(variable).bits for variable in op.variables])
            index, limit = self._index(expr, op.variables, bits), self._index(bound, op.variables, bits)
        if limit.literal is not None and limit.literal >= 0:
            return [self.function.binary("icmp ult", index, limit)]
        return [(index >= 0) & (index < limit)]

    def _load(self, op: kernel.LoadOp) -> Sequence[Value]:
        if op in self.redirected:
            return [self.redirected[op].load(self.lanes)]
        return [self.address(op).load(self.lanes, op.buffer not in self.written and not self._is_conditional)]

    def _store(self, op: kernel.StoreOp) -> Sequence[Value]:
        self.address(op).store(self.value(op.value), self.lanes)
        return []

    def _scratch(self, op: kernel.ScratchOp) -> Sequence[Value]:
        element, size = kernel.buffer_of(op.result)
        return [self.function.stack(element.bytes * (size or 0))]


_WRITERS: dict[type[Operation], Callable[[Vectorizer, Any], Sequence[Value]]] = {
    kernel.ParallelOp: Vectorizer._parallel,
    kernel.ReduceOp: Vectorizer._reduce,
    kernel.ForOp: Vectorizer._for,
    kernel.IfOp: Vectorizer._if,
    kernel.ConstantOp: Vectorizer._constant,
    kernel.ApplyOp: Vectorizer._apply,
    kernel.DeviceIdOp: Vectorizer._device_id,
    kernel.IndexOp: Vectorizer._index_as_data,
    kernel.WithinOp: Vectorizer._is_within,
    kernel.LoadOp: Vectorizer._load,
    kernel.StoreOp: Vectorizer._store,
    kernel.ScratchOp: Vectorizer._scratch,
}
