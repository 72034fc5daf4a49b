"""Loops, masks, gathers and transposes, at the vector width of every target."""

import numpy as np
import pytest

from cpu.harness import run_kernel

pytestmark = pytest.mark.parametrize("target", ["avx512", "avx2", "neon"])


def floats(*shape):
    return np.random.default_rng(0).standard_normal(shape).astype(np.float32)


@pytest.mark.parametrize(
    ("index", "expected"),
    [
        ("%i * 70 + %j", lambda i, j: i * 70 + j),
        ("699 - %i * 70 - %j", lambda i, j: 699 - i * 70 - j),
        ("%i + %j * 3", lambda i, j: i + j * 3),
        ("%j div 32 * 100 + %j mod 32 + %i", lambda i, j: j // 32 * 100 + j % 32 + i),
        ("(%j + 8) mod 32 + (%j + %i) div 7", lambda i, j: (j + 8) % 32 + (j + i) // 7),
        ("min(max(%j - 5, 0), 50) + %i * %j", lambda i, j: np.clip(j - 5, 0, 50) + i * j),
    ],
)
def test_addresses(target, index, expected):
    x, want = floats(700), expected(*np.indices((10, 70)))
    body = f"""kernel.parallel (%i: i32 < 10, %j: i32 < 70) {{
        %v = kernel.load %x[{index}] : f32
        kernel.store %v, %y[%i * 70 + %j]
    }}"""
    np.testing.assert_array_equal(run_kernel(body, {"x": x}, {"y": x[want]}, target)[0], x[want])


@pytest.mark.parametrize(("dtype", "name"), [(np.int8, "i8"), (np.float32, "f32"), (np.float64, "f64")])
def test_transpose_with_ragged_edges(target, dtype, name):
    x = (floats(2, 133, 37) * 30).astype(dtype)
    body = f"""kernel.parallel (%b: i64 < 2, %i: i64 < 37, %j: i64 < 133) {{
        %v = kernel.load %x[%b * 4921 + %j * 37 + %i] : {name}
        kernel.store %v, %y[%b * 4921 + %i * 133 + %j]
    }}"""
    np.testing.assert_array_equal(run_kernel(body, {"x": x}, {"y": x.mT}, target)[0], x.mT)


@pytest.mark.parametrize(("before", "size"), [(32, 64), (5, 41)])
def test_a_masked_branch_reads_nothing_outside(target, before, size):
    x = floats(size)
    want = np.pad(x, (before, 101 - before - size), constant_values=7)
    body = f"""%seven = kernel.constant 7.0 : f32
    kernel.parallel (%i: i64 < 101) {{
        %inside = kernel.within %i - {before} < {size}
        %v = kernel.if %inside -> f32 {{
            %far = kernel.load %x[min(%i - {before}, 0) * 1000000000] : f32
            %near = kernel.load %x[%i - {before}] : f32
            %both = kernel.apply add(%far, %near) : f32
            kernel.yield %both
        }} else {{
            kernel.yield %seven
        }}
        kernel.store %v, %y[%i]
    }}"""
    want[before : before + size] += x[0]
    np.testing.assert_array_equal(run_kernel(body, {"x": x}, {"y": want}, target)[0], want)


@pytest.mark.parametrize("index", ["%i * 75 + %j", "%j * 37 + %i"])
def test_reductions_over_inner_and_outer_axes(target, index):
    x = floats(37, 75) - 5
    x[3, 74] = np.nan
    body = f"""kernel.parallel (%i: i64 < 37) {{
        %total, %peak = kernel.reduce [add, maximum] (%j: i64 < 75) -> f32, f32 {{
            %v = kernel.load %x[{index}] : f32
            kernel.yield %v, %v
        }}
        kernel.store %total, %totals[%i]
        kernel.store %peak, %peaks[%i]
    }}"""
    stored = x if index.startswith("%i") else x.T
    totals, peaks = run_kernel(body, {"x": stored}, {"totals": x[:, 0], "peaks": x[:, 0]}, target)
    np.testing.assert_allclose(totals, x.sum(1), rtol=1e-5)
    np.testing.assert_array_equal(peaks, x.max(1))


@pytest.mark.parametrize(("index", "order"), [("%j * 3 + %i", np.transpose), ("209 - %i * 70 - %j", np.flip)])
def test_stores_that_skip_or_go_backwards(target, index, order):
    x = floats(3, 70)
    body = f"""kernel.parallel (%i: i64 < 3, %j: i64 < 70) {{
        %v = kernel.load %x[%i * 70 + %j] : f32
        kernel.store %v, %y[{index}]
    }}"""
    np.testing.assert_array_equal(run_kernel(body, {"x": x}, {"y": order(x)}, target)[0], order(x))


def test_a_large_result_is_streamed(target):
    x = floats(1040)
    body = """kernel.parallel (%i: i64 < 1024, %j: i64 < 1040) {
        %v = kernel.load %x[%j] : f32
        kernel.store %v, %y[%i * 1040 + %j]
    }"""
    want = np.broadcast_to(x, (1024, 1040))
    np.testing.assert_array_equal(run_kernel(body, {"x": x}, {"y": want}, target)[0], want)


def test_a_long_sum_stays_accurate(target):
    x = np.full(16, 0.1, np.float32)
    body = """kernel.parallel () {
        %total = kernel.reduce [add] (%i: i64 < 16000000) -> f32 {
            %v = kernel.load %x[%i mod 16] : f32
            kernel.yield %v
        }
        kernel.store %total, %y[0]
    }"""
    np.testing.assert_allclose(run_kernel(body, {"x": x}, {"y": x[:1]}, target)[0], 1.6e6, rtol=2e-7)


def test_a_row_kernel_with_scratch_and_a_serial_loop(target):
    x = floats(5, 43)
    body = """%zero = kernel.constant 0.0 : f32
    kernel.parallel (%i: i64 < 5) {
        %kept = kernel.scratch : !kernel.buffer<f32, 43>
        %total = kernel.reduce [add] (%j: i64 < 43) -> f32 {
            %v = kernel.load %x[%i * 43 + %j] : f32
            %e = kernel.apply exponential(%v) : f32
            kernel.store %e, %kept[%j]
            kernel.yield %e
        }
        kernel.parallel (%j: i64 < 43) {
            %e = kernel.load %kept[%j] : f32
            %share = kernel.apply divide(%e, %total) : f32
            %tripled = kernel.for (%k: i64 < 3) carrying (%sum: f32 = %zero) {
                %next = kernel.apply add(%sum, %share) : f32
                kernel.yield %next
            }
            kernel.store %tripled, %y[%i * 43 + %j]
        }
    }"""
    want = 3 * np.exp(x) / np.exp(x).sum(1, keepdims=True)
    np.testing.assert_allclose(run_kernel(body, {"x": x}, {"y": x}, target)[0], want, rtol=1e-5)


@pytest.mark.parametrize(
    ("extents", "layouts", "name"),
    [
        ((2, 37, 70, 1100), ("mk", "kn", "mn"), "f32"),
        ((1, 530, 45, 33), ("km", "nk", "mn"), "f32"),
        ((3, 50, 40, 19), ("mk", "nk", "nm"), "f64"),
        ((1, 5, 1, 1), ("mk", "kn", "mn"), "f32"),
    ],
)
def test_matrix_products(target, extents, layouts, name):
    sizes = dict(zip("bmnk", extents, strict=True))
    a, b = (floats(*(sizes[d] for d in "b" + layout)).astype(f"float{name[1:]}") for layout in layouts[:2])
    lhs, rhs, out = (f"(%b * {sizes[row]} + %{row}) * {sizes[column]} + %{column}" for row, column in layouts)
    body = f"""kernel.matmul {list(extents)} lhs (%b: i64, %m: i64, %k: i64) {{
        %x = kernel.load %lhs[{lhs}] : {name}
        kernel.yield %x
    }} rhs (%b: i64, %k: i64, %n: i64) {{
        %y = kernel.load %rhs[{rhs}] : {name}
        kernel.yield %y
    }} epilogue (%b: i64, %m: i64, %n: i64, %sum: {name}) {{
        %negated = kernel.apply negate(%sum) : {name}
        kernel.store %negated, %out[{out}]
    }}"""
    want = -np.einsum("b{},b{}->b{}".format(*layouts), a, b)
    np.testing.assert_allclose(run_kernel(body, {"lhs": a, "rhs": b}, {"out": want}, target)[0], want, atol=2e-3)
