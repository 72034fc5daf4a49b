"""Real ranks on this machine."""

import importlib.util
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

MPIEXEC = shutil.which("mpiexec", path=Path(sys.executable).parent) or shutil.which("mpiexec")
RANKS = Path(__file__).with_name("mpi_ranks.py")
MODELS = Path(__file__).parents[1] / "programs" / "models"

pytestmark = pytest.mark.skipif(
    not (MPIEXEC and importlib.util.find_spec("mpi4py")), reason="needs mpi4py and mpiexec: pip install mpi4py mpich"
)


def launch(ranks, *arguments):
    command = [MPIEXEC, "-n", ranks, sys.executable, *arguments]
    return subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=300, check=False)


@pytest.mark.parametrize("ranks", [2, 4])
def test_collectives_and_programs(ranks):
    job = launch(ranks, RANKS, "results")
    assert job.returncode == 0, job.stderr


def test_an_exception_on_one_rank_ends_the_job():
    job = launch(2, RANKS, "failure")
    assert job.returncode != 0
    assert "the disk of rank 1 is full" in job.stderr


def test_the_command_checks_native_code_and_reports_once():
    job = launch(2, "-m", "shardpass.cli.run", MODELS / "shard_map_collectives.mlir", "--mpi", "--check")
    assert (job.returncode, job.stdout.count("check passed")) == (0, 1), job.stderr


def test_a_rank_count_that_does_not_fit_is_refused_once():
    job = launch(3, "-m", "shardpass.cli.run", MODELS / "mlp_megatron.mlir", "--mpi", "--backend=numpy")
    assert job.returncode == 1
    assert job.stderr.count("3 ranks cannot share 8 devices equally; rank counts that can: 1, 2, 4, 8") == 1
