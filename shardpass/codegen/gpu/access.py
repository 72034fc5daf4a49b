"""How a loop's loads and stores move through memory, which is what decides its schedule."""

import math
from collections.abc import Container, Iterable
from typing import NamedTuple

from xdsl.ir import Operation, SSAValue

from shardpass_dialects import kernel
from shardpass_dialects.kernel import Binary, Cast, Expr, Var

Access = kernel.LoadOp | kernel.StoreOp
Loop = kernel.ParallelOp | kernel.ReduceOp


class Motion(NamedTuple):
    """An index, seen over a group of consecutive values of one variable."""

    step: int
    """From one value to the next."""
    divisor: int
    """Of the index at the group's first value."""


def motion(access: Access, variable: SSAValue, width: int = 1, varying: Container[SSAValue] = ()) -> Motion | None:
    """For groups of `width` values that start at its multiples; None if the step is not one constant.

    The `varying` values change within a group in unknown ways. With a width of 1 the step is only the usual one:
    that of `i % 8` is 1, and that of `i / 8` is 0.
    """

    def visit(expr: Expr) -> Motion | None:
        match expr:
            case Var(position) if access.variables[position] is variable:
                return Motion(1, width)
            case Var(position):
                return None if access.variables[position] in varying else Motion(0, 1)
            case Cast(_, operand):
                return visit(operand)
            case Binary(_, left, right):
                sides = visit(left), visit(right)
                return None if sides[0] is None or sides[1] is None else _combine(expr, sides[0], sides[1], width)
            case _:
                return Motion(0, expr)

    return visit(access.index.data)


def _combine(expr: Binary, left: Motion, right: Motion, width: int) -> Motion | None:
    common = math.gcd(left.divisor, right.divisor)
    still = left.step == right.step == 0
    stays_in_one_period = left.step == 1 and common % width == 0
    match expr:
        case Binary("+", _, _):
            return Motion(left.step + right.step, common)
        case Binary("-", _, _):
            return Motion(left.step - right.step, common)
        case Binary("*", _, int(factor)) | Binary("*", int(factor), _):
            return Motion((left.step + right.step) * factor, left.divisor * right.divisor)
        case Binary("*", _, _) if still:
            return Motion(0, left.divisor * right.divisor)
        case Binary("/", _, _) if still or stays_in_one_period:
            return Motion(0, 1)
        case Binary("%", _, _) if still or stays_in_one_period:
            return Motion(left.step, common)
        case _:
            return Motion(0, common) if still else None


def step(access: Access, variable: SSAValue) -> int | None:
    """How many elements the access usually moves by when `variable` grows by one."""
    found = motion(access, variable)
    return None if found is None else abs(found.step)


def accesses(ops: Iterable[Operation]) -> list[Access]:
    """The loads and stores of global memory in `ops`, at any depth, in order."""
    nested = (inner for op in ops for inner in op.walk())
    return [op for op in nested if isinstance(op, Access) and not isinstance(op.buffer.owner, kernel.ScratchOp)]


def written(ops: Iterable[Operation]) -> set[SSAValue]:
    return {access.buffer for access in accesses(ops) if isinstance(access, kernel.StoreOp)}


def static_extents(loop: Loop) -> tuple[int, ...] | None:
    constants = tuple(extent for extent in loop.extents.data if isinstance(extent, int))
    return constants if len(constants) == len(loop.extents.data) else None


def point_count(loop: Loop) -> int:
    """Of a loop with static extents."""
    return math.prod(static_extents(loop) or ())


class Vectorised(NamedTuple):
    """A loop's body, split for a thread that takes a group of consecutive points."""

    once: list[Operation]
    """Ops with one result for the whole group."""
    vectors: list[Access]
    """Accesses that are contiguous and aligned: each is one instruction for the group."""


def vectorise(loop: Loop, width: int) -> Vectorised:
    """`width` divides the loop's last extent, and is above 1."""
    block = loop.body.block
    variable = block.args[-1]
    stored = {op.buffer for op in loop.walk() if isinstance(op, kernel.StoreOp)}
    varying: set[SSAValue] = set()
    once: list[Operation] = []
    contiguous: list[Access] = []
    for op in block.ops:
        if isinstance(op, Access):
            moved = None if isinstance(op.buffer.owner, kernel.ScratchOp) else motion(op, variable, width, varying)
            if moved and moved.step == 1 and moved.divisor % width == 0:
                contiguous.append(op)
            is_uniform = moved is not None and moved.step == 0 and op.buffer not in stored
        else:
            is_scalar = isinstance(op, kernel.ConstantOp | kernel.ApplyOp | kernel.IndexOp | kernel.DeviceIdOp)
            is_uniform = is_scalar and not any(value is variable or value in varying for value in op.operands)
        if is_uniform:
            once.append(op)
        else:
            varying.update(op.results)
    return Vectorised(once, [op for op in contiguous if op.buffer not in stored or _may_move(op, loop, contiguous)])


def _may_move(access: Access, loop: Loop, contiguous: list[Access]) -> bool:
    """Vector loads go before the body and vector stores after it. Does that keep this buffer's accesses in order?"""
    *earlier, last = (other for other in accesses([loop]) if other.buffer is access.buffer)
    return last in contiguous and all(other in contiguous and isinstance(other, kernel.LoadOp) for other in earlier)
