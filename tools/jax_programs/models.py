"""Small programs, for correctness and communication volume."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import lax
from jax.sharding import AxisType, NamedSharding
from jax.sharding import PartitionSpec as P

from jax_programs.exporting import (
    array,
    bf16,
    constrain,
    f32,
    i32,
    lower,
    make_mesh,
    program,
    specs_by_name,
    variables_of,
)
from jax_programs.layers import (
    GPT,
    Block,
    LlamaBlock,
    lower_convnet_training,
    lower_gpt_training,
    mlp,
    rms_norm,
    transformer_rules,
)


@program("models")
def mlp_megatron():
    """Megatron MLP: column-parallel then row-parallel matmul, on a 2x4 mesh."""
    args = (f32(16, 64), f32(64, 256), f32(256), f32(256, 64), f32(64))
    specs = (P("data"), P(None, "model"), P("model"), P("model"), P())
    return lower(mlp, make_mesh(data=2, model=4), args, specs, P("data"))


@program("models", int_range=(0, 128))
def gpt_forward():
    """Two-layer flax GPT, tensor parallel; the logits' sharding is left to propagation."""
    model, tokens = GPT(vocab=128, width=64, heads=4, layers=2), i32(4, 16)
    params = variables_of(model, tokens)
    specs = (specs_by_name(params, transformer_rules(None, "model")), P("data"))
    return lower(model.apply, make_mesh(data=2, model=4), (params, tokens), specs)


@program("models")
def llama_block_bf16():
    """Llama block in bf16: RMSNorm, RoPE, grouped-query attention and SwiGLU."""
    model, x = LlamaBlock(), bf16(4, 16, 64)
    params = variables_of(model, x)
    specs = (specs_by_name(params, transformer_rules(None, "model")), P("data"))
    return lower(model.apply, make_mesh(data=2, model=4), (params, x), specs, P("data"))


@program("models", int_range=(0, 128))
def gpt_train_fsdp_tp():
    """GPT AdamW step under FSDP + TP with vocabulary-sharded loss; activations unconstrained."""
    model = GPT(vocab=128, width=64, heads=4, layers=2)
    mesh = make_mesh(fsdp=4, model=2)
    return lower_gpt_training(model, mesh, 8, 16, "fsdp", "model", pinned=False)


@program("models")
def scan_layers():
    """Loss and gradients of a rematerialised scan over four stacked FSDP + TP layers."""

    @jax.checkpoint
    def layer(x, weights):
        return x + mlp(rms_norm(x), *weights), None

    def loss_of(weights, x):
        return jnp.mean(lax.scan(layer, x, weights)[0] ** 2)

    weights = (f32(4, 32, 128), f32(4, 128), f32(4, 128, 32), f32(4, 32))
    specs = (P(None, "fsdp", "model"), P(None, "model"), P(None, "model", "fsdp"), P())
    mesh, args = make_mesh(fsdp=2, model=4), (weights, f32(8, 16, 32))
    return lower(jax.value_and_grad(loss_of), mesh, args, (specs, P("fsdp")), (P(), specs))


@program("models")
def kv_cache_decode():
    """One greedy decode step: donated KV cache, dynamic_update_slice, sharded argmax."""

    def decode(keys, values, token, position, embed, wq, wk, wv, wo, head):
        x = rms_norm(embed[token])
        q, k, v = ((x @ w).reshape(4, 1, 8, 8) for w in (wq, wk, wv))
        keys = lax.dynamic_update_slice_in_dim(keys, k, position, 1)
        values = lax.dynamic_update_slice_in_dim(values, v, position, 1)
        mixed = nn.dot_product_attention(q, keys, values, mask=jnp.arange(64) <= position)
        logits = rms_norm(x + mixed.reshape(4, 64) @ wo) @ head
        return keys, values, logits, jnp.argmax(logits, -1)

    cache, cache_spec, columns = f32(4, 64, 8, 8), P("data", None, "model"), P(None, "model")
    args = (cache, cache, i32(4), i32(), *[f32(64, 64)] * 5, f32(64, 128))
    ins = (cache_spec, cache_spec, P("data"), P(), P("model"), *[columns] * 3, P("model"), columns)
    outs = (cache_spec, cache_spec, P("data", "model"), P("data"))
    return lower(decode, make_mesh(data=2, model=4), args, ins, outs, donate_argnums=(0, 1))


@program("models")
def moe_top2():
    """Mixture of experts: top-2 routing with a capacity limit, experts sharded."""
    mesh = make_mesh(expert=4, model=2)
    groups, tokens, experts, capacity = 8, 16, 8, 6

    def moe(x, router, w_in, w_out):
        h = rms_norm(x)
        probs = jax.nn.softmax(h @ router)
        gates, chosen = lax.top_k(probs, 2)
        picked = jax.nn.one_hot(chosen, experts, dtype=jnp.int32)
        rank = jnp.cumsum(picked.reshape(groups, -1, experts), 1).reshape(picked.shape)
        slots = jax.nn.one_hot(rank * picked - 1, capacity)
        routed = constrain(jnp.einsum("gskec,gsd->egcd", slots, h), mesh, "expert")
        hidden = jax.nn.gelu(jnp.einsum("egcd,edf->egcf", routed, w_in))
        out = jnp.einsum("egcf,efd->egcd", hidden, w_out)
        combine = jnp.einsum("gskec,gsk->gsec", slots, gates)
        balance = experts * jnp.sum(probs.mean((0, 1)) * picked.mean((0, 1, 2)))
        return x + jnp.einsum("gsec,egcd->gsd", combine, out), balance

    args = (f32(groups, tokens, 32), f32(32, experts), f32(experts, 32, 64), f32(experts, 64, 32))
    specs = (P("expert"), P(), P("expert", None, "model"), P("expert", "model"))
    return lower(moe, mesh, args, specs, (P("expert"), P()))


@program("models")
def convnet_train_batch():
    """Conv net SGD step (convolution, batch norm, max pool), batch sharded eight ways."""
    return lower_convnet_training(make_mesh(data=8), P("data"))


@program("models")
def convnet_train_spatial():
    """Conv net SGD step with batch, height and width all sharded: needs halo exchange."""
    return lower_convnet_training(make_mesh(data=2, h=2, w=2), P("data", "h", "w"))


@program("models")
def shard_map_collectives():
    """shard_map with all_gather, psum_scatter, ppermute, all_to_all, psum, pmax, axis_index."""
    mesh = make_mesh(data=2, model=4)

    @jax.shard_map(
        mesh=mesh,
        in_specs=(P("data", "model"), P(None, "model"), P("model")),
        out_specs=(P(("data", "model")), P(), P("data")),
    )
    def body(x, w1, w2):
        h = jnp.tanh(lax.all_gather(x, "model", axis=1, tiled=True) @ w1)
        y = lax.psum_scatter(h @ w2, "model", scatter_dimension=1, tiled=True)
        y += lax.ppermute(y, "model", [(i, (i + 1) % 4) for i in range(4)])
        y *= 1 + lax.axis_index("model")
        rows = lax.all_to_all(y, "model", 0, 1, tiled=True)
        return rows, lax.psum(jnp.sum(y * y), ("data", "model")), lax.pmax(y.max(1), "model")

    def forward(x, w1, w2):
        rows, energy, peak = body(rms_norm(x), w1, w2)
        return rows * lax.rsqrt(energy + 1), peak

    args = (f32(16, 32), f32(32, 64), f32(64, 32))
    return lower(forward, mesh, args, (P("data"), P(None, "model"), P("model")), P("data"))


@program("models")
def dropout_threefry():
    """MLP with Gaussian input noise and flax dropout, drawn from a threefry key."""

    def forward(key_data, step, x, w1, w2):
        key = jax.random.fold_in(jax.random.wrap_key_data(key_data), step)
        noise_key, drop_key = jax.random.split(key)
        h = jax.nn.gelu((rms_norm(x) + 0.1 * jax.random.normal(noise_key, x.shape)) @ w1)
        return nn.Dropout(0.25, deterministic=False).apply({}, h, rng=drop_key) @ w2

    args = (array(jnp.uint32, 2), i32(), f32(16, 32), f32(32, 128), f32(128, 32))
    specs = (P(), P(), P("data"), P(None, "model"), P("model"))
    return lower(forward, make_mesh(data=2, model=4), args, specs, P("data"))


@program("models")
def stencil_heat():
    """Heat-equation steps on a sharded grid: roll, pad, slice, flip and strided restriction."""

    def solve(u, source):
        def step(_, u):
            walled = jnp.pad(u, ((0, 0), (1, 1)))
            around = jnp.roll(u, 1, 0) + jnp.roll(u, -1, 0) + walled[:, 2:] + walled[:, :-2]
            return u + 0.2 * (around - 4 * u) + 0.01 * source

        u = lax.fori_loop(0, 4, step, u)
        return u + jnp.flip(u, 0), lax.slice(u, (0, 0), u.shape, (2, 2))

    return lower(solve, make_mesh(x=4, y=2), (f32(64, 64),) * 2, P("x", "y"), P("x", "y"))


@program("models")
def constraints_uneven():
    """Sharding constraints on sizes the mesh does not divide, an open dimension and sub-axes."""
    mesh = make_mesh(data=2, model=4)

    def forward(x, w1, w2):
        h = constrain(rms_norm(x)[:, 1:] @ w1, mesh, "data", None, "model")  # 4 x 15 x 50
        h = constrain(jax.nn.softmax(h), mesh, P.UNCONSTRAINED, "model", None)
        flat = constrain(h.reshape(60, 50), mesh, ("data", "model"))
        y = constrain(flat @ w2, mesh, "data", "model")
        return jnp.tanh(y.reshape(60, 2, 12)).sum(0), flat.min(0), y

    args = (f32(4, 16, 32), f32(32, 50), f32(50, 24))
    return lower(forward, mesh, args, (P("data"), P(), P(None, "model")))


@program("models")
def explicit_axes():
    """MLP gradients in JAX's explicit-sharding mode, with a reshard and an unreduced value."""
    mesh = make_mesh(AxisType.Explicit, data=2, model=4)

    def loss_of(weights, x):
        h = jax.nn.gelu(rms_norm(x) @ jax.reshard(weights[0], P(None, "model")))
        y = jnp.dot(h, weights[1], out_sharding=P("data", "model"))
        return jnp.mean(y * y)

    def step(weights, x):
        gram = jnp.einsum("bi,bj->ij", x, x, out_sharding=P(None, None, unreduced={"data"}))
        return *jax.value_and_grad(loss_of)(weights, x), jax.reshard(gram + gram, P("data"))

    specs = (P("data", "model"), P("model"))
    args = jax.tree.map(
        lambda arg, spec: arg.update(sharding=NamedSharding(mesh, spec)),
        ((f32(32, 128), f32(128, 32)), f32(16, 32)),
        (specs, P("data")),
    )
    with jax.set_mesh(mesh):
        return lower(step, mesh, args, (specs, P("data")), (P(), specs, P("data")))


@program("models", debug_info=True)
def debug_locations():
    """Transformer block with source locations; its sequence-sharded input forces reshards."""
    model, x = Block(heads=4), f32(4, 16, 32)
    params = variables_of(model, x)
    spec = P("data", "model")
    specs = (specs_by_name(params, transformer_rules("data", "model")), spec)
    return lower(model.apply, make_mesh(data=2, model=2), (params, x), specs, spec)


@program("models")
def int8_lora_cond():
    """Int8 quantised matmul with a LoRA branch under lax.cond."""

    def forward(x, weight, scale, lora_a, lora_b, adapter):
        quantised = jnp.clip(jnp.round(x * 256), -127, 127).astype(jnp.int8)
        y = jnp.dot(quantised, weight - 32, preferred_element_type=jnp.int32) * scale / 65536
        return lax.cond(adapter % 2 == 0, lambda: y + x @ lora_a @ lora_b, lambda: jnp.tanh(y))

    args = (f32(16, 64), array(jnp.int8, 64, 128), f32(128), f32(64, 4), f32(4, 128), i32())
    specs = (P("data"), P(None, "model"), P("model"), P(), P(None, "model"), P())
    return lower(forward, make_mesh(data=2, model=4), args, specs, P("data", "model"))
