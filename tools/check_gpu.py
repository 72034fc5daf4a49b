"""Checks every example on a GPU, and times the benchmarks beside JAX on the same GPU.

    pip install 'jax[cuda12]==0.10.2'
    python tools/check_gpu.py [FILE...] [--backend cuda|opencl] [--only check|benchmark]

Each program is checked against the reference backend, with its mesh spread over the GPUs present. For the timings both
sides run it unsharded on the first GPU, since JAX cannot put several devices on one. The exit status is 1 if a check
fails, or if a workload with no matrix product takes over 1.2 times XLA's time.
"""

import argparse
import contextlib
import io
import os
import statistics
import sys
from pathlib import Path

from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr

import shardpass
from benchmark import PROGRAMS, draw_inputs, read_workload, seconds
from shardpass.cli import run
from shardpass.runtime.backend import find_backend
from shardpass_dialects import sdy

ROOT = Path(__file__).resolve().parents[1]
CHECKED = [ROOT / "examples", PROGRAMS.with_name("models"), PROGRAMS.with_name("reports"), PROGRAMS]
TARGET = 1.2
ROUNDS = 51


def check(paths, backend):
    failures = 0
    for path in paths:
        with contextlib.redirect_stdout(io.StringIO()):
            failed = run.main([str(path), "--backend", backend, "--check"]) != 0
        print(f"{'FAILED' if failed else 'ok':6} {path.stem}", flush=True)
        failures += failed
    print(f"{len(paths) - failures} of {len(paths)} programs match the reference\n")
    return failures == 0


def unsharded(text):
    module = shardpass.parse(text)
    module.attributes.clear()
    for op in list(module.walk()):
        op.attributes.pop("sdy.sharding", None)
        for name in op.properties.keys() & {"arg_attrs", "res_attrs"}:
            op.properties[name] = ArrayAttr([DictionaryAttr({})] * len(op.properties[name]))
        if isinstance(op, sdy.ShardingConstraintOp | sdy.MeshOp):
            for result, operand in zip(op.results, op.operands, strict=True):
                result.replace_all_uses_with(operand)
            op.parent.erase_op(op)
    return shardpass.to_text(module)


def median_step(program, inputs):
    placed = program.place(*inputs)
    program.run(placed)
    return statistics.median(seconds(lambda: program.run(placed)) for _ in range(ROUNDS))


def compare(paths, backend):
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # or JAX takes most of the GPU's memory
    import jax

    from xla_peer import XlaProgram

    device = jax.devices()[0]
    print(f"| Program | {backend}, ms | XLA on {device.device_kind}, ms | Ratio | Target |\n|---|---|---|---|---|")
    missed = False
    for path in paths:
        workload = read_workload(path)
        text, inputs = unsharded(workload.text), draw_inputs(workload)
        ours = median_step(shardpass.compile(text, backend), inputs)
        theirs = median_step(XlaProgram(text, 1, [shape for shape, _ in workload.results]), inputs)
        verdict = ""
        if device.platform == "gpu" and not workload.multiply_adds:
            verdict = "met" if ours <= TARGET * theirs else "MISSED"
        print(f"| {path.stem} | {1e3 * ours:.3f} | {1e3 * theirs:.3f} | {ours / theirs:.2f} | {verdict} |", flush=True)
        missed |= verdict == "MISSED"
    if device.platform != "gpu":
        print("JAX found no GPU, so these times say nothing about the target; install jax[cuda12]", file=sys.stderr)
    return device.platform == "gpu" and not missed


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("files", nargs="*", type=Path, help="by default, all examples and test programs")
    parser.add_argument("--backend", choices=["cuda", "opencl"], default="cuda")
    parser.add_argument("--only", choices=["check", "benchmark"])
    options = parser.parse_args()
    try:
        print(*find_backend(options.backend).list_devices(), "", sep="\n")
    except shardpass.Error as error:
        sys.exit(str(error))

    def programs(*folders):
        return options.files or [path for folder in folders for path in sorted(folder.glob("*.mlir"))]

    is_right = options.only == "benchmark" or check(programs(*CHECKED), options.backend)
    is_fast = options.only == "check" or compare(programs(PROGRAMS), options.backend)
    return 0 if is_right and is_fast else 1


if __name__ == "__main__":
    sys.exit(main())
