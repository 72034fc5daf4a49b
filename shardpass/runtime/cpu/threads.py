"""Runs a table on the calling thread, with the help of a thread for each other core."""

import ctypes
import functools
import os
import queue
import threading
from collections.abc import Callable, Sequence

import numpy as np

from .scheduler import STATE_WORDS, Header, State
from .table import Integers

_Work = ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * 7)  # ctypes releases the GIL for the call

_CALLER_CYCLES = 50_000_000  # after which the calling thread returns to Python, where Ctrl-C can reach it
_HELPER_CYCLES = 1 << 62


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class _Helpers:
    """Threads that all programs share. A run never waits for one, so they may be busy with another."""

    def __init__(self) -> None:
        self.forget()

    def forget(self) -> None:
        self._tasks, self._count, self._lock = queue.SimpleQueue[Callable[[], object]](), 0, threading.Lock()

    def offer(self, tasks: Sequence[Callable[[], object]], threads: int) -> None:
        """Starts helpers until there are `threads`. The caller must be able to do the tasks' work itself."""
        with self._lock:
            while self._count < threads:
                threading.Thread(target=self._serve, name="shardpass-cpu", daemon=True).start()
                self._count += 1
        for task in tasks:
            self._tasks.put(task)

    def _serve(self) -> None:
        while True:
            self._tasks.get()()


HELPERS = _Helpers()
os.register_at_fork(after_in_child=HELPERS.forget)  # a child inherits no threads


class _Run:
    """What a thread needs in order to join a run. While one may still be inside, it keeps that alive."""

    def __init__(self, work: int, table: Integers, positions: Sequence[int], code: object, memory: object) -> None:
        devices, length = table.shape
        self.state = np.zeros((devices + 1, STATE_WORDS), np.int64)
        records = np.arange(devices) * length + positions
        chunks = table.take(records + Header.CHUNKS)
        self.state[1:, State.TICKET] = records << 32 | chunks
        self.state[0, State.RUNNING] = np.count_nonzero(chunks)
        self.memory, self._held = memory, (code, table)
        self._work, self._arguments = _Work(work), (self.state.ctypes.data, table.ctypes.data, devices)

    def join(self, thread: int, threads: int, scratch: int, budget: int) -> None:
        devices = self._arguments[2]
        first, stop = thread * devices // threads, (thread + 1) * devices // threads
        self._work(*self._arguments, first, max(stop - first, 1), scratch, budget)


def run_until_halted(
    work: int, table: Integers, positions: Sequence[int], scratches: Sequence[int], code: object, memory: object
) -> list[int]:
    """Runs each device from its position in the table, on a thread for each scratch area. Gives where each halted.

    `code` and `memory` own what the table points to.
    """
    run, threads = _Run(work, table, positions, code, memory), len(scratches)
    try:
        joins = [functools.partial(run.join, at, threads, scratches[at], _HELPER_CYCLES) for at in range(1, threads)]
        HELPERS.offer(joins, len(joins))
        while run.state[0, State.RUNNING] > 0:
            run.join(0, threads, scratches[0], _CALLER_CYCLES)
    except BaseException:
        run.state[0, State.RUNNING] = 0  # each helper leaves after its chunk, and the last lets go of the memory
        raise
    run.memory = None  # a late helper will find nothing to do, so it should not keep the memory from its pool
    return ((run.state[1:, State.TICKET] >> 32) % table.shape[1]).tolist()
