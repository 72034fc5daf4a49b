"""Seeded random sharded programs. All their values are small whole numbers, so any order of summing is exact."""

import math

import numpy as np

from random_programs import lookups, ops, windows  # noqa: F401 (they fill OPS)
from random_programs.registry import OPS
from random_programs.writer import Writer

_MOST_ELEMENTS = 10_000


def random_program(seed, names=tuple(OPS)):
    """The text of a chain of up to six of the named ops, and inputs for it."""
    writer = Writer(seed)
    rng = writer.rng
    values = [writer.argument([writer.size() for _ in range(rng.randint(1, 3))])]
    for _ in range(rng.randint(1, 6)):
        x = values[-1]
        if not 0 < len(x.shape) <= 4 or math.prod(x.shape) > _MOST_ELEMENTS:
            break
        x = OPS[rng.choice(names)](writer, x, rng.randrange(len(x.shape)))
        values.append(writer.constrain(x) if rng.random() < 0.4 else x)
    text = writer.module([values[-1], *(x for x in values[1:-1] if rng.random() < 0.25)])
    numbers = np.random.default_rng(rng.getrandbits(32))
    return text, [argument.draw(numbers) for argument in writer.arguments]
