import numpy as np
import pytest

import shardpass
from lowering.graphs import random_program


@pytest.mark.parametrize("seed", range(120))
def test_kernels_compute_what_the_reference_does(seed):
    module, inputs = random_program(seed)
    expected = shardpass.compile(module, backend="reference")(*inputs)
    for got, want in zip(shardpass.compile(module, backend="cpu")(*inputs), expected, strict=True):
        np.testing.assert_array_equal(got, want)
