"""The one kernel that the runtime adds to a program's own. It lets collectives move only contiguous pieces."""

from shardpass.codegen.gpu.schedule import THREADS
from shardpass.codegen.gpu.writer import Writer

REGROUP_KERNELS = {16: "regroup.ui32x4", 4: "regroup.ui32", 1: "regroup.ui8"}
"""By the bytes in a unit. Each takes (source, target, outer, middle, inner), the last three as i64."""


def write_regroup(writer: Writer) -> None:
    """Copies an array of [outer][middle][inner] units to one of [middle][outer][inner]."""
    first, stride = f"(ui64)block * {THREADS} + thread", f"(ui64){writer.language.block_count} * {THREADS}"
    with writer.scope(f"for (ui64 at = {first}; at < outer * middle * inner; at += {stride})"):
        writer.line("const ui64 run = at / inner;")
        writer.line("target[at] = source[(run % outer * middle + run / outer) * inner + at % inner];")
