"""The native loop that runs every device's schedule.

A schedule is a table of 64-bit words, which holds one record for each step: a header, then the step's operands.
Each device has a ticket, which says what step it is at and how many chunks of that step nobody has taken yet. Any
thread may take a chunk from any device. The one that finishes a step's last chunk moves the ticket to the next step.

No thread ever blocks on a device. A device that waits for others is at a step that names itself as the next one, and
the thread goes on to another device. So any number of threads can run any number of devices, and can leave at any time.
"""

import functools
from collections.abc import Callable
from enum import IntEnum

from shardpass.codegen.cpu.function import Function
from shardpass.codegen.cpu.library import Step, word
from shardpass.codegen.cpu.values import BOOL, BYTE, I32, I64, POINTER, Scalar, Value


class Header(IntEnum):
    """The words that begin a record."""

    FUNCTION = 0
    CHUNKS = 1  # with none, the device halts
    CYCLES = 2  # of each chunk, roughly
    NEXT = 3  # the distance to the next record; a step of control flow writes it


class Barrier(IntEnum):
    """The rest of a barrier's record."""

    COUNT_ADDRESS = 4  # that of the COUNT of the group's first device
    SIZE = 5  # of the group
    AWAITED = 6  # the count at which this device may go on, or 0 while it is not waiting
    COUNT = 7  # of all arrivals so far


class State(IntEnum):
    """The words that a run's threads share. Each device has a row of them, after one for the run itself."""

    RUNNING = 0  # of the run: the devices that have not halted. The threads leave when it is not positive
    TICKET = 0  # of a device: the position of its record in the high half, and the chunks left in the low
    FINISHED = 1  # of a device: the chunks of its step that are done


STATE_WORDS = 16
"""In a row: enough that no two rows share a pair of cache lines."""

_SPINS, _YIELDS = 64, 4096  # rounds without work after which a thread yields its core, and then sleeps
_SLEEP_MICROSECONDS = 50
_IDLE_CYCLES = 20_000  # charged for such a round


def _read(address: Value) -> Value:
    return address.function.compute(f"load atomic i64, {address} acquire, align 8", I64)


def _add(address: Value, amount: int) -> Value:
    """Gives the sum."""
    return address.function.compute(f"atomicrmw add {address}, i64 {amount} acq_rel", I64) + amount


def _work() -> Function:
    """`(state, table, devices, first, owned, scratch, budget)`: works until all devices halt, or for `budget` cycles.

    A thread keeps to the `owned` devices from `first` on, whose data is in its caches, while they have work.
    """
    function = Function(POINTER, POINTER, I64, I64, I64, POINTER, I64)
    state, table, devices, first, owned, scratch, budget = function.parameters
    zero = function.constant(0, I64)

    def attempt(carried: list[Value]) -> tuple[Value, list[Value]]:
        distance, failures, spent = carried
        row = state.offset(((first + distance) % devices + 1) * STATE_WORDS, I64)
        cycles = _try_chunk(state, row, table, scratch)
        carried = function.branch(
            cycles > 0,
            lambda: [(distance < owned).select(distance, 0), zero, spent + cycles],
            lambda: [(distance + 1) % devices, failures + 1, spent + _idle(failures + 1, devices)],
        )
        return (_read(state.offset(State.RUNNING, I64)) > 0) & (carried[2] < budget), carried

    # A thread that arrives late finds nothing to do in a finished run, but must not start on a stopped one.
    function.when(_read(state) > 0, lambda: function.repeat([zero] * 3, attempt))
    return function


def _try_chunk(state: Value, row: Value, table: Value, scratch: Value) -> Value:
    """Runs a chunk of the device whose state is `row`. Gives its cycles, or 0 if the device got no further."""
    function, zero = state.function, state.function.constant(0, I64)
    ticket_address, finished_address = row.offset(State.TICKET, I64), row.offset(State.FINISHED, I64)
    ticket = _read(ticket_address)
    position, left = ticket >> 32, ticket & 0xFFFFFFFF

    def field(record: Value, name: Header, scalar: Scalar = I64) -> Value:
        return function.load(table.offset(record + name, I64), scalar)

    def claim() -> list[Value]:
        outcome = function.compute(f"cmpxchg {ticket_address}, {ticket}, {ticket - 1} acquire monotonic", I64)
        is_ours = function.compute(f"extractvalue {{i64, i1}} {outcome.name}, 1", BOOL)
        return function.branch(is_ours, run, lambda: [zero])

    def run() -> list[Value]:
        chunks, cycles = field(position, Header.CHUNKS), field(position, Header.CYCLES)
        operands = table.offset(position + len(Header), I64)
        function.call(field(position, Header.FUNCTION, POINTER), operands, chunks - left, chunks, scratch)
        return function.branch(_add(finished_address, 1).equals(chunks), lambda: advance(cycles), lambda: [cycles])

    def advance(cycles: Value) -> list[Value]:
        following = position + field(position, Header.NEXT)
        chunks = field(following, Header.CHUNKS)
        function.store(zero, finished_address)
        function.do(f"store atomic {following << 32 | chunks}, {ticket_address} release, align 8")
        function.when(chunks.equals(0), lambda: _add(state.offset(State.RUNNING, I64), -1))
        return [following.equals(position).select(0, cycles)]

    return function.branch(left > 0, claim, lambda: [zero])[0]


def _idle(failures: Value, devices: Value) -> Value:
    """After each round of the devices that found no work, backs off a little more. Gives the cycles to charge."""
    function, rounds = failures.function, failures / devices

    def call(name: str, *arguments: Value) -> None:
        callee = function.external(name, "i32", [argument.scalar for argument in arguments])
        function.compute(f"call i32 {callee.name}({', '.join(map(str, arguments))})", I32)

    def back_off() -> list[Value]:
        function.when(
            rounds < _YIELDS,
            lambda: call("sched_yield"),
            lambda: call("usleep", function.constant(_SLEEP_MICROSECONDS, I32)),
        )
        return [failures.like(_IDLE_CYCLES)]

    return function.branch((failures % devices).equals(0) & (rounds >= _SPINS), back_off, lambda: [failures.like(1)])[0]


def _go_to(step: Step, distance: Value) -> None:
    step.store(distance, step.operands.offset(Header.NEXT - len(Header), I64))


def _choose(scalar: Scalar) -> Function:
    """Operands: the address of an index, the last index, and for each index the distance to a record.

    An index that is out of range picks the last.
    """
    step = Step()
    index = step.load(word(step.operands, 0, POINTER), scalar).to(I64).minimum(word(step.operands, 1))
    _go_to(step, word(step.operands, index + 2))
    return step


def _barrier() -> Function:
    step = Step()
    record = step.operands.offset(-len(Header), I64)
    count, size = word(record, Barrier.COUNT_ADDRESS, POINTER), word(record, Barrier.SIZE)
    known = step.load(record.offset(Barrier.AWAITED, I64), I64)
    [awaited] = step.branch(known > 0, lambda: [known], lambda: [(_add(count, 1) + size - 1) / size * size])
    is_open = _read(count) >= awaited
    step.store(is_open.select(0, awaited), record.offset(Barrier.AWAITED, I64))
    _go_to(step, is_open.select(size.like(len(Header) + len(Barrier)), 0))
    return step


WORK, BARRIER = "shardpass.work", "shardpass.barrier"
CHOOSE_BY_FLAG, CHOOSE_BY_INDEX = "shardpass.flag", "shardpass.index"
ROUTINES: dict[str, Callable[[], Function]] = {
    WORK: _work,
    BARRIER: _barrier,
    CHOOSE_BY_FLAG: functools.partial(_choose, BYTE),
    CHOOSE_BY_INDEX: functools.partial(_choose, Scalar("unsigned", 32)),
}
