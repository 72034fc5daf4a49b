"""Compiles LLVM text to machine code, through the disk cache, and loads it into this process."""

import functools
import sys
import time
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import llvmlite.binding as llvm

from shardpass.codegen.llvm import Target, target_for
from shardpass.codegen.llvm.library import Definition, module_text
from shardpass.runtime.cache import cached

_MODULE_CHARACTERS = 100_000  # enough to spread LLVM's cost for each module, and little enough to show progress
_QUIET_SECONDS = 1.0


class Processor(NamedTuple):
    """In LLVM's terms."""

    triple: str
    name: str
    features: str

    @property
    def target(self) -> Target:
        return target_for(self.triple, {feature[1:] for feature in self.features.split(",") if feature[:1] == "+"})

    def machine(self, optimise: bool) -> llvm.TargetMachine:
        target = llvm.Target.from_triple(self.triple)
        return target.create_target_machine(
            self.name, self.features, opt=int(optimise), reloc="pic", codemodel="small", jit=True
        )


@functools.cache
def host() -> Processor:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    try:
        features = llvm.get_host_cpu_features().flatten()
    except RuntimeError:  # LLVM cannot list them everywhere; the processor's name then implies them
        features = ""
    return Processor(llvm.get_process_triple(), llvm.get_host_cpu_name(), features)


def compile_module(text: str, processor: Processor, optimise: bool) -> bytes:
    """An object file."""

    def build() -> bytes:
        with llvm.create_context() as context, llvm.parse_assembly(text, context) as module:
            machine = processor.machine(optimise)
            module.triple, module.data_layout = processor.triple, str(machine.target_data)
            return machine.emit_object(module)

    return cached([str(llvm.llvm_version_info), *processor, str(optimise), text], build)


class Code:
    """Loaded functions. They stay in memory as long as this object does."""

    def __init__(self, definitions: Sequence[Definition]) -> None:
        processor = host()
        self._engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), processor.machine(optimise=False))
        for batch in _with_progress(list(_batches(definitions))):
            self._engine.add_object_file(
                llvm.ObjectFileRef.from_data(compile_module(module_text(batch), processor, batch[0].is_hot))
            )
        self._engine.finalize_object()
        self.addresses = {name: self._engine.get_function_address(name) for name, *_ in definitions}


def _batches(definitions: Sequence[Definition]) -> Iterator[list[Definition]]:
    for is_hot in (True, False):
        batch, size = list[Definition](), 0
        for definition in (definition for definition in definitions if definition.is_hot == is_hot):
            batch.append(definition)
            size += len(definition.text)
            if size > _MODULE_CHARACTERS:
                yield batch
                batch, size = [], 0
        if batch:
            yield batch


def _with_progress(batches: Sequence[list[Definition]]) -> Iterator[list[Definition]]:
    """Shows a bar on a terminal, once the work has proved slow."""
    start = time.monotonic()
    for done, batch in enumerate(batches):
        if time.monotonic() - start > _QUIET_SECONDS and sys.stderr.isatty():
            from rich.console import Console  # slow to import, and seldom needed
            from rich.progress import track

            yield from track(batches[done:], "Compiling kernels", console=Console(stderr=True), transient=True)
            return
        yield batch
