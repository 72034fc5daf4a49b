"""Runs kernels that are written in the dialect's text, for any target's tile sizes, on this processor."""

import numpy as np

import shardpass
from shardpass.codegen.cpu import TARGETS
from shardpass.runtime.cpu.backend import CpuExecutable
from shardpass.runtime.cpu.llvm import host
from shardpass_dialects.elements import BY_DTYPE


def _buffer(array):
    return f"!kernel.buffer<{BY_DTYPE[array.dtype].name}, {array.size}>"


def _tensors(arrays):
    return ", ".join(f"tensor<{''.join(f'{n}x' for n in a.shape)}{BY_DTYPE[a.dtype].name}>" for a in arrays)


def kernel_module(body, inputs, outputs):
    """One launch of a kernel whose parameters are named after the keys of `inputs` and `outputs`."""
    arrays = inputs | outputs
    parameters = ", ".join(f"%{name}: {_buffer(array)}" for name, array in arrays.items())
    return shardpass.parse(f"""
        module attributes {{shardpass.devices = 1 : i64}} {{
          kernel.func @tested({parameters}) {{ {body} }}
          kernel.program @main({parameters}) arena 0
              : ({_tensors(inputs.values())}) -> ({_tensors(outputs.values())}) {{
            kernel.launch @tested({", ".join(f"%{name}" for name in arrays)})
          }}
        }}""")


def run_kernel(body, inputs, outputs, target="avx512"):
    """Gives arrays like `outputs`. LLVM splits or widens the target's vectors to fit this processor."""
    target = TARGETS[target]._replace(architecture=host().target.architecture)
    executable = CpuExecutable(kernel_module(body, inputs, outputs), "main", [0], None, target)
    [results] = executable.run([[executable.upload(np.asarray(array), [0])[0] for array in inputs.values()]])
    return [executable.download(result) for result in results]
