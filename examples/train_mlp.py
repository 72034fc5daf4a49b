"""Trains a small classifier on four devices: the batch is split over "data", and the hidden layer over "model"."""

import numpy as np

import shardpass
import shardpass.frontend as xp

BATCH, FEATURES, HIDDEN, CLASSES = 256, 32, 128, 10
LEARNING_RATE = 0.5


def loss(weights, inputs, labels):
    w1, b1, w2 = weights
    return xp.cross_entropy(xp.relu(inputs @ w1 + b1) @ w2, labels)


def step(inputs, labels, *weights):
    value, gradients = xp.value_and_grad(loss)(weights, inputs, labels)
    return value, [weight - LEARNING_RATE * gradient for weight, gradient in zip(weights, gradients, strict=True)]


rng = np.random.default_rng(0)
inputs = rng.standard_normal((BATCH, FEATURES), np.float32)
labels = (inputs @ rng.standard_normal((FEATURES, CLASSES))).argmax(axis=1)
weights = [
    rng.standard_normal((FEATURES, HIDDEN), np.float32) / FEATURES**0.5,
    np.zeros(HIDDEN, np.float32),
    rng.standard_normal((HIDDEN, CLASSES), np.float32) / HIDDEN**0.5,
]

# The first layer is split by columns and the second by rows, so the hidden activations are never gathered.
weight_shardings = [(None, "model"), ("model",), ("model", None)]
module = xp.trace(
    step,
    inputs,
    labels,
    *weights,
    mesh={"data": 2, "model": 2},
    in_shardings=[("data", None), ("data",), *weight_shardings],
    out_shardings=[(), *weight_shardings],
)
program = shardpass.compile(module)

losses = []
for number in range(101):
    value, *weights = program(inputs, labels, *weights)
    losses.append(float(value))
    if number % 20 == 0:
        print(f"step {number:3}: loss {value:.4f}")

assert losses[-1] < losses[0] / 10, "the loss did not fall"
