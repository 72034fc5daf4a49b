"""Native steps that move bytes: within a device, or from the memory of its peers."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from shardpass.codegen.cpu import Routine
from shardpass.codegen.cpu.function import Function
from shardpass.codegen.cpu.library import Step, word
from shardpass.codegen.cpu.values import I64, POINTER, Value

from .table import Operand, TableBuilder, Word

_PIECE_BYTES = 16 << 10  # a run is handled in pieces, which stay in the L1 cache while peers are combined
_BYTES_A_CYCLE, _RUN_CYCLES = 8, 20


class Axis(NamedTuple):
    size: int = 1
    source_stride: int = 0  # in bytes
    target_stride: int = 0


class Box(NamedTuple):
    """Runs of bytes, at the points of a grid with at most two axes."""

    run: int
    axes: tuple[Axis, ...] = ()
    own_run: Word | None = None  # where some devices have a shorter run, that of each


_BOX_WORDS = 9
_COPY, _COMBINE = "shardpass.copy", "shardpass.combine"


def copy(table: TableBuilder, box: Box, pairs: Sequence[tuple[Word, Word]]) -> None:
    """Adds a step that copies a box for each (source, target). A null source stands for zeros."""
    _add(table, _COPY, box, len(pairs), [address for pair in pairs for address in pair], len(pairs))


def combine(table: TableBuilder, box: Box, kernel: str, size: int, sources: Sequence[Word], target: Word) -> None:
    """Adds a step that folds the boxes at two or more `sources`, in order. Their elements have `size` bytes."""
    _add(table, _COMBINE, box, 1, [kernel, size, len(sources), target, *sources], len(sources))


def _add(table: TableBuilder, symbol: str, box: Box, boxes: int, operands: Sequence[Operand], reads: int) -> None:
    outer, inner = (Axis(), Axis(), *box.axes)[-2:]
    runs, pieces = outer.size * inner.size, -(-box.run // _PIECE_BYTES)
    routine = Routine(symbol, reads * runs * (_RUN_CYCLES + box.run / _BYTES_A_CYCLE), boxes * runs * pieces)
    table.add(routine, [boxes, *outer, *inner, pieces, box.own_run or box.run, *operands])


def _for_each_piece(step: Step, move: Callable[[Value, Value, Value, Value], object]) -> None:
    """Calls `move(box, source_offset, target_offset, length)`."""
    boxes, *axes, pieces, run = (word(step.operands, position) for position in range(_BOX_WORDS))
    counts, source_strides, target_strides = axes[0::3], axes[1::3], axes[2::3]

    def visit(point: list[Value]) -> None:
        box, outer, inner, piece = point
        start = piece * _PIECE_BYTES
        source, target = (outer * first + inner * second + start for first, second in (source_strides, target_strides))
        step.when(start < run, lambda: move(box, source, target, (run - start).minimum(_PIECE_BYTES)))

    step.share([boxes, *counts, pieces], visit)


def _copy() -> Function:
    step = Step()

    def move(box: Value, source_offset: Value, target_offset: Value, length: Value) -> None:
        source = word(step.operands, box * 2 + _BOX_WORDS)
        target = word(step.operands, box * 2 + _BOX_WORDS + 1, POINTER).offset(target_offset)
        start = source.cast("inttoptr", POINTER).offset(source_offset)
        step.when(
            source.equals(0),
            lambda: step.do(f"call void @llvm.memset({target}, i8 0, {length}, i1 false)"),
            lambda: step.do(f"call void @llvm.memcpy({target}, {start}, {length}, i1 false)"),
        )

    _for_each_piece(step, move)
    return step


def _combine() -> Function:
    step = Step()
    kernel = word(step.operands, _BOX_WORDS, POINTER)
    size, count, target, first = (word(step.operands, _BOX_WORDS + position) for position in range(1, 5))
    operands = step.stack(4 * I64.bytes)

    def move(_: Value, source_offset: Value, target_offset: Value, length: Value) -> None:
        @step.loop(1, count)
        def _(peer: Value) -> None:
            result, right = target + target_offset, word(step.operands, peer + _BOX_WORDS + 4) + source_offset
            left = peer.equals(1).select(first + source_offset, result)
            for position, operand in enumerate((left, right, result, length / size)):
                step.store(operand, operands.offset(position, I64))
            step.call(kernel, operands, size.like(0), size.like(1), step.scratch)

    _for_each_piece(step, move)
    return step


ROUTINES: dict[str, Callable[[], Function]] = {_COPY: _copy, _COMBINE: _combine}
