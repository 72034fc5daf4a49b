"""A kernel for each schedule and each of its edges, with what NumPy makes of the same inputs."""

import re
from typing import NamedTuple

import numpy as np

from shardpass.codegen.gpu.schedule import Points, Product, Teams, Transposed
from shardpass_dialects.elements import BY_DTYPE


class Case(NamedTuple):
    """The body reads %a0, %a1, ... and writes %r0, %r1, ..."""

    body: str
    inputs: tuple
    outputs: tuple
    schedule: type
    settings: dict

    def text(self):
        arrays = {f"%a{i}": x for i, x in enumerate(self.inputs)} | {f"%r{i}": x for i, x in enumerate(self.outputs)}
        buffers = ", ".join(f"{name}: !kernel.buffer<{BY_DTYPE[x.dtype]}, {x.size}>" for name, x in arrays.items())
        return f"""
        module attributes {{shardpass.devices = 1 : i64}} {{
          kernel.func @exp({buffers}) {{ {self.body} }}
          kernel.program @main({buffers}) arena 0 : ({_tensors(self.inputs)}) -> ({_tensors(self.outputs)}) {{
            kernel.launch @exp({", ".join(arrays)})
          }}
        }}"""


def _tensors(arrays):
    types = ("x".join([*map(str, x.shape), BY_DTYPE[x.dtype].name]) for x in arrays)
    return ", ".join(f"tensor<{type_}> {{shardpass.global_type = tensor<{type_}>}}" for type_ in types)


def _case(body, inputs, outputs, schedule, **settings):
    return Case(body, tuple(inputs), tuple(map(np.asarray, outputs)), schedule, settings)


def _whole(*shape, dtype=np.float32):
    """Whole numbers, whose sums are exact in any order."""
    return np.random.default_rng(shape).integers(-9, 10, shape).astype(dtype)


def _gather_plus_bias(columns, width):
    table, rows, bias = _whole(7, columns), np.arange(50, dtype=np.int32) * 3 % 9 - 1, _whole(columns)
    body = f"""kernel.parallel (%i: i32 < 50, %j: i32 < {columns}) {{
      %row = kernel.load %a1[%i] : i32
      %x = kernel.load %a0[min(max(%row, 0), 6) * {columns} + %j] : f32
      %b = kernel.load %a2[%j] : f32
      %y = kernel.apply add(%x, %b) : f32
      kernel.store %y, %r0[%i * {columns} + %j]
    }}"""
    return _case(body, (table, rows, bias), [table[rows.clip(0, 6)] + bias], Points, width=width)


def _unaligned_slices():
    x = _whole(1030, dtype=np.int8)
    body = """kernel.parallel (%i: i64 < 1024) {
      %x = kernel.load %a0[%i + 1] : i8
      %y = kernel.load %a0[(%i div 12) * 12 + %i mod 4] : i8
      %z = kernel.apply add(%x, %y) : i8
      kernel.store %z, %r0[%i]
      %again = kernel.load %r0[%i] : i8
      kernel.store %again, %r1[%i]
    }"""
    i = np.arange(1024)
    return _case(body, [x], [x[i + 1] + x[i // 12 * 12 + i % 4]] * 2, Points, width=8)


def _transpose():
    x, y = _whole(3, 45, 70), _whole(3, 70, 45)
    body = """kernel.parallel (%b: i16 < 3, %i: i16 < 70, %j: i16 < 45) {
      %x = kernel.load %a0[%b * 3150 + %j * 70 + %i] : f32
      %y = kernel.load %a1[%b * 3150 + %i * 45 + %j] : f32
      %z = kernel.apply subtract(%x, %y) : f32
      kernel.store %z, %r0[%b * 3150 + %i * 45 + %j]
    }"""
    return _case(body, (x, y), [x.transpose(0, 2, 1) - y], Transposed, across=1)


def _centred(rows, columns, by_columns=False, keep=True, **settings):
    """Like softmax: a maximum, a sum that needs it, and a loop that needs both."""
    x = _whole(rows, columns)
    shifted = x - x.max(1, keepdims=True)
    result, totals = shifted + shifted.sum(1, keepdims=True), shifted.sum(1)
    at = f"%j * {rows} + %i" if by_columns else f"%i * {columns} + %j"
    shift = f"%x = kernel.load %a0[{at}] : f32\n %s = kernel.apply subtract(%x, %peak) : f32"
    body = f"""kernel.parallel (%i: i32 < {rows}) {{
      %kept = kernel.scratch : !kernel.buffer<f32, {columns}>
      %peak = kernel.reduce [maximum] (%j: i32 < {columns}) -> f32 {{
        %x = kernel.load %a0[{at}] : f32
        kernel.yield %x
      }}
      %total = kernel.reduce [add] (%j: i32 < {columns}) -> f32 {{
        {shift}
        kernel.store %s, %kept[%j]
        kernel.yield %s
      }}
      kernel.store %total, %r1[%i]
      kernel.parallel (%j: i32 < {columns}) {{
        {"%s = kernel.load %kept[%j] : f32" if keep else shift}
        %y = kernel.apply add(%s, %total) : f32
        kernel.store %y, %r0[{at}]
      }}
    }}"""
    body = body if keep else re.sub(".*%kept.*", "", body)
    x, result = (np.ascontiguousarray(array.T if by_columns else array) for array in (x, result))
    return _case(body, [x], (result, totals), Teams if settings else Points, **settings)


def _whole_tensor():
    x = _whole(129, 516, dtype=np.int32)
    body = """kernel.parallel () {
      %sum, %bits = kernel.reduce [add, xor] (%i: i32 < 129, %j: i32 < 516) -> i64, i32 {
        %x = kernel.load %a0[%i * 516 + %j] : i32
        %wide = kernel.apply convert(%x) : i64
        kernel.yield %wide, %x
      }
      %once = kernel.reduce [add] () -> i64 {
        kernel.yield %sum
      }
      kernel.store %once, %r0[0]
      kernel.store %bits, %r1[0]
    }"""
    return _case(body, [x], (x.sum(dtype=np.int64), np.bitwise_xor.reduce(x, None)), Teams, size=256, splits=8)


def _reversed_through(buffer, schedule):
    """The second loop reads what other positions of the first wrote."""
    x = _whole(3, 100)
    row = "" if buffer == "%kept" else "%i * 100 + "
    body = f"""kernel.parallel (%i: i32 < 3) {{
      %kept = kernel.scratch : !kernel.buffer<f32, 100>
      kernel.parallel (%j: i32 < 100) {{
        %x = kernel.load %a0[%i * 100 + %j] : f32
        kernel.store %x, %kept[%j]
        kernel.store %x, %r0[%i * 100 + %j]
      }}
      kernel.parallel (%j: i32 < 100) {{
        %x = kernel.load {buffer}[{row}99 - %j] : f32
        kernel.store %x, %r1[%i * 100 + %j]
      }}
    }}"""
    return _case(body, [x], (x, x[:, ::-1]), schedule)


def _running_pair():
    x = _whole(5, 9)
    body = """%zero = kernel.constant 0.0 : f32
    kernel.parallel (%i: i32 < 5) {
      %odd, %even = kernel.for (%j: i32 < 10) carrying (%p: f32 = %zero, %q: f32 = %zero) {
        %inside = kernel.within %j - 1 < 9
        %x = kernel.if %inside -> f32 {
          %v = kernel.load %a0[%i * 9 + %j - 1] : f32
          kernel.yield %v
        } else {
          kernel.yield %zero
        }
        %next = kernel.apply add(%q, %x) : f32
        kernel.yield %next, %p
      }
      kernel.store %odd, %r0[%i]
      kernel.store %even, %r1[%i]
    }"""
    return _case(body, [x], (x[:, ::2].sum(1), x[:, 1::2].sum(1)), Points)


def _product(batch, m, n, k, transposed=False, dtype=np.float32, **settings):
    lhs, rhs, bias = _whole(batch, m, k, dtype=dtype), _whole(batch, k, n, dtype=dtype), _whole(n, dtype=dtype)
    type_, result = BY_DTYPE[lhs.dtype], lhs @ rhs + bias
    if transposed:
        lhs, rhs = (np.ascontiguousarray(x.swapaxes(1, 2)) for x in (lhs, rhs))
    body = f"""kernel.matmul [{batch}, {m}, {n}, {k}] lhs (%b: i32, %m: i32, %k: i32) {{
      %x = kernel.load %a0[%b * {m * k} + {f"%k * {m} + %m" if transposed else f"%m * {k} + %k"}] : {type_}
      kernel.yield %x
    }} rhs (%b: i32, %k: i32, %n: i32) {{
      %y = kernel.load %a1[%b * {k * n} + {f"%n * {k} + %k" if transposed else f"%k * {n} + %n"}] : {type_}
      kernel.yield %y
    }} epilogue (%b: i32, %m: i32, %n: i32, %sum: {type_}) {{
      %bias = kernel.load %a2[%n] : {type_}
      %z = kernel.apply add(%sum, %bias) : {type_}
      kernel.store %z, %r0[%b * {m * n} + %m * {n} + %n]
    }}"""
    layout = {"lhs_runs_along_k": not transposed, "rhs_runs_along_k": transposed}
    return _case(body, (lhs, rhs, bias), [result], Product, **layout, **settings)


CASES = {
    "vectors": _gather_plus_bias(24, width=4),
    "odd_rows": _gather_plus_bias(23, width=1),
    "unaligned_slices": _unaligned_slices(),
    "transpose": _transpose(),
    "block_per_row": _centred(3, 2052, size=256, per_block=1, splits=1),
    "rows_per_block": _centred(11, 70, size=8, per_block=16, interleaved=False),
    "thread_per_row": _centred(40, 5),
    "columns": _centred(45, 130, by_columns=True, size=8, per_block=32, interleaved=True),
    "split_columns": _centred(35, 700, by_columns=True, keep=False, interleaved=True, splits=5),
    "whole_tensor": _whole_tensor(),
    "barrier_between_loops": _reversed_through("%r0", Teams),
    "scratch_out_of_order": _reversed_through("%kept", Points),
    "serial_loop": _running_pair(),
    "small_product": _product(2, 33, 9, 37, transposed=True, dtype=np.float64, rows=2, columns=1),
    "split_product": _product(2, 3, 18, 1540, splits=3),
    "large_product": _product(64, 70, 130, 3, rows=8, columns=8),
}
