"""Turns a kernel into a routine that threads can share."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from xdsl.ir import Operation, SSAValue

from shardpass_dialects import kernel

from . import tiles
from .ir import I64, Value
from .lanes import Address
from .library import HOT_CYCLES, Library, Routine, Step
from .matmul import write_matmul
from .planning import Plan, extents_of
from .progressions import Progression, progression_of
from .vectorizer import Vectorizer, element_of

_BLOCK_CYCLES = 4096  # threads share the lane variable in blocks of about this much work
_TILE_ROWS, _TILE_COLUMNS = 32, 128  # of what is transposed before a block runs


class _Transposition(NamedTuple):
    """Loads that would gather along the lane variable, but are contiguous along the variable at `position`."""

    position: int
    strides: dict[kernel.LoadOp, int]  # along the lane variable


def write_kernel(definition: kernel.FuncOp, library: Library, threads: int = 1, runs: int = 1) -> Routine:
    """The routine's operands are the kernel's parameters, then the device's id.

    It is tuned for `threads` sharing one launch, and for `runs` launches in all.
    """
    nest = next(op for op in definition.body.ops if isinstance(op, kernel.ParallelOp | kernel.MatmulOp))
    if isinstance(nest, kernel.MatmulOp):
        return write_matmul(definition, nest, library, threads, runs)
    step = Step()
    writer = Vectorizer(definition, step.operands, library.target)
    plan = writer.planner.plan(nest)
    transposition = _find_transposition(nest, plan, writer)
    blocks = _block_sizes(nest, plan, transposition)
    extents = writer.extents(nest)
    counts = [(extent + (block - 1)) / block for extent, block in zip(extents, blocks, strict=True)]

    def write_block(point: list[Value]) -> None:
        starts = [at * block for at, block in zip(point, blocks, strict=True)]
        _write_block(nest, plan, transposition, list(map(_Span, starts, blocks, extents)), writer, library)

    writer.guard(extents, [], lambda: step.share(counts, write_block) or [])
    symbol = library.add(definition.sym_name.data, step, plan.cycles * runs > HOT_CYCLES)
    total = math.prod(math.ceil(extent / block) for extent, block in zip(extents_of(nest), blocks, strict=True))
    return Routine(symbol, plan.cycles, max(total, 1))


def _find_transposition(nest: kernel.ParallelOp, plan: Plan, writer: Vectorizer) -> _Transposition | None:
    block, extents = nest.body.block, extents_of(nest)

    def stride(load: kernel.LoadOp, position: int, size: int) -> int | None:
        computed: dict[SSAValue, Progression | None] = {name: None for op in block.ops for name in op.results}
        variation = computed | {block.args[position]: Progression(1, size)}
        progression = progression_of(load.index.data, load.variables, variation, size)
        return progression and progression.stride

    if plan.lanes == 1:
        return None
    loads = (op for op in block.ops if isinstance(op, kernel.LoadOp) and op.buffer not in writer.written)
    strided = {load: step for load in loads if (step := stride(load, plan.position, _TILE_COLUMNS)) and step > 1}
    for position in reversed(range(len(extents))):
        shortest = min(extents[position], extents[plan.position])
        strides = {
            load: step
            for load, step in strided.items()
            if stride(load, position, _TILE_ROWS) == 1
            and shortest >= tiles.transpose_side(writer.target, element_of(load.buffer).bytes)
        }
        if strides:
            return _Transposition(position, strides)
    return None


def _block_sizes(nest: kernel.ParallelOp, plan: Plan, transposition: _Transposition | None) -> list[int]:
    extents = extents_of(nest)
    sizes = [1] * len(extents)
    if transposition:
        sizes[transposition.position], sizes[plan.position] = _TILE_ROWS, max(_TILE_COLUMNS, plan.lanes)
    elif extents and plan.cycles:
        vector_cycles = plan.cycles / math.prod(extents) * plan.lanes
        vectors = 1 << int(_BLOCK_CYCLES / vector_cycles).bit_length()
        sizes[plan.position] = plan.lanes * (1 if vector_cycles > _BLOCK_CYCLES / 64 else vectors)
    return sizes


class _Span(NamedTuple):
    """The part of one variable's range that a block covers."""

    start: Value
    size: int
    extent: Value

    @property
    def stop(self) -> Value:
        if self.extent.literal is not None and self.extent.literal % self.size == 0:
            return self.start + self.size
        return (self.start + self.size).minimum(self.extent)


def _write_block(
    nest: kernel.ParallelOp,
    plan: Plan,
    transposition: _Transposition | None,
    spans: Sequence[_Span],
    writer: Vectorizer,
    library: Library,
) -> None:
    block, function = nest.body.block, writer.function
    for variable, span in zip(block.args, spans, strict=True):
        writer.bind(variable, span.start)
    if not spans:
        writer.write_block(block)
        return
    lane_variable, columns = block.args[plan.position], spans[plan.position]

    def write_row(copies: dict[Operation, Address]) -> None:
        def write_vector(first: Value, _: Sequence[Value]) -> list[Value]:
            writer.redirected = {
                load: Address(pointer.offset(first - columns.start, scalar), scalar, 1)
                for load, (pointer, scalar, _) in copies.items()
            }
            return writer.write_block(block)

        stop = columns.stop if columns.size > plan.lanes else None
        writer.sweep(lane_variable, columns.start, stop, columns.extent, plan.lanes, [], write_vector)

    if transposition is None:
        write_row({})
        return
    rows, copies = spans[transposition.position], dict[Operation, Address]()
    for load, stride in transposition.strides.items():
        source, scalar, _ = writer.address(load)
        copy = function.stack(rows.size * columns.size * scalar.bytes)
        routine = library.shared(tiles.transpose, writer.target, scalar.bytes, is_hot=True)
        shape = columns.stop - columns.start, rows.stop - rows.start
        function.call(
            routine, source, function.constant(stride, I64), copy, function.constant(columns.size, I64), *shape
        )
        copies[load] = Address(copy, scalar, 1)

    @function.loop(rows.start, rows.stop)
    def _(row: Value) -> None:
        writer.bind(block.args[transposition.position], row)
        offset = (row - rows.start) * columns.size
        write_row(
            {load: copy._replace(pointer=copy.pointer.offset(offset, copy.scalar)) for load, copy in copies.items()}
        )
