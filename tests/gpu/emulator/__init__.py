"""Runs the `cuda` backend with no GPU: the real cuda-core, over a stand-in driver, on kernels that g++ compiled."""

import ctypes
import re
import subprocess
from pathlib import Path

_HERE = Path(__file__).parent
_KERNEL = re.compile(r"__launch_bounds__\((\d+)\)\n(\w+)\((.*?)\) \{\n(.*?)\n\}", re.DOTALL)
# What C leaves undefined, a GPU may do in any way, so it stops the test.
_TRAPS = ["-fsanitize=undefined,float-cast-overflow", "-fsanitize-undefined-trap-on-error"]
_GXX = ["g++", "-std=c++17", "-shared", "-fPIC", "-ffp-contract=off", "-fno-strict-aliasing", "-w"]


def install(folder):
    """Makes this process's `cuda` backend an emulated one, for good. It must not have used CUDA yet."""
    library = Path(folder, "libcuda.so.1")
    if not library.exists():
        subprocess.run([*_GXX, _HERE / "libcuda.cpp", f"-Wl,-soname,{library.name}", "-o", library], check=True)
    ctypes.CDLL(str(library), ctypes.RTLD_GLOBAL)

    from shardpass.runtime.gpu import cuda

    cuda.compile_cubin = lambda text, arch: bytes(_compile(text, Path(folder)))


def _compile(text, folder):
    library = folder / f"kernels{hash(text)}.so"
    if not library.exists():
        source = "\n".join([text, _DESCRIPTION, *(_describe(*match.groups()) for match in _KERNEL.finditer(text))])
        command = [*_GXX, *_TRAPS, "-include", _HERE / "device.h", "-x", "c++", "-", "-o", library]
        subprocess.run(command, input=source, text=True, check=True)
    return library


_DESCRIPTION = "struct Kernel { void (*call)(void**); const char* parameters; unsigned threads; bool has_barrier; };"


def _describe(threads, name, parameters, body):
    """What a cubin would tell the driver about a kernel."""
    types = [parameter.replace("__restrict__", "").rsplit(maxsplit=1)[0] for parameter in parameters.split(",")]
    sizes = "".join("*" if "*" in type_ else str(int(type_.strip(" ui")) // 8) for type_ in types)
    arguments = ", ".join(f"*({type_}*)p[{position}]" for position, type_ in enumerate(types))
    fields = f'[](void** p) {{ {name}({arguments}); }}, "{sizes}", {threads}, {int("__syncthreads" in body)}'
    return f'extern "C" {{ Kernel describe_{name} = {{{fields}}}; }}'
