import contextlib
import shutil

import pytest

from gpu.machines import Machine


def _has_opencl_device():
    import pyopencl

    with contextlib.suppress(pyopencl.Error):
        return any(platform.get_devices() for platform in pyopencl.get_platforms())
    return False


@pytest.fixture(scope="session")
def opencl():
    """Whatever OpenCL there is. PoCL is asked for two devices."""
    pytest.importorskip("pyopencl")
    with contextlib.closing(Machine("opencl", {"POCL_DEVICES": "pthread pthread"})) as machine:
        if not _has_opencl_device():
            pytest.skip("no OpenCL device, and pip has no PoCL for this platform")
        yield machine


@pytest.fixture(scope="session")
def emulator_folder(tmp_path_factory):
    pytest.importorskip("cuda.core")
    if not shutil.which("g++"):
        pytest.skip("the CUDA emulator needs g++")
    return tmp_path_factory.mktemp("emulator")


@pytest.fixture(scope="session")
def cuda(emulator_folder):
    """Three emulated GPUs."""
    with contextlib.closing(Machine("cuda", {}, emulator_folder)) as machine:
        yield machine


@pytest.fixture(params=["opencl", "cuda", "cuda-backwards"])
def machine(request):
    """A missing barrier shows only when the reader runs before the writer, so the emulator tries both orders."""
    chosen = request.getfixturevalue(request.param.removesuffix("-backwards"))
    if chosen.backend == "cuda":
        chosen.order_threads(request.param.endswith("backwards"))
    return chosen
