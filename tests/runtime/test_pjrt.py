"""The per-device module runs through JAX's PJRT client. The example needs a process of its own, to have 8 devices."""

import importlib.util
import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLE = Path(__file__).parents[2] / "examples" / "run_on_pjrt.py"


@pytest.mark.skipif(not importlib.util.find_spec("jax"), reason="needs JAX")
def test_the_example_matches_jax():
    finished = subprocess.run([sys.executable, EXAMPLE], capture_output=True, text=True, check=False)
    assert finished.returncode == 0, finished.stderr
    assert "matches jax.jit" in finished.stdout
