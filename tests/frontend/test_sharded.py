"""Reductions, layers and losses against NumPy, with the reduced axis sharded and not, evenly and not."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import shardpass
import shardpass.frontend as xp
from frontend.frontend_checks import assert_all_same, normal, run

REDUCTIONS = ["sum", "prod", "max", "min", "mean", "var", "std", "argmax", "argmin"]


@pytest.fixture(
    params=[(devices, size, axis) for devices in (2, 3) for size in (6, 7) for axis in (0, -1)],
    ids=lambda case: "{} devices, size {}, axis {} sharded".format(*case),
)
def case(request):
    return request.param


def check(function, expected, x, devices, axis, *others, backend="numpy", tolerance=1e-6):
    spec = ["x" if each == axis % x.ndim else None for each in range(x.ndim)]
    options = {"mesh": {"x": devices}, "in_shardings": [spec, *[None] * len(others)]}
    assert_all_same(run(function, x, *others, backend=backend, **options), expected, tolerance)


def reductions(x, names=REDUCTIONS):
    single = [getattr(x, name)(axis=-1, keepdims=keep) for name in names for keep in (False, True)]
    return single + [getattr(x, name)() for name in names]


def test_reductions(case):
    devices, size, axis = case
    x = normal(size, size)
    check(reductions, reductions(x), x, devices, axis)


def test_reductions_over_several_axes_or_none():
    def function(x):
        results = [getattr(x, name)(axis=axes, keepdims=True) for name in REDUCTIONS[:7] for axes in [(-1, 0), ()]]
        return [*results, x.var(1, ddof=1), x.argmax(keepdims=True), (x > 1).any(0), (x > -1).all(), x[:0].sum(0)]

    x = normal(3, 4, 5)
    check(function, function(x), x, 2, 0)


@pytest.mark.parametrize(
    "x",
    [
        np.array([[0, 200, 255], [7, 1, 7]], np.uint8),
        np.array([[-(2**31), 0, 5], [-1, -2, -3]], np.int32),
        np.array([[-2.0, 0.0, 3.0], [-1.0, -2.0, -4.0]], np.float32),
        np.array([[1.0, np.nan, np.nan], [-np.inf, -np.inf, -np.inf]], np.float32),
        np.array([[False, True, True], [False, False, False]]),
    ],
    ids=["unsigned", "least integer", "zero and negatives", "nan and inf", "bool"],
)
def test_min_and_prod_are_real_reductions(x):
    names = ["min", "max", "prod", "sum", "argmax", "argmin"]
    check(lambda x: reductions(x, names), reductions(x, names), x, 2, -1)


def log_softmax(x):
    return x - np.logaddexp.reduce(x, -1, keepdims=True)


def standardised(x, axes):
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + 1e-5)


def layers(x, weight, labels, targets):
    softmaxes = [xp.softmax(x), xp.log_softmax(x), xp.logsumexp(x, -1), xp.logsumexp(x, keepdims=True)]
    norms = [xp.layer_norm(x, weight, 1), xp.rms_norm(x, weight), xp.batch_norm(x.T, weight, weight)]
    entropies = [xp.cross_entropy(x, labels), xp.cross_entropy(x, targets), xp.cross_entropy(x.T, labels, axis=0)]
    return [*softmaxes, *norms, *entropies, xp.mse_loss(x, targets), xp.mae_loss(x, targets)]


def layers_in_numpy(x, weight, labels, targets):
    scores, total = log_softmax(x), np.logaddexp.reduce(x, -1)
    softmaxes = [np.exp(scores), scores, total, np.logaddexp.reduce(total).reshape(1, 1)]
    rms = x / np.sqrt((x * x).mean(-1, keepdims=True) + 1e-6)
    norms = [standardised(x, -1) * weight + 1, rms * weight, standardised(x.T, 0) * weight + weight]
    picked = -scores[np.arange(len(x)), labels].mean()
    entropies = [picked, -(targets * scores).sum(-1).mean(), picked]
    return [*softmaxes, *norms, *entropies, ((x - targets) ** 2).mean(), abs(x - targets).mean()]


def check_layers(devices, size, axis, backend):
    x = normal(size, size) * 3 + 1000  # exp overflows from 710 on
    others = normal(size), np.arange(size)[::-1] % 4, np.exp(log_softmax(normal(size, size, seed=1)))
    check(layers, layers_in_numpy(x, *others), x, devices, axis, *others, backend=backend)


def test_layers_and_losses(case):
    check_layers(*case, backend="numpy")


def test_layers_and_losses_in_native_code():
    check_layers(3, 7, -1, backend="cpu")


def test_pooling(case):
    devices, size, axis = case

    def function(x):
        windows = [xp.avg_pool(x, 2), xp.max_pool(x, 2), xp.avg_pool(x, (2, 3), 2, 1), xp.max_pool(x, (2, 3), 2, 1)]
        return [*windows, xp.max_pool(x, 3, 1, axes=-1), xp.global_avg_pool(x), xp.global_max_pool(x, keepdims=True)]

    def windows(x, shape, margin=0, fill=0.0):
        padded = np.pad(x, [(0, 0), (0, 0), (margin, margin), (margin, margin)], constant_values=fill)
        return sliding_window_view(padded, shape, (2, 3))[:, :, ::2, ::2]

    x, last = normal(size, 2, 4, size) - 3, (-2, -1)
    expected = [windows(x, (2, 2)).mean(last), windows(x, (2, 2)).max(last), windows(x, (2, 3), 1).mean(last)]
    expected += [windows(x, (2, 3), 1, -np.inf).max(last), sliding_window_view(x, 3, -1).max(-1)]
    check(function, [*expected, x.mean(last), x.max(last, keepdims=True)], x, devices, axis)


def test_masked_logits_and_unknown_classes():
    def function(x):
        losses = [xp.cross_entropy(x[:1], labels) for labels in ([1], [[0.0, 1.0]], [2], [-1])]
        return [xp.logsumexp(x, 1), xp.softmax(x[0]), *losses]

    x = np.array([[-np.inf, 3.0], [-np.inf, -np.inf], [np.inf, 0.0]])
    assert_all_same(run(function, x), [[3.0, -np.inf, np.inf], [0.0, 1.0], 0.0, 0.0, np.nan, np.nan])


def test_shardings_are_written_where_they_were_asked_for():
    module = xp.trace(
        lambda a, b: xp.with_sharding_constraint(a + b, (None, "y")),
        *[normal(4, 4)] * 2,
        mesh={"x": 2, "y": 2},
        in_shardings=[[("y", "x")], None],
        out_shardings=[()],
    )
    text = shardpass.to_text(module)
    assert 'sdy.mesh @mesh = <["x"=2, "y"=2]>' in text
    assert '#sdy.sharding<@mesh, [{"y", "x"}, {}]>}, %arg1: tensor<4x4xf64>)' in text
    assert '<@mesh, [{}, {"y"}]> : tensor<4x4xf64>' in text
    assert "-> (tensor<4x4xf64> {sdy.sharding = #sdy.sharding<@mesh, [{}, {}]>})" in text
