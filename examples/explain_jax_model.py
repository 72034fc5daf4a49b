"""Brings in a JAX model, explains its collectives, and finds a sharding that sends less. Needs JAX."""

import jax
import jax.numpy as jnp
from jax.sharding import AbstractMesh, NamedSharding
from jax.sharding import PartitionSpec as P

from shardpass.report import explain, print_report

MESH = AbstractMesh((4, 8), ("data", "model"))  # 32 devices, none of which has to exist
SHAPES = {"x": (512, 1024), "w_up": (1024, 4096), "w_down": (4096, 1024)}


def feed_forward(x, w_up, w_down):
    hidden = jax.nn.gelu(x @ w_up)
    return x + hidden @ w_down


def explain_with(**specs):
    arguments = [
        jax.ShapeDtypeStruct(shape, jnp.float32, sharding=NamedSharding(MESH, specs[name]))
        for name, shape in SHAPES.items()
    ]
    return explain(jax.jit(feed_forward).trace(*arguments).lower(lowering_platforms=("cpu",)))


by_rows = explain_with(x=P("data"), w_up=P("model"), w_down=P("model"))
print_report(by_rows)

megatron = explain_with(x=P("data"), w_up=P(None, "model"), w_down=P("model"))
print(f"\nWith w_up sharded by columns, a device sends {megatron.bytes_per_device:,} bytes:")
for collective in megatron.collectives:
    print(f"  {collective.kind} at {collective.location}: {collective.reason}")
assert megatron.bytes_per_device < by_rows.bytes_per_device
