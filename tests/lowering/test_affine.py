import itertools
import math
import random

import numpy as np
import pytest

from shardpass.lowering import access, affine
from shardpass.lowering.affine import Variable


def evaluate(value, point):
    def atom_value(atom):
        if isinstance(atom, Variable):
            return point[atom]
        dividend = evaluate(atom.dividend, point)
        assert dividend >= 0, "backends divide as unsigned"
        return dividend // atom.divisor if atom.operator == "/" else dividend % atom.divisor

    return value.offset + sum(weight * atom_value(atom) for atom, weight in value.terms)


def points(variables):
    return [dict(zip(variables, at, strict=True)) for at in itertools.product(*(range(v.extent) for v in variables))]


@pytest.mark.parametrize("seed", range(10))
def test_simplified_divisions_keep_their_value_and_their_bounds(seed):
    rng = random.Random(seed)
    variables = [Variable(number, rng.choice([2, 3, 4, 8])) for number in range(3)]
    grid = points(variables)
    pool = [(affine.of(variable), np.array([point[variable] for point in grid])) for variable in variables]
    for _ in range(40):
        (x, xs), (y, ys) = rng.choices(pool, k=2)
        a, b, c, divisor = *rng.choices([-4, -1, 0, 0, 1, 1, 2, 4, 8, 12], k=3), rng.choice([2, 3, 4, 6, 8, 16])
        pool += zip(
            affine.divide(affine.weighted_sum([(x, a), (y, b)], c), divisor),
            divmod(a * xs + b * ys + c, divisor),
            strict=True,
        )
        pool = [entry for entry in pool if len(str(entry[0])) < 1500]
    for value, expected in pool:
        assert [evaluate(value, point) for point in grid] == expected.tolist()
        low, high = affine.bounds(value)
        assert low <= expected.min() and expected.max() <= high


@pytest.mark.parametrize(
    "shapes", [[(24,), (2, 3, 4)], [(4, 6), (3, 8)], [(2, 12), (4, 1, 6), (2, 2, 2, 3)], [(96,), (2, 48), (4, 4, 6)]]
)
def test_a_chain_of_reshapes_leaves_no_division_in_the_address(shapes):
    start = tuple(affine.of(Variable(number, size)) for number, size in enumerate(shapes[0]))
    index = start
    for source, target in itertools.pairwise(shapes):
        assert math.prod(source) == math.prod(target)
        index = access.reshaped(index, source, target)
    assert affine.flatten(index, shapes[-1]) == affine.flatten(start, shapes[0])
