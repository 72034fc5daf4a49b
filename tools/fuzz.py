"""Runs random sharded programs, and compares each with its unsharded reference.

python tools/fuzz.py --count 1000 --seed 7 --backend cpu
"""

import argparse
import contextlib
import io
import sys
import traceback
from pathlib import Path

import numpy as np

import shardpass
from random_programs import OPS, random_program

ONE_PASS_AT_A_TIME = (
    "sdy-propagation-pipeline",
    "sdy-insert-explicit-reshards",
    "sdy-reshard-to-collectives",
    "sdy-convert-global-to-local",
)


def check(text, inputs, backend="numpy", passes=("shardpass-partition",)):
    """Raises unless the results are equal. The program is printed and read again after every pass."""
    expected = shardpass.compile(text, backend="reference")(*inputs)
    for name in passes:
        module = shardpass.parse(text)
        shardpass.apply(module, name)
        text = shardpass.to_text(module)
    for got, want in zip(shardpass.compile(text, backend=backend)(*inputs), expected, strict=True):
        np.testing.assert_array_equal(got, want, strict=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--count", type=int, default=300)
    parser.add_argument("--backend", default="numpy")
    parser.add_argument("--ops", nargs="+", choices=OPS, default=list(OPS), metavar="OP", help="use only these ops")
    parser.add_argument("--stepwise", action="store_true", help="run the sdy passes in place of shardpass-partition")
    parser.add_argument("--save", type=Path, metavar="DIR", help="keep the failing programs here")
    options = parser.parse_args()
    failures = 0
    for index in range(options.count):
        text, inputs = random_program(f"{options.seed}/{index}", options.ops)
        try:
            with contextlib.redirect_stderr(io.StringIO()):
                check(text, inputs, options.backend, *[ONE_PASS_AT_A_TIME] * options.stepwise)
        except Exception as error:
            failures += 1
            place = traceback.extract_tb(error.__traceback__)[-1]
            print(f"{index}: {Path(place.filename).name}:{place.lineno}: {' '.join(str(error).split())[:200]}")
            if options.save:
                options.save.mkdir(parents=True, exist_ok=True)
                (options.save / f"{options.seed}-{index}.mlir").write_text(text)
    print(f"{options.count - failures} of {options.count} programs are right")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
