"""Chooses which variable of a loop runs across the lanes of a vector, by a rough count of cycles.

A loop that holds other loops has two ways to go. A softmax leaves its rows scalar, so that each inner
loop can take the lanes; a sum over rows gives the lanes to its columns, so that inner loops are serial.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from xdsl.ir import Block, Operation, SSAValue

from shardpass_dialects import kernel

from .lanes import LONGEST_SKIP
from .progressions import Progression, progression_of
from .targets import Target

_UNKNOWN_EXTENT = 1024
_CYCLES = {  # for one vector; other functions take 1
    **dict.fromkeys(("divide", "remainder", "sqrt", "exponential", "log", "tanh"), 12),
    **dict.fromkeys(
        ("rsqrt", "logistic", "erf", "sine", "cosine", "log_plus_one", "exponential_minus_one", "atan2"), 24
    ),
    **dict.fromkeys(("power", "tan", "cbrt"), 100),
}
_GATHER_CYCLES, _SCATTER_CYCLES = 1.5, 3  # for each lane
_LOOP_CYCLES = 1
_HOT_CYCLES, _HOT_STREAM_CYCLES = 200_000, 5_000_000
_CARRY_CYCLES = 6  # an iteration that waits for the one before takes at least these
_WORTH_A_REGISTER = 1.15  # the gain that justifies a vector of several registers, which is more code to compile

Loop = kernel.ParallelOp | kernel.ReduceOp | kernel.ForOp


class Plan(NamedTuple):
    cycles: float
    position: int  # of the variable that runs across the lanes
    lanes: int  # 1 leaves the loop scalar, and each loop inside it to its own plan


def guess_extents(loop: Loop) -> list[int]:
    """With a guess for those that are symbolic."""
    return [extent if isinstance(extent, int) else _UNKNOWN_EXTENT for extent in loop.extents.data]


def is_worth_optimising(block: Block, plan: Plan, runs: float) -> bool:
    """Unoptimised code is ten times quicker to make, and keeps in memory what outlives an iteration.

    That hardly slows a plain stream of vectors, but it does slow scalar code and loops that carry values.
    """
    is_stream = plan.lanes > 1 and not any(op.regions for op in block.ops)
    return plan.cycles * runs > (_HOT_STREAM_CYCLES if is_stream else _HOT_CYCLES)


def ops_within(block: Block) -> Iterator[Operation]:
    for op in block.ops:
        yield op
        for region in op.regions:
            yield from ops_within(region.block)


class Planner:
    def __init__(self, target: Target) -> None:
        self._target = target
        self._plans: dict[Operation, Plan] = {}

    def plan(self, loop: kernel.ParallelOp | kernel.ReduceOp) -> Plan:
        """The best plan for a loop that no vectorised loop surrounds."""
        if loop not in self._plans:
            extents, block = guess_extents(loop), loop.body.block
            carries = isinstance(loop, kernel.ReduceOp)
            plans = (self.plan_along(block, extents, position, carries) for position in reversed(range(len(extents))))
            scalar = Plan(math.prod(extents) * self._iteration_cycles(block, {}, 1, 1, carries), len(extents) - 1, 1)
            self._plans[loop] = min([*plans, scalar], key=lambda plan: plan.cycles)
        return self._plans[loop]

    def plan_along(self, block: Block, extents: Sequence[int], position: int, carries: bool = False) -> Plan:
        """The best width for lanes along the argument of `block` at `position`."""
        ops, extent = list(ops_within(block)), extents[position]
        if extent <= 1 or any(map(_needs_one_lane, ops)):
            return Plan(math.inf, position, 1)
        natural = self._target.vector_bytes // max(map(_element_bytes, ops))
        waits = carries or any(isinstance(op, kernel.ReduceOp | kernel.ForOp) for op in ops)
        widest = natural * 4 if waits else natural
        best, lanes = Plan(math.inf, position, 1), min(widest, 1 << (extent - 1).bit_length())
        while lanes > 1:
            variation: dict[SSAValue, Progression | None] = {block.args[position]: Progression(1, lanes)}
            iterations = math.prod(extents) // extent * math.ceil(extent / lanes)
            cycles = iterations * self._iteration_cycles(block, variation, lanes, max(lanes // natural, 1), carries)
            if cycles < best.cycles * (_WORTH_A_REGISTER if lanes >= natural else 1):
                best = Plan(cycles, position, lanes)
            elif lanes < natural:
                break
            lanes //= 2
        return best

    def _iteration_cycles(
        self, block: Block, variation: dict[SSAValue, Progression | None], lanes: int, registers: int, carries: bool
    ) -> float:
        """Adds to `variation` what the block defines."""
        cycles = _LOOP_CYCLES
        for op in block.ops:
            varies = lanes > 1 and (bool(op.regions) or any(operand in variation for operand in op.operands))
            if isinstance(op, kernel.LoadOp | kernel.StoreOp):
                cycles += _access_cycles(op, variation, lanes, registers)
            elif isinstance(op, kernel.ApplyOp):
                cycles += _CYCLES.get(op.function.data, 1) * (registers if varies else 1)
            elif isinstance(op, kernel.ParallelOp | kernel.ReduceOp) and lanes == 1:
                plan = self.plan(op)
                cycles += plan.cycles + len(op.results) * _CARRY_CYCLES * math.log2(plan.lanes)
            elif op.regions:
                trips = math.prod(guess_extents(op)) if isinstance(op, Loop) else 1
                for region in op.regions:
                    waits = isinstance(op, Loop) and bool(op.results)
                    cycles += trips * self._iteration_cycles(region.block, variation, lanes, registers, waits)
            if varies:
                variation.update(dict.fromkeys(op.results))
        return max(cycles, _CARRY_CYCLES) if carries else cycles


def _needs_one_lane(op: Operation) -> bool:
    """Scratch memory is not laid out by lane, and a symbolic extent might differ between lanes."""
    return isinstance(op, kernel.ScratchOp) or (
        isinstance(op, kernel.ParallelOp | kernel.ReduceOp) and bool(op.variables)
    )


def _element_bytes(op: Operation) -> int:
    """The size of the elements that decide how many lanes fill a register. Indices, being rare, do not."""
    if isinstance(op, kernel.StoreOp):
        return kernel.buffer_of(op.buffer).element.bytes
    if isinstance(op, kernel.LoadOp):
        return kernel.scalar_of(op.result).bytes
    return min(kernel.scalar_of(op.result).bytes, 4) if isinstance(op, kernel.ApplyOp | kernel.IndexOp) else 1


def _access_cycles(
    op: kernel.LoadOp | kernel.StoreOp, variation: dict[SSAValue, Progression | None], lanes: int, registers: int
) -> float:
    index = progression_of(op.index.data, op.variables, variation, lanes)
    if index is not None and abs(index.stride) <= 1:
        return registers if index.stride else 1
    if index is not None and 0 < index.stride <= LONGEST_SKIP:
        return 2 * index.stride * registers
    return lanes * (_GATHER_CYCLES if isinstance(op, kernel.LoadOp) else _SCATTER_CYCLES)
