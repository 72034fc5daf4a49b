"""Programs for timing: f32 steps on two devices, and one that is too large to run."""

import math

import jax
import jax.numpy as jnp
import optax
from jax.sharding import AbstractMesh
from jax.sharding import PartitionSpec as P

from jax_programs.exporting import (
    constrain,
    f32,
    lower,
    make_mesh,
    program,
    specs_by_name,
    variables_of,
)
from jax_programs.layers import (
    GPT,
    Attention,
    lower_gpt_training,
    mlp,
    rms_norm,
    rope,
    transformer_rules,
    valid_adam_state,
)


@program("bench")
def mlp_tp():
    """Tensor-parallel MLP forward: two large matmuls and one all-reduce."""
    args = (f32(256, 768), f32(768, 3072), f32(3072), f32(3072, 768), f32(768))
    specs = (P(), P(None, "x"), P("x"), P("x"), P())
    return lower(mlp, make_mesh(x=2), args, specs, P())


@program("bench")
def attention_block():
    """Causal self-attention block with the heads sharded."""
    model, x = Attention(heads=8), f32(4, 256, 512)
    params = variables_of(model, x)
    specs = (specs_by_name(params, transformer_rules(None, "x")), P())
    return lower(model.apply, make_mesh(x=2), (params, x), specs, P())


@program("bench", int_range=(0, 2048))
def gpt_train():
    """Two-layer GPT training step with AdamW under FSDP."""
    model = GPT(vocab=2048, width=256, heads=4, layers=2)
    return lower_gpt_training(model, make_mesh(x=2), 4, 64, "x", None)


@program("bench")
def softmax_sharded():
    """Softmax and logsumexp along the sharded axis."""

    def normalise(x):
        return jax.nn.softmax(32 * x), jax.nn.logsumexp(32 * x, -1)

    spec = P(None, "x")
    return lower(normalise, make_mesh(x=2), (f32(1024, 8192),), (spec,), (spec, P()))


@program("bench")
def norm_chain():
    """Two rounds of layer norm, residual add and RMS norm, with the rows sharded."""

    def chain(x, residual, scale, bias, gain):
        for _ in range(2):
            x = jax.nn.standardize(x) * scale + bias + residual
            x = rms_norm(x) * gain
        return x

    args = (f32(4096, 1024), f32(4096, 1024), f32(1024), f32(1024), f32(1024))
    return lower(chain, make_mesh(x=2), args, (P("x"), P("x"), P(), P(), P()), P("x"))


@program("bench")
def adam_update():
    """Elementwise AdamW update of four million sharded parameters."""
    optimizer = optax.adamw(1e-3)

    def update(params, state, grads):
        updates, state = optimizer.update(grads, valid_adam_state(state), params)
        return optax.apply_updates(params, updates), state

    params = [f32(1024, 2048), f32(2048, 1024), f32(2048)]
    args = (params, jax.eval_shape(optimizer.init, params), params)
    specs = jax.tree.map(lambda leaf: P("x") if leaf.ndim else P(), args)
    return lower(update, make_mesh(x=2), args, specs, specs[:2])


@program("bench")
def rope_qkv_concat():
    """Split a fused QKV tensor along its sharded axis, apply RoPE and concatenate it again."""

    def rotate(qkv):
        q, k, v = (part.reshape(4, 256, 16, 64) for part in jnp.split(qkv, 3, -1))
        return jnp.concatenate([t.reshape(4, 256, 1024) for t in (rope(q), rope(k), v)], -1)

    spec = P(None, None, "x")
    return lower(rotate, make_mesh(x=2), (f32(4, 256, 3072),), (spec,), spec)


@program("bench")
def transpose_reshard():
    """Sequence-to-head reshard and back, with transposes in between: all-to-all heavy."""
    mesh = make_mesh(x=2)

    def exchange(x, y):
        by_head = constrain(x.transpose(0, 2, 1, 3), mesh, None, "x")
        centred = by_head - by_head.mean(2, keepdims=True)
        return centred.transpose(0, 2, 1, 3), y + y.T

    specs = (P(None, "x"), P("x"))
    return lower(exchange, mesh, (f32(4, 512, 16, 64), f32(1024, 1024)), specs, specs)


def export_scale(layers, devices):
    """An unrolled GPT training step at 7B-like width on an abstract mesh."""
    tensor = math.gcd(devices, 8) if devices > 8 else math.gcd(devices, 2)
    fsdp = devices // tensor
    if 4096 % fsdp:
        raise SystemExit(f"--devices: the FSDP axis ({fsdp}) must divide the width (4096)")
    mesh = AbstractMesh((fsdp, tensor), ("fsdp", "model"))
    model = GPT(vocab=32000, width=4096, heads=32, layers=layers)
    lowered = lower_gpt_training(model, mesh, 2 * fsdp, 2048, "fsdp", "model")
    title = f"Compile-only GPT training step: {layers} layers, {fsdp}x{tensor} mesh."
    return f"// {title}\n// int-range: 0 32000\n{lowered.as_text()}"
