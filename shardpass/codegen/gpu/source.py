"""Puts the kernels of a program into one source file, and says how to launch each."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from xdsl.dialects.builtin import ModuleOp

from shardpass.codegen.gpu import teams
from shardpass.codegen.gpu.access import Loop, written
from shardpass.codegen.gpu.languages import Language
from shardpass.codegen.gpu.matmul import write_product
from shardpass.codegen.gpu.points import write_points, write_transposed
from shardpass.codegen.gpu.regroup import REGROUP_KERNELS, write_regroup
from shardpass.codegen.gpu.schedule import THREADS, Points, Product, Schedule, Teams, Transposed, ceil_div, choose
from shardpass.codegen.gpu.writer import Writer
from shardpass.text.diagnostics import error_at
from shardpass_dialects import kernel
from shardpass_dialects.elements import BY_NAME, I64, Element

_MOST_STRIDING_BLOCKS = 4096
_MOST_BLOCKS = 2**31 - 1


class Stage(NamedTuple):
    """One function of the source, launched on a one-dimensional grid."""

    name: str
    threads: int
    blocks: int | None
    """None for a kernel that strides over its points, and so is right on any grid."""

    def grid(self, work: int) -> int:
        """The blocks to launch, given a guess at the number of points."""
        if self.blocks is not None:
            return self.blocks
        return min(max(ceil_div(work, self.threads), 1), _MOST_STRIDING_BLOCKS)


class Kernel(NamedTuple):
    """Its stages run in turn. Each takes the buffers, any workspace, the integers, and the device's id if used."""

    stages: tuple[Stage, ...]
    integers: tuple[Element, ...]
    workspace_bytes: int = 0
    uses_device_id: bool = False


class Source(NamedTuple):
    text: str
    kernels: dict[str, Kernel]
    """By symbol. A module with collectives also has the `REGROUP_KERNELS`."""
    uses_f64: bool


def render(module: ModuleOp, language: Language) -> Source:
    kernels: dict[str, Kernel] = {}
    functions: list[str] = []
    for op in module.ops:
        if isinstance(op, kernel.FuncOp):
            # Numbered, since a symbol may hold any character, or be the name of a library function.
            name = f"k{len(kernels)}_{re.sub('[^A-Za-z0-9]', '_', op.sym_name.data)[:40]}"
            kernels[op.sym_name.data] = _render_kernel(op, name, language, functions)
    if any(isinstance(op, kernel.CollectiveOp) for op in module.walk()):
        for name in REGROUP_KERNELS.values():
            kernels[name] = _render_regroup(name, language, functions)
    body = "\n\n".join(functions)
    uses_f64 = bool(re.search(r"\bf64", body))
    prelude = [language.prelude, *([language.f64_prelude] if uses_f64 else []), *_vector_types(body)]
    return Source("\n".join([*prelude, "", body, ""]), kernels, uses_f64)


def _vector_types(body: str) -> list[str]:
    """Aligned structures, which compilers move with one instruction."""
    types: list[str] = []
    for element, width in sorted(set(re.findall(r"\b(u?[if]\d+)x(\d+)\b", body))):
        alignment = f"__attribute__((aligned({BY_NAME[element].bytes * int(width)})))"
        types.append(f"typedef struct {alignment} {{ {element} at[{width}]; }} {element}x{width};")
    return types


def _render_kernel(func: kernel.FuncOp, name: str, language: Language, functions: list[str]) -> Kernel:
    *scalars, root = (op for op in func.body.ops if not isinstance(op, kernel.YieldOp))
    if not isinstance(root, kernel.ParallelOp | kernel.MatmulOp):
        raise error_at(func, "a kernel must end in kernel.parallel or kernel.matmul")
    schedule = choose(root)
    parts, workspace_bytes = [None], 0
    if isinstance(schedule, Teams) and isinstance(root, kernel.ParallelOp):
        parts, workspace_bytes = teams.stages_of(root, schedule), teams.workspace_bytes(root, schedule)

    names = {argument: f"a{argument.index}" for argument in func.body.block.args}
    stored = written([root])
    buffers = {
        name: f"{'' if argument in stored else 'const '}{kernel.buffer_of(argument).element.name}"
        for argument, name in names.items()
        if isinstance(argument.type, kernel.BufferType)
    }
    integers = {name: kernel.scalar_of(argument) for argument, name in names.items() if name not in buffers}
    uses_device_id = any(isinstance(op, kernel.DeviceIdOp) for op in func.walk())
    buffers |= {"workspace": "ui8"} if workspace_bytes else {}
    values = [f"{element.name} {name}" for name, element in integers.items()] + ["ui32 device"] * uses_device_id

    stages: list[Stage] = []
    for number, part in enumerate(parts):
        writer = Writer(language)
        writer.names.update(names.items())
        writer.ops(scalars)
        threads, blocks = _write(writer, root, schedule, part)
        if blocks and blocks > _MOST_BLOCKS:
            raise error_at(func, f"this kernel needs {blocks} blocks, and a GPU launches at most {_MOST_BLOCKS}")
        if blocks != 0:
            stages.append(Stage(f"{name}_stage{number}" if number else name, threads, blocks))
            # Only a kernel with integer parameters can be a collective's `combine`, whose buffers may overlap.
            functions.append(_function(writer, stages[-1], buffers, values, may_overlap=bool(integers)))
    return Kernel(tuple(stages), tuple(integers.values()), workspace_bytes, uses_device_id)


def _write(
    writer: Writer, root: kernel.ParallelOp | kernel.MatmulOp, schedule: Schedule, part: Loop | None
) -> tuple[int, int | None]:
    """Writes the loops, and gives the threads in a block and the number of blocks."""
    match root, schedule:
        case kernel.MatmulOp(), Product():
            return THREADS, write_product(writer, root, schedule)
        case kernel.ParallelOp(), Teams():
            return schedule.size * schedule.per_block, teams.write_teams(writer, root, schedule, part)
        case kernel.ParallelOp(), Transposed():
            return THREADS, write_transposed(writer, root, schedule)
        case kernel.ParallelOp(), Points():
            return schedule.threads, write_points(writer, root, schedule)
    raise AssertionError(schedule)


def _render_regroup(name: str, language: Language, functions: list[str]) -> Kernel:
    unit, stage, writer = name.removeprefix("regroup_"), Stage(name, THREADS, None), Writer(language)
    write_regroup(writer)
    buffers, values = {"source": f"const {unit}", "target": unit}, ["i64 outer", "i64 middle", "i64 inner"]
    functions.append(_function(writer, stage, buffers, values, may_overlap=False))
    return Kernel((stage,), (I64, I64, I64))


def _function(writer: Writer, stage: Stage, buffers: dict[str, str], values: Sequence[str], may_overlap: bool) -> str:
    """`buffers` has the type that each parameter points to."""
    language = writer.language
    restrict = "" if may_overlap else language.restrict
    fields = [
        {"name": name, "pointer": language.pointer.format(type=type_), "restrict": restrict}
        for name, type_ in buffers.items()
    ]
    parameters = [*(language.buffer_parameters.format_map(field) for field in fields), *values]
    bindings = [f"  {language.buffer_binding.format_map(field)}" for field in fields if language.buffer_binding]
    return "\n".join(
        [
            language.kernel.format(threads=stage.threads),
            f"{stage.name}({', '.join(parameters)}) {{",
            *bindings,
            f"  const ui32 thread = {language.thread_id}, block = {language.block_id};",
            *writer.lines,
            "}",
        ]
    )
