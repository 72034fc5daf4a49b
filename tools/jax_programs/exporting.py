"""Registers programs and lowers them with shardings."""

import math
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.sharding import AxisType, Mesh, NamedSharding
from jax.sharding import PartitionSpec as P

jax.config.update("jax_platforms", "cpu")
jax.config.update("jax_num_cpu_devices", 8)
jax.config.update("jax_hlo_source_file_canonicalization_regex", r".*[/\\]")

PROGRAMS = {}


def program(folder, int_range=None, debug_info=False):
    """Register a function returning a lowering; its docstring becomes the header."""

    def register(build):
        PROGRAMS[build.__name__] = (folder, build, int_range, debug_info)
        return build

    return register


def array(dtype, *shape):
    return jax.ShapeDtypeStruct(shape, dtype)


f32 = partial(array, jnp.float32)
bf16 = partial(array, jnp.bfloat16)
i32 = partial(array, jnp.int32)


def make_mesh(kind=AxisType.Auto, **axes):
    shape = tuple(axes.values())
    devices = np.array(jax.devices()[: math.prod(shape)]).reshape(shape)
    return Mesh(devices, tuple(axes), axis_types=(kind,) * len(axes))


def lower(fn, mesh, args, in_specs, out_specs=None, **options):
    """Lower `fn`; a spec of None leaves that sharding to propagation."""

    def named(specs):
        return jax.tree.map(partial(NamedSharding, mesh), specs)

    jitted = jax.jit(fn, in_shardings=named(in_specs), out_shardings=named(out_specs), **options)
    return jitted.trace(*args).lower(lowering_platforms=("cpu",))


def constrain(x, mesh, *spec):
    return lax.with_sharding_constraint(x, NamedSharding(mesh, P(*spec)))


def variables_of(model, *args):
    return jax.eval_shape(model.init, jax.random.key(0), *args)


def specs_by_name(tree, rules):
    """Give each leaf the spec of the first rule its path ends with, else replicate."""

    def pick(path, _):
        name = jax.tree_util.keystr(path, simple=True, separator="/")
        return next((spec for suffix, spec in rules.items() if name.endswith(suffix)), P())

    return jax.tree.map_with_path(pick, tree)
