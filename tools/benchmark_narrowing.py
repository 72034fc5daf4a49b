"""Runs an i8 tensor of over 2^31 elements on one device and on two, and reports what index narrowing gains.

    python tools/benchmark_narrowing.py            # needs about 10 GiB of memory
    python tools/benchmark_narrowing.py --small    # leaves out the huge tensor

Each program is lowered with narrowing and without. Both versions are checked against NumPy, then timed in turn.
"""

import argparse
import sys
import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

import shardpass
import shardpass.frontend as xp
from shardpass.lowering.narrowing import wide_kernels
from shardpass.passes import Lower


class Case(NamedTuple):
    name: str
    function: Callable
    """Works on NumPy arrays as well as on traced tensors."""
    shape: tuple[int, ...]
    dtype: type
    devices: int = 1
    repeats: int = 30


def mirror(x):
    return x - x[:, ::-1]


HUGE = [Case(f"i8, 65536 x 32800, {count} dev.", mirror, (65536, 32800), np.int8, count, 2) for count in (1, 2)]
SMALL = [
    Case("f32 elementwise", lambda x: x * x + x, (1024, 1024), np.float32),
    Case("f32 row sums", lambda x: x.sum(axis=1), (1024, 1024), np.float32),
    Case("f32 transpose", lambda x: x.T + 1, (1024, 1024), np.float32),
    Case("f32 div and mod", lambda x: x.T.reshape(x.shape) + x, (1001, 1003), np.float32),
]


def draw(case):
    """Small whole numbers, so that every result is exact. The period is odd, so that a wrapped index would show."""
    period = np.random.default_rng(0).integers(-60, 60, 1_000_003).astype(case.dtype)
    return np.resize(period, case.shape)


def compiled(case, x, narrow):
    """The program, and whether one of its kernels cannot be narrowed."""
    module = xp.trace(case.function, x, mesh={"x": case.devices}, in_shardings=[("x",)])
    shardpass.apply(module, "shardpass-partition")
    shardpass.apply(module, Lower(narrow_indices=narrow))
    return shardpass.compile(module), bool(wide_kernels(module))


def best_seconds(case, program, x, expected):
    placed = program.place(x)
    (found,) = program.fetch(program.run(placed))
    if not all(map(np.array_equal, np.array_split(found, 64), np.array_split(expected, 64))):
        sys.exit(f"{case.name}: the result is wrong")
    del found
    times = []
    for _ in range(case.repeats):
        start = time.perf_counter()
        program.run(placed)
        times.append(time.perf_counter() - start)
    return min(times)


def report(case):
    x = draw(case)
    expected = case.function(x)
    program, must_stay_wide = compiled(case, x, narrow=False)
    wide = best_seconds(case, program, x, expected)
    if must_stay_wide:
        print(f"| {case.name} | {wide * 1e3:.2f} | stays i64 | |")
        return
    program, _ = compiled(case, x, narrow=True)
    narrow = best_seconds(case, program, x, expected)
    print(f"| {case.name} | {wide * 1e3:.2f} | {narrow * 1e3:.2f} | {wide / narrow:.2f} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--small", action="store_true", help="leave out the tensor of over 2^31 elements")
    cases = SMALL if parser.parse_args().small else HUGE + SMALL
    print("| Program | i64, ms | Narrowed, ms | Speed-up |\n|---|---|---|---|")
    for case in cases:
        report(case)


if __name__ == "__main__":
    main()
