"""Each case makes one change to a valid module, which must then be refused with a location."""

import re
from pathlib import Path

import pytest

import shardpass

VALID = (Path(__file__).parent / "stored" / "every_op.mlir").read_text()

CASES = [
    ("%a[%i]", "%a[%i + %n]", "mixes i32 and i64"),
    ("%a[%i]", "%a[%i + 2147483648]", "constant 2147483648 in an index of type i32"),
    ("%a[%i]", "%a[%i div 0]", "other than a positive constant"),
    ("%a[%i]", "%a[%i mod %i]", "other than a positive constant"),
    ("%a[%i]", "%a[%nothing]", "undefined value"),
    ("%a[%i]", "%a[%i +]", "expected an index expression"),
    ("%a[%i]", "%n[%i]", "expected a buffer"),
    ("%a[%i] : f32", "%a[%i] : f32\n%wrong = kernel.load %a[%i] : f64", "accesses a buffer of f32 as f64"),
    ("i64(%shift)", "i64(%device)", "must be a signed integer"),
    ("%a: !kernel.buffer<f32, ?>", "%a: !kernel.buffer<bf16, ?>", "a buffer holds"),
    ("add(%x, %y)", "xor(%x, %y)", "no function xor(f32, f32)"),
    ("add(%x, %y)", "add(%x)", "no function add(f32)"),
    ("add(%x, %y)", "lt(%x, %y)", "cannot give f32 from lt"),
    ("convert(%position)", "convert(%k)", "loop variable as data"),
    ("true : i1", "1 : i1", "not a value of type i1"),
    ("true : i1", "256 : ui8", "not a value of type ui8"),
    ("[add, maximum]", "[add, subtract]", "cannot combine f32 by subtract"),
    ("[add, maximum]", "[add]", "one combiner for each result"),
    ("kernel.yield %x, %x", "kernel.yield %x", "must yield (f32, f32)"),
    ("(%k: i64 < 3)", "(%k: i64 < %row)", "needs constant extents"),
    ("(%k: i64 < 3)", "(%k: i64 < -3)", "negative extent"),
    ("%running: f32 = %total", "%running: f32 = %yes", "types of its initial values"),
    ("kernel.if %yes {", "kernel.parallel () {", "must stand directly in a kernel.func"),
    ("%yes = ", "kernel.parallel () {}\n%yes = ", "exactly one kernel.parallel or kernel.matmul"),
    ("%yes = ", "kernel.store %low, %out[0]\n%yes = ", "must stand inside a kernel.parallel"),
    ("scratch : !kernel.buffer<f32, 4>", "scratch : !kernel.buffer<f32, 8193>", "at most 32768 bytes"),
    ("[1, 2, 2, 4]", "[1, 2, 0, 4]", "positive constants"),
    ("kernel.yield %y", "kernel.store %y, %out[0]\nkernel.yield %y", "only in its epilogue"),
    ("alloc at 64", "alloc at 32", "multiple of 64"),
    ("alloc at 64", "alloc at 128", "outside the arena"),
    ("alloc at 64", "alloc at 0", "overlaps another"),
    ("as !kernel.buffer<i32, 1>", "as !kernel.buffer<i16, 1>", "4 bytes of its value"),
    ("@add(%x, %x, %first, 8)", "@sub(%x, %x, %first, 8)", "@sub, which is no kernel.func"),
    ("@add(%x, %x, %first, 8)", "@add(%x, %x, %first)", "3 buffers and 1 integers"),
    ("@add(%x, %x, %first, 8)", "@add(%x, %x, %first, 1025)", "lies in [0, 1024]"),
    ("@rows(%first, %second)", "@rows(%first, %x)", "writes to an argument"),
    ("@rows(%first, %second)", "@rows(%first, %result)", "passes a !kernel.buffer<f32, 4>"),
    ("copy %second to %first", "copy %second to %result", "copies 32 bytes to a buffer of 16"),
    ("collective all_reduce", "collective all_gather", "all_gather takes concat_dimension, groups"),
    ("%first to %second {", "%first to %result {", "target of 32 bytes"),
    ("[[0, 1]]", "[[0, 2]]", "outside [0, 2)"),
    ("[[0, 1]]", "[[1, 1]]", "names a device twice"),
    ("kernel.while %stop", "kernel.while %which", "flag of one byte"),
    ("(tensor<2x4xf32> {", "(tensor<2x4xf64> {", "holds a tensor<2x4xf64>"),
    ("dilations [2]", "dilations [1]", "must give a tensor<3x2xf32>"),
]


@pytest.mark.parametrize(("old", "new", "message"), CASES, ids=[new for _, new, _ in CASES])
def test_refuses(old, new, message):
    assert old in VALID
    with pytest.raises(shardpass.Error, match=rf"^\S+:\d+:\d+: .*{re.escape(message)}"):
        shardpass.parse(VALID.replace(old, new, 1))
