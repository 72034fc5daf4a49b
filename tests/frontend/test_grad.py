"""Gradients against finite differences and against `jax.grad`."""

import numpy as np
import pytest

import shardpass
import shardpass.frontend as xp
from frontend.frontend_checks import assert_all_same, normal, run
from shardpass.frontend import derivatives

# Each takes a namespace, so that JAX can run it too, and two arrays of shape (3, 4). It gives a list.
ARRAY_FUNCTIONS = {
    "arithmetic": lambda ns, a, b: [a + b[0], a - b[:, :1], a * b, a / b, -a, a**3, abs(a) ** b, a % b, a // b],
    "choices": lambda ns, a, b: [ns.maximum(a, b), ns.minimum(a, 0), ns.where(a > b, a, b[0]), ns.clip(a, -1, 1)],
    "exponentials": lambda ns, a, b: [ns.exp(a), ns.expm1(a), ns.log(b * b), ns.log1p(b * b), ns.sqrt(b * b + 1)],
    "angles": lambda ns, a, b: [ns.sin(a), ns.cos(a), ns.tan(a / 4), ns.tanh(b), ns.atan2(a, b)],
    "steps": lambda ns, a, b: [a * ns.floor(b), ns.ceil(a), ns.round(a), ns.sign(a), a * b.astype(np.int32)],
    "products": lambda ns, a, b: [a @ b.T, a @ b[0], a[:, 0] @ b, a[0] @ b[0], a[0] @ b.reshape(3, 4, 1)],
    "batches": lambda ns, a, b: [a.reshape(2, 1, 3, 2) @ b.reshape(3, 2, 2), a.reshape(2, 3, 2) @ b.reshape(2, 6)],
    "moves": lambda ns, a, b: [ns.permute_dims(a.reshape(3, 2, 2), (2, 0, 1)), a[::-2, 1::2], b[1], b[:0], ns.flip(b)],
    "joins": lambda ns, a, b: [ns.concat([a, b[:, :1], a], axis=1), ns.stack([a, b], axis=-1), ns.pad(a, (1, 2))],
    "sums": lambda ns, a, b: [a.sum(0), a.mean(keepdims=True), a.var(1), b.std(0, ddof=1), b.max(1), b.min()],
    "prod": lambda ns, a, b: [a.prod(), a.prod(0), b.reshape(12).prod(), b[:2, :1].prod(1), b[:2].prod(0)],
}
LAYERS = {
    "softmax": lambda ns, a, b: [ns.softmax(a), ns.log_softmax(b, 0), ns.logsumexp(a, 1)],
    "activations": lambda ns, a, b: [ns.sigmoid(a), ns.relu(b), ns.gelu(a), ns.pad(a, 1, constant_values=b[0, 0])],
    "norms": lambda ns, a, b: [ns.layer_norm(a, b[0], b[1]), ns.rms_norm(a, b[2]), ns.batch_norm(a, b[0], b[1])],
    "pools": lambda ns, a, b: [ns.avg_pool(a[None, None], 2, 1, 1), ns.max_pool(b[None, None], 2, 1, 1)],
    "losses": lambda ns, a, b: [
        ns.mse_loss(a, b),
        ns.mae_loss(a, b),
        ns.cross_entropy(a, b),
        ns.cross_entropy(a, [3, 0, 1]),
    ],
    "constraint": lambda ns, a, b: [ns.with_sharding_constraint(a * b, ("x",))],
}
EVERYTHING = ARRAY_FUNCTIONS | LAYERS
A, B = normal(3, 4), normal(3, 4, seed=1)


def scalar(function, namespace):
    """Weighs every element differently, so that a misplaced gradient shows."""
    return lambda *xs: sum((y * normal(*y.shape, seed=n)).sum() for n, y in enumerate(function(namespace, *xs)))


def finite_differences(function, *arrays, step=1e-6):
    program = shardpass.compile(xp.trace(function, *arrays, mesh={"x": 1}), backend="reference")
    gradients = [np.zeros_like(array) for array in arrays]
    for position, gradient in enumerate(gradients):
        for place in np.ndindex(gradient.shape):
            for sign in (1, -1):
                moved = [array.copy() for array in arrays]
                moved[position][place] += sign * step
                gradient[place] += sign * program(*moved)[0] / (2 * step)
    return gradients


@pytest.mark.parametrize("name", EVERYTHING)
def test_against_finite_differences_whole_and_sharded(name):
    loss = scalar(EVERYTHING[name], xp)
    expected = finite_differences(loss, A, B)
    assert_all_same(run(xp.grad(loss, (0, 1)), A, B, mesh={"x": 1}), expected, 1e-5)
    for devices in (2, 3):
        options = {"mesh": {"x": devices}, "in_shardings": [("x", None), (None, "x")]}
        assert_all_same(run(xp.grad(loss, (0, 1)), A, B, backend="numpy", **options), expected, 1e-5)


def test_those_cases_use_every_rule():
    modules = [xp.trace(scalar(function, xp), A, B, mesh={"x": 1}) for function in EVERYTHING.values()]
    used = {type(op) for module in modules for op in module.walk()}
    assert used >= {*derivatives._ELEMENTWISE, *derivatives._STRUCTURAL}


def kinks(ns, a, b):
    chosen = [abs(a), ns.maximum(a, b), ns.minimum(a, b), a.max(1), b.min(), a.astype(np.float32)]
    return [*chosen, a.prod(1), a.prod(0), a**2, abs(a) ** (abs(b) + 1)]


def test_against_jax():
    jax = pytest.importorskip("jax")

    def smooth(ns, a, b):
        return [y for function in ARRAY_FUNCTIONS.values() for y in function(ns, a, b)]

    ties = np.array([[0.0, 0.0, 2.0, 2.0], [1.0, 0.0, -1.0, 3.0], [2.0, 1.0, 2.0, 2.0]])
    for function, a, b in [(smooth, A, B), (kinks, ties, ties[::-1].copy())]:
        with jax.enable_x64():
            expected = jax.jit(jax.grad(scalar(function, jax.numpy), (0, 1)))(a, b)
        assert_all_same(run(xp.grad(scalar(function, xp), (0, 1)), a, b), expected)


@pytest.mark.parametrize("name", ["arithmetic", "batches", "moves", "prod", "softmax"])
def test_second_derivatives(name):
    slope = scalar(lambda ns, a, b: xp.grad(lambda a, b: scalar(EVERYTHING[name], ns)(a, b) ** 2, (0, 1))(a, b), xp)
    assert_all_same(run(xp.grad(slope, (0, 1)), A, B), finite_differences(slope, A, B), 1e-4)


def test_the_gradient_of_a_concat_is_slices_at_the_running_offsets():
    def loss(a, b, c, weights):
        return (xp.concat([a, b, c]) * weights).sum()

    text = shardpass.to_text(xp.trace(xp.grad(loss, (0, 1, 2)), normal(2), normal(3), normal(4), normal(9)))
    slices = [line.split("[")[1].split("]")[0] for line in text.splitlines() if "stablehlo.slice" in line]
    assert slices == ["0:2", "2:5", "5:9"]


def test_only_the_chosen_argument_varies():
    def function(x):
        through_closure = xp.grad(lambda y: (x * y).sum())(x)
        passed_twice = xp.grad(lambda y, z: (y * z * z).sum(), argnums=-1)(x, x)
        stopped = xp.grad(lambda y: (y * xp.stop_gradient(y)).sum())(x)
        return [through_closure, passed_twice, stopped, xp.grad(lambda y: 1.0)(x)]

    assert_all_same(run(function, A), [A, 2 * A * A, A, 0 * A])


def test_nests_and_values():
    def function(a, b):
        value, gradient = xp.value_and_grad(lambda p: (p["w"][0] * p["b"]).sum())({"w": [a, a], "b": b})
        return [value, *gradient["w"], gradient["b"]]

    assert_all_same(run(function, A, B), [(A * B).sum(), B, 0 * A, A])
