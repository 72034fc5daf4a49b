"""Layers and training steps that the programs share."""

from functools import partial

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
from jax import lax
from jax.sharding import PartitionSpec as P

from jax_programs.exporting import constrain, f32, i32, lower, specs_by_name, variables_of


def rms_norm(x):
    return x * lax.rsqrt(jnp.mean(x * x, -1, keepdims=True) + 1e-6)


def mlp(x, w1, b1, w2, b2):
    return jax.nn.gelu(x @ w1 + b1) @ w2 + b2


def rope(x):
    """Rotate the two halves of the last axis of a [batch, seq, heads, dim] tensor."""
    half = x.shape[-1] // 2
    angle = jnp.arange(x.shape[1])[:, None, None] * 10000.0 ** (-jnp.arange(half) / half)
    cos, sin = jnp.cos(angle).astype(x.dtype), jnp.sin(angle).astype(x.dtype)
    lo, hi = x[..., :half], x[..., half:]
    return jnp.concatenate([lo * cos - hi * sin, hi * cos + lo * sin], -1)


def dense(features, name, **options):
    return nn.Dense(features, name=name, **options)


class Attention(nn.Module):
    heads: int

    @nn.compact
    def __call__(self, x):
        width = x.shape[-1]
        h = nn.LayerNorm()(x)
        q, k, v = (
            dense(width, name, use_bias=False)(h).reshape(*x.shape[:2], self.heads, -1)
            for name in ("query", "key", "value")
        )
        mask = jnp.tril(jnp.ones((x.shape[1],) * 2, bool))
        return x + dense(width, "out")(nn.dot_product_attention(q, k, v, mask=mask).reshape(x.shape))


class Block(nn.Module):
    heads: int

    @nn.compact
    def __call__(self, x):
        x = Attention(self.heads)(x)
        h = nn.gelu(dense(4 * x.shape[-1], "up")(nn.LayerNorm()(x)))
        return x + dense(x.shape[-1], "down")(h)


class GPT(nn.Module):
    vocab: int
    width: int
    heads: int
    layers: int

    @nn.compact
    def __call__(self, tokens, pin=lambda x: x):
        x = nn.Embed(self.vocab, self.width, name="embed")(tokens)
        x += self.param("position", nn.initializers.zeros, (tokens.shape[1], self.width))
        for _ in range(self.layers):
            x = Block(self.heads)(pin(x))
        return dense(self.vocab, "head", use_bias=False)(nn.LayerNorm()(pin(x)))


class LlamaBlock(nn.Module):
    heads: int = 8
    kv_heads: int = 4

    @nn.compact
    def __call__(self, x):
        batch, seq, width = x.shape
        types = {"dtype": x.dtype, "param_dtype": x.dtype}
        linear = partial(dense, use_bias=False, **types)
        dim = width // self.heads
        h = nn.RMSNorm(**types)(x)
        q, k, v = (
            linear(n * dim, name)(h).reshape(batch, seq, n, dim)
            for name, n in (("query", self.heads), ("key", self.kv_heads), ("value", self.kv_heads))
        )
        mixed = jax.nn.dot_product_attention(rope(q), rope(k), v, is_causal=True)
        x += linear(width, "out")(mixed.reshape(x.shape))
        h = nn.RMSNorm(**types)(x)
        h = nn.silu(linear(3 * width, "gate")(h)) * linear(3 * width, "up")(h)
        return x + linear(width, "down")(h)


class ConvNet(nn.Module):
    @nn.compact
    def __call__(self, x):
        x = nn.Conv(8, (3, 3), use_bias=False)(x)
        x = nn.relu(nn.BatchNorm(use_running_average=False, epsilon=1e-8)(x))
        x = nn.max_pool(x, (3, 3), (2, 2), "SAME")
        x = nn.Conv(16, (3, 3), (2, 2), use_bias=False)(x)
        x = nn.relu(nn.BatchNorm(use_running_average=False)(x))
        return nn.Dense(64)(x.mean((1, 2)))


def transformer_rules(fsdp, model):
    """Megatron column/row splits on `model`; the other weight axis goes on `fsdp`."""
    columns = ("query", "key", "value", "gate", "up", "head")
    return {
        **{f"{name}/kernel": P(fsdp, model) for name in columns},
        **dict.fromkeys(("out/kernel", "down/kernel", "embed/embedding"), P(model, fsdp)),
        "up/bias": P(model),
    }


def valid_adam_state(state):
    """Make Adam's second moment non-negative, so that any input is a legal state."""
    return (state[0]._replace(nu=jax.tree.map(jnp.abs, state[0].nu)), *state[1:])


def lower_gpt_training(model, mesh, batch, seq, data, tensor, pinned=True):
    """`pinned` constrains the residual stream to batch sharding, as tuned trainers do."""
    optimizer = optax.adamw(1e-3)

    def pin(x):
        return constrain(x, mesh, data) if pinned else x

    def train_step(params, state, tokens, labels):
        def loss_of(params):
            logits = constrain(model.apply(params, tokens, pin), mesh, data, None, tensor)
            # Summed, so that the gradients are large enough to show in the new moments.
            return optax.softmax_cross_entropy_with_integer_labels(logits, labels).sum()

        loss, grads = jax.value_and_grad(loss_of)(params)
        updates, state = optimizer.update(grads, valid_adam_state(state), params)
        return optax.apply_updates(params, updates), state, loss, optax.tree.norm(grads)

    tokens = i32(batch, seq)
    params = variables_of(model, tokens)
    carried = (params, jax.eval_shape(optimizer.init, params))
    specs = specs_by_name(carried, transformer_rules(data, tensor))
    args = (*carried, tokens, tokens)
    return lower(train_step, mesh, args, (*specs, P(data), P(data)), (*specs, P(), P()))


def lower_convnet_training(mesh, image_spec):
    model = ConvNet()

    def train_step(variables, images, labels):
        def loss_of(params):
            logits, stats = model.apply({**variables, "params": params}, images, mutable="batch_stats")
            return optax.softmax_cross_entropy_with_integer_labels(logits, labels).mean(), stats

        (loss, stats), grads = jax.value_and_grad(loss_of, has_aux=True)(variables["params"])
        params = jax.tree.map(lambda p, g: p - 0.1 * g, variables["params"], grads)
        return {"params": params, **stats}, loss

    images = f32(8, 16, 16, 3)
    args = (variables_of(model, images), images, i32(8))
    return lower(train_step, mesh, args, (P(), image_spec, P(image_spec[0])), P())
