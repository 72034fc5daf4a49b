"""The ops with many attributes, as JAX exports them, against XLA's results."""

import functools

import numpy as np
import pytest

import shardpass

jax = pytest.importorskip("jax")
lax, jnp = jax.lax, jax.numpy


def floats(*shape):
    return np.random.default_rng(shape).standard_normal(shape).astype(np.float32)


def integers(low, high, *shape):
    return np.random.default_rng(shape).integers(low, high, shape).astype(np.int32)


def complexes(*shape):
    return floats(*shape) + 1j * floats(2, *shape)[1]


def convolutions(x, kernel):
    convolve = lax.conv_general_dilated
    return (
        convolve(x, kernel, (2, 1), [(1, 2), (-1, 0)], lhs_dilation=(2, 1), rhs_dilation=(1, 2)),
        convolve(x, kernel[:, :2], (1, 1), "SAME", feature_group_count=2),
        convolve(x, kernel, (1, 2), "VALID", batch_group_count=2),
        convolve(x, kernel[:, :2, :, :2], (1, 1), "SAME", dimension_numbers=("CHNW", "OIWH", "WCHN")),
    )


def pooling(x):
    def pool(x):
        return lax.reduce_window(x, -np.inf, lax.max, (3, 2), (2, 1), "SAME")

    dilated = lax.reduce_window(x, 0.0, lax.add, (2, 2), (1, 2), [(1, 0), (0, 2)], (2, 1), (1, 2))
    return pool(x), jax.grad(lambda x: (pool(x) ** 2).sum())(x), dilated, lax.cumlogsumexp(x, axis=1)


def gathers(x, rows):
    clamped = lax.GatherDimensionNumbers(offset_dims=(0, 2), collapsed_slice_dims=(), start_index_map=(1, 0))
    batched = jax.vmap(lambda row, where: row.at[where].get(mode="clip"))(x, rows)
    return lax.gather(x, rows[:, :2], clamped, (2, 3), mode="clip"), batched


def scatters(x, rows):
    windows = lax.ScatterDimensionNumbers((0, 2), (), (1, 0))
    return (
        lax.scatter_add(x, rows[:, :2], jnp.ones((2, 5, 3)), windows, mode="drop"),
        jax.vmap(lambda row, where: row.at[where].multiply(row[:4], mode="drop"))(x, rows),
        x.at[rows[0]].max(x[:4], mode="drop"),
    )


def sorts(keys, x):
    return *lax.sort((keys, x), dimension=0, is_stable=True), *lax.sort((keys, x), num_keys=2), *lax.top_k(keys, 3)


def control_flow(x, count):
    total = lax.fori_loop(0, count, lambda i, total: total + lax.dynamic_index_in_dim(x, 2 * i, 0, False), x[0])
    return lax.switch(count, [jnp.sin, jnp.cos, jnp.tanh], total), lax.cond(count > 9, jnp.exp, jnp.negative, total)


def movement(x):
    padded = lax.pad(x, 7.0, [(-2, 3, 1), (1, -3, 2)])
    return padded, x[4:0:-2, 1::3], lax.broadcast_in_dim(x, (2, 5, 3, 7), (1, 3)).T, jnp.concatenate([x, x[:0], x[:2]])


def products(x, y):
    small = (x * 50).astype(jnp.int8)
    return jnp.einsum("bij,jbk->kbi", x, y), jnp.einsum("bij,bkj->ik", small, small, preferred_element_type=jnp.int32)


def reductions(x):
    return x.sum((0, 2)), x.max(1), jnp.argmin(jnp.round(x), axis=2), (x > 2).any(2), x[:, :0].prod(1)


def complex_values(z, w):
    return z @ w.T, z.prod(0), jnp.cumsum(z, 1), z / w, z**w, abs(z), jnp.sort(z), z.at[0].add(w[1])


def bits(x):
    halves = lax.bitcast_convert_type(x, jnp.uint8)
    return halves, lax.bitcast_convert_type(halves, jnp.int32), lax.reduce_precision(x * 40, 3, 2), lax.clz(halves)


CASES = {
    convolutions: (floats(2, 4, 7, 6), floats(6, 4, 3, 2)),
    pooling: (floats(7, 6),),
    gathers: (floats(5, 6), integers(-2, 8, 5, 4)),
    scatters: (floats(5, 6), integers(-1, 6, 5, 4)),
    sorts: (integers(0, 4, 11, 13), floats(11, 13)),
    control_flow: (floats(5, 3), np.int32(4)),
    movement: (floats(5, 7),),
    products: (floats(2, 3, 4) / 2, floats(4, 2, 5)),
    reductions: (floats(3, 4, 37),),
    complex_values: (complexes(3, 4), complexes(4, 3).T),
    bits: (floats(9),),
}


@functools.cache
def exported(function):
    lowered = jax.jit(function).lower(*CASES[function])
    return lowered, lowered.compile({"xla_backend_optimization_level": 0})(*CASES[function])


def test_the_interpreter_runs_a_fused_module():
    lowered, expected = exported(convolutions)
    module = shardpass.parse(lowered)
    shardpass.apply(module, "shardpass-fuse")
    for result, wanted in zip(shardpass.compile(module, "numpy")(*CASES[convolutions]), expected, strict=True):
        np.testing.assert_allclose(result, wanted, atol=1e-5)


@pytest.mark.parametrize("backend", ["reference", "cpu"])
@pytest.mark.parametrize("function", CASES, ids=lambda function: function.__name__)
def test_results_are_those_of_xla(function, backend):
    lowered, expected = exported(function)
    results = shardpass.compile(lowered, backend)(*CASES[function])
    for result, wanted in zip(results, expected, strict=True):
        np.testing.assert_allclose(result, np.asarray(wanted), rtol=2e-5, atol=1e-5, strict=True)
