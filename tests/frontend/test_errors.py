"""Mistakes are reported at the user's line, and ops remember that line."""

import re

import numpy as np
import pytest

import shardpass
import shardpass.frontend as xp
from shardpass_dialects import stablehlo as hlo

X = np.zeros((2, 3), np.float32)

MISTAKES = [
    (lambda x: x + x.T, "shapes (2, 3) and (3, 2) do not broadcast"),
    (lambda x: x @ x, "cannot multiply matrices"),
    (lambda x: x @ 2, "cannot multiply matrices"),
    (lambda x: xp.concat([x, x.T]), "may differ only along axis 0"),
    (lambda x: xp.concat([x, x[0]]), "may differ only along axis 0"),
    (lambda x: xp.concat([x[0], x.sum()]), "cannot concat a scalar"),
    (lambda x: xp.concat([x, x], axis=2), "axis 2 is out of range"),
    (lambda x: xp.concat([]), "at least one tensor"),
    (lambda x: xp.stack([x, x[:1]]), "shapes must be equal"),
    (lambda x: x.reshape(4, -1), "cannot reshape"),
    (lambda x: x.reshape(2.0, 3), "must be an integer"),
    (lambda x: xp.permute_dims(x, [0]), "not an order"),
    (lambda x: xp.squeeze(x, 0), "cannot squeeze"),
    (lambda x: xp.broadcast_to(x, (3,)), "cannot broadcast"),
    (lambda x: xp.pad(x, -1), "negative width"),
    (lambda x: xp.pad(x, [1, 2, 3]), "for each axis"),
    (lambda x: xp.pad(x, 1, "reflect"), "only mode='constant'"),
    (lambda x: x[2], "index 2 is out of range"),
    (lambda x: x[0, 0, 0], "too many"),
    (lambda x: x[::0], "cannot be zero"),
    (lambda x: x[x > 0], "only integers, slices"),
    (lambda x: x.sum((0, -2)), "name one twice"),
    (lambda x: x[:0].max(), "empty axis"),
    (lambda x: x.var(ddof="1"), "give one number"),
    (lambda x: xp.arange(2**70), "must fit in 64 bits"),
    (lambda x: x.astype(np.uint64) < x.astype(np.int64), "no type holds both"),
    (lambda x: x & x, "does not take float32"),
    (lambda x: x.astype(np.uint8) + 256, "out of bounds"),
    (lambda x: x.astype(np.int32) ** -1, "negative power"),
    (lambda x: x.astype("nonsense"), "is not a dtype"),
    (lambda x: x * 1j, "not supported"),
    (lambda x: x + None, "got NoneType"),
    (lambda x: x if x.sum() > 0 else -x, "no value to branch on"),
    (lambda x: float(x[0, 0]), "no value to use"),
    (lambda x: np.exp(x), "NumPy cannot work on a traced tensor"),
    (lambda x: np.sum(x), "NumPy cannot work on a traced tensor"),
    (lambda x: xp.mse_loss(x[:, :1], x[:, 0]), "but the targets (2,)"),
    (lambda x: xp.cross_entropy(x, [0, 1, 2]), "neither probabilities nor class numbers"),
    (lambda x: xp.max_pool(x, 4, axes=1), "does not fit"),
    (lambda x: xp.avg_pool(x, 2), "give axes"),
    (lambda x: xp.grad(xp.exp)(x), "one float of shape ()"),
    (lambda x: xp.grad(xp.sum)(x > 0), "with respect to floats"),
    (lambda x: xp.grad(xp.sum, 1)(x), "out of range"),
    (lambda x: xp.with_sharding_constraint(x, ("y",)), "the mesh has the axes ['x']"),
    (lambda x: xp.with_sharding_constraint(x, ("x", "x")), "twice"),
    (lambda x: xp.with_sharding_constraint(x, (None, None, "x")), "more entries"),
    (lambda x: xp.trace(lambda y: x + y, X), "belongs to another trace"),
    (lambda x: xp.trace(xp.exp, X, in_shardings=[("x",)]), "needs a mesh"),
    (lambda x: xp.trace(xp.exp, X, mesh={"x": 0}), "at least 1"),
    (lambda x: xp.trace(xp.exp, X, mesh={"x": 2}, in_shardings=("x", None)), "a list of 1 shardings"),
    (lambda x: xp.trace(xp.exp, X, X), "cannot call the function with 2"),
    (lambda x: xp.trace(xp.exp, [1.0]), "must be an array"),
    (lambda x: xp.trace(lambda: None), "returns nothing"),
]


@pytest.mark.parametrize(("function", "message"), MISTAKES, ids=[message for _, message in MISTAKES])
def test_a_mistake_names_its_line(function, message):
    place = re.escape(f"{__file__}:{function.__code__.co_firstlineno}:")
    with pytest.raises(shardpass.Error, match=rf"^{place}\d+: error: .*{re.escape(message)}"):
        xp.trace(function, X, mesh={"x": 2})


def test_functions_need_a_trace():
    with pytest.raises(shardpass.Error, match="only inside a function given to"):
        xp.grad(xp.sum)(X)


def test_an_op_and_its_gradient_point_at_the_users_expression():
    def loss(x):
        y = 2 + xp.sin(x)
        return y.sum()

    module = xp.trace(xp.value_and_grad(loss), X)
    locations = [op.location for op in module.walk() if isinstance(op, hlo.SineOp | hlo.CosineOp)]
    places = [(each.filename.data, each.line.data, each.column.data) for each in locations]
    assert places == [(__file__, loss.__code__.co_firstlineno + 1, 16)] * 2
