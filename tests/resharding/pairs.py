"""Seeded pairs of layouts: sub-axes, unreduced axes, uneven and empty shards, other device orders, other meshes."""

import math
import random
from typing import NamedTuple

from shardpass.sharding.layout import Axis, Layout, describe, sharding_for, written_layout
from shardpass_dialects.sdy import Mesh


class Pair(NamedTuple):
    source: Layout
    target: Layout
    shape: tuple[int, ...]

    def tensor_type(self, element="i32"):
        return f"tensor<{''.join(f'{size}x' for size in self.shape)}{element}>"

    def meshes(self):
        """Declares @source and, if the target has another mesh, @target."""
        meshes = {self.target.mesh: "target", self.source.mesh: "source"}
        return "".join(mesh_text(name, mesh) for mesh, name in meshes.items())

    def shardings(self):
        target_mesh = "source" if self.target.mesh == self.source.mesh else "target"
        return f"<@source, {describe(self.source)}>", f"<@{target_mesh}, {describe(self.target)}>"


def mesh_text(name, mesh):
    axes = ", ".join(f'"{axis}"={size}' for axis, size in mesh.axes)
    return f"sdy.mesh @{name} = <[{axes}]{f', device_ids={list(mesh.device_ids)}' if mesh.device_ids else ''}>\n"


def random_mesh(rng, sizes):
    order = list(range(math.prod(sizes)))
    shuffled = rng.sample(order, len(order)) if rng.random() < 0.25 else order
    return Mesh(tuple(zip("xyz", sizes, strict=False)), () if shuffled == order else tuple(shuffled))


def random_layout(rng, mesh, rank):
    parts = []
    for name, size in mesh.axes:
        cut = rng.choice([n for n in range(1, size + 1) if size % n == 0])
        parts += [Axis(name, 1, cut), Axis(name, cut, size // cut)] if 1 < cut < size else [Axis(name, 1, size)]
    dims, unreduced = [[] for _ in range(rank)], []
    for part in rng.sample(parts, len(parts)):
        rng.choices([*dims, unreduced, []], [4 / max(rank, 1)] * rank + [1, 1])[0].append(part)
    return written_layout(sharding_for(Layout(mesh, tuple(map(tuple, dims)), tuple(unreduced)), mesh), mesh)


def random_pair(seed, *, even=False, other_axes=True):
    rng = random.Random(seed)
    sizes = rng.choice([[2], [4], [6], [2, 2], [2, 3], [4, 2], [3, 4], [2, 1, 2], [2, 2, 2], [2, 3, 2], [6, 2]])
    mesh = other = random_mesh(rng, sizes)
    if rng.random() < 0.25:
        other = random_mesh(rng, rng.sample(sizes, len(sizes)) if other_axes else sizes)
    rank = rng.choice([0, 1, 1, 2, 2, 2, 2, 3, 3])
    shape = tuple(mesh.size if even else rng.choice([mesh.size, rng.randint(1, 13)]) for _ in range(rank))
    return Pair(random_layout(rng, mesh, rank), random_layout(rng, other, rank), shape)
