"""Makes old releases of PoCL work on processors that are newer than they are.

PoCL asks its LLVM for the name of the processor. For one that it does not know, such as Zen 5, LLVM answers "generic",
which its own Clang then rejects, so no program builds. PoCL 3.0, the only one that pip can install, has no setting for
the name. So it is corrected where PoCL keeps it: in the device's record, right after the target triple.
"""

import ctypes
import re
import struct
from pathlib import Path
from typing import BinaryIO

import pyopencl as cl

_UNKNOWN_PROCESSOR = re.compile(r"(?i:pocl) HSTR: \w+-(?P<triple>x86_64-\w+-linux-gnu)-generic$")
_KNOWN_PROCESSORS = {"avx512": b"skylake-avx512", "avx2": b"haswell"}  # those that PoCL's own libraries are built for
_RECORD = struct.Struct("256P")


def name_unknown_processor(device: cl.Device) -> None:
    """Leaves alone any device that could build a program, and any whose record is not as expected."""
    if not (match := _UNKNOWN_PROCESSOR.search(device.version)):
        return
    from shardpass.runtime.cpu import llvm  # slow to load, and rarely needed

    with Path("/proc/self/mem").open("rb", buffering=0) as memory:
        words = _RECORD.unpack(ctypes.string_at(device.int_ptr, _RECORD.size))
        strings = [_string_at(memory, word) for word in words]
    for index in range(1, len(strings)):
        if strings[index - 1 : index + 1] == [match["triple"].encode(), b"generic"]:
            duplicate = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_char_p)(("strdup", ctypes.CDLL(None)))
            name = duplicate(_KNOWN_PROCESSORS.get(llvm.host().target.name, b"x86-64"))  # PoCL may free it
            (ctypes.c_void_p * len(words)).from_address(device.int_ptr)[index] = name


def _string_at(memory: BinaryIO, address: int) -> bytes | None:
    """Reads through the kernel, so that a word which is no pointer gives None and not a crash."""
    try:
        memory.seek(address)
        return memory.read(64).partition(b"\0")[0]
    except (OSError, OverflowError, ValueError):
        return None
