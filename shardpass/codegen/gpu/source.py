"""Puts the kernels of a program into one source file, and says how to launch each."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue

from shardpass.codegen.gpu import teams
from shardpass.codegen.gpu.access import Loop, written
from shardpass.codegen.gpu.languages import Language
from shardpass.codegen.gpu.matmul import write_product
from shardpass.codegen.gpu.points import write_points, write_transposed
from shardpass.codegen.gpu.regroup import REGROUP_KERNELS, write_regroup
from shardpass.codegen.gpu.schedule import (
    THREADS,
    Points,
    Product,
    Schedule,
    Teams,
    Transposed,
    ceil_div,
    choose,
    needing_barrier,
)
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


class _Parameters(NamedTuple):
    buffers: dict[str, str]
    """The type that each points to, by name."""
    values: Sequence[str]
    restrict: bool = True


def render(module: ModuleOp, language: Language) -> Source:
    rendered: dict[str, tuple[Kernel, list[str]]] = {}
    for op in module.ops:
        if isinstance(op, kernel.FuncOp):
            # Numbered, since a symbol may hold any character, or be the name of a library function.
            name = f"k{len(rendered)}_{re.sub('[^A-Za-z0-9]', '_', op.sym_name.data)[:40]}"
            rendered[op.sym_name.data] = _render_kernel(op, name, language)
    if any(isinstance(op, kernel.CollectiveOp) for op in module.walk()):
        rendered |= {name: _render_regroup(name, language) for name in REGROUP_KERNELS.values()}
    body = "\n\n".join(function for _, functions in rendered.values() for function in functions)
    uses_f64 = bool(re.search(r"\bf64", body))
    prelude = [language.prelude, *([language.f64_prelude] if uses_f64 else []), *_vector_types(body)]
    kernels = {symbol: described for symbol, (described, _) in rendered.items()}
    return Source("\n".join([*prelude, "", body, ""]), kernels, uses_f64)


def _vector_types(body: str) -> list[str]:
    """Aligned structures, which compilers move with one instruction."""
    types: list[str] = []
    for element, width in sorted(set(re.findall(r"\b(u?[if]\d+)x(\d+)\b", body))):
        alignment = f"__attribute__((aligned({BY_NAME[element].bytes * int(width)})))"
        types.append(f"typedef struct {alignment} {{ {element} at[{width}]; }} {element}x{width};")
    return types


def _render_kernel(func: kernel.FuncOp, name: str, language: Language) -> tuple[Kernel, list[str]]:
    *scalars, root = (op for op in func.body.ops if not isinstance(op, kernel.YieldOp))
    assert isinstance(root, kernel.ParallelOp | kernel.MatmulOp)
    schedule, arguments, stored = choose(root), func.body.block.args, written([root])
    names: dict[SSAValue, str] = {argument: f"a{argument.index}" for argument in arguments}
    buffers = {
        names[argument]: f"{'' if argument in stored else 'const '}{kernel.buffer_of(argument).element.name}"
        for argument in arguments
        if isinstance(argument.type, kernel.BufferType)
    }
    integers = {names[argument]: kernel.scalar_of(argument) for argument in arguments[len(buffers) :]}
    values = [f"{element.name} {name}" for name, element in integers.items()]
    if uses_device_id := any(isinstance(op, kernel.DeviceIdOp) for op in func.walk()):
        values.append("ui32 device")
    if workspace_bytes := teams.workspace_bytes(schedule) if isinstance(schedule, Teams) else 0:
        buffers["workspace"] = "ui8"
    # A collective's `combine`, which has an integer parameter, gets buffers that overlap. And a compiler may move
    # an access through a restricted pointer across a barrier.
    restrict = not integers and not (isinstance(schedule, Teams) and needing_barrier(schedule.root))

    stages: list[Stage] = []
    functions: list[str] = []
    for number, part in enumerate(teams.stages_of(schedule) if isinstance(schedule, Teams) else [None]):
        writer = Writer(language, names)
        writer.ops(scalars)
        stage = Stage(f"{name}_stage{number}" if number else name, *_write(writer, schedule, part))
        if stage.blocks and stage.blocks > _MOST_BLOCKS:
            raise error_at(func, f"this kernel needs {stage.blocks} blocks, and a GPU launches at most {_MOST_BLOCKS}")
        if stage.blocks != 0:
            stages.append(stage)
            functions.append(_function(writer, stage, _Parameters(buffers, values, restrict)))
    return Kernel(tuple(stages), tuple(integers.values()), workspace_bytes, uses_device_id), functions


def _write(writer: Writer, schedule: Schedule, part: Loop | None) -> tuple[int, int | None]:
    """Writes the loops, and gives the threads in a block and the number of blocks."""
    match schedule:
        case Product():
            return THREADS, write_product(writer, schedule)
        case Teams():
            return schedule.size * schedule.per_block, teams.write_teams(writer, schedule, part)
        case Transposed():
            return THREADS, write_transposed(writer, schedule)
        case Points():
            return schedule.threads, write_points(writer, schedule)


def _render_regroup(name: str, language: Language) -> tuple[Kernel, list[str]]:
    unit, stage, writer = name.rpartition(".")[2], Stage(name.replace(".", "_"), THREADS, None), Writer(language, {})
    write_regroup(writer)
    parameters = _Parameters({"source": f"const {unit}", "target": unit}, ["i64 outer", "i64 middle", "i64 inner"])
    return Kernel((stage,), (I64, I64, I64)), [_function(writer, stage, parameters)]


def _function(writer: Writer, stage: Stage, parameters: _Parameters) -> str:
    language = writer.language
    restrict = f" {language.restrict}" if parameters.restrict else ""
    fields = [
        {"name": name, "pointer": language.pointer.format(type=type_), "restrict": restrict}
        for name, type_ in parameters.buffers.items()
    ]
    declarations = [*(language.buffer_parameters.format_map(field) for field in fields), *parameters.values]
    bindings = [f"  {language.buffer_binding.format_map(field)}" for field in fields if language.buffer_binding]
    return "\n".join(
        [
            language.kernel.format(threads=stage.threads),
            f"{stage.name}({', '.join(declarations)}) {{",
            *bindings,
            f"  const ui32 thread = {language.thread_id}, block = {language.block_id};",
            *writer.lines,
            "}",
        ]
    )
