"""Seeded random programs, partitioned and run, against their unsharded reference. tools/fuzz.py runs more."""

import pytest

from fuzz import ONE_PASS_AT_A_TIME, check
from random_programs import OPS, random_program


@pytest.mark.parametrize("seed", range(60))
def test_random_program(seed):
    check(*random_program(f"pipeline/{seed}"))


@pytest.mark.parametrize("seed", range(20))
def test_random_program_through_the_sdy_passes(seed):
    check(*random_program(f"stepwise/{seed}"), passes=ONE_PASS_AT_A_TIME)


@pytest.mark.parametrize("seed", range(20))
def test_random_program_without_propagation(seed):
    check(
        *random_program(f"unpropagated/{seed}"), passes=("sdy-insert-explicit-reshards", "sdy-convert-global-to-local")
    )


@pytest.mark.parametrize("seed", range(20))
def test_chains_of_views(seed):
    check(*random_program(f"views/{seed}", ("concatenate", "pad", "reverse", "roll", "slice")))


def test_the_generator_reaches_every_kind_of_program():
    texts = "".join(random_program(f"pipeline/{seed}")[0] for seed in range(60))
    ops = set(OPS) - {"argmax", "broadcast", "elementwise", "roll"}
    for feature in ("xbf16>", "xi1>", "unreduced=", ":(", "device_ids", "<@other", *(f".{name}" for name in ops)):
        assert feature in texts
