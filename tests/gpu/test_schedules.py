import numpy as np
import pytest

import shardpass
from gpu.kernels import CASES
from shardpass.codegen.gpu import CUDA_C, OPENCL_C, render
from shardpass.codegen.gpu.schedule import choose
from shardpass_dialects import kernel


@pytest.mark.parametrize("name", CASES)
def test_each_case_gets_the_schedule_it_is_meant_to_test(name):
    case = CASES[name]
    root = next(op for op in shardpass.parse(case.text()).walk() if isinstance(op, kernel.ParallelOp | kernel.MatmulOp))
    schedule = choose(root)
    assert type(schedule) is case.schedule
    assert {setting: getattr(schedule, setting) for setting in case.settings} == case.settings


@pytest.mark.parametrize("name", CASES)
def test_results_are_exact(machine, name):
    case = CASES[name]
    for found, expected in zip(machine.run(case.text(), *case.inputs), case.outputs, strict=True):
        np.testing.assert_array_equal(found, expected, strict=True)


@pytest.mark.parametrize("name", ["vectors", "transpose", "block_per_row", "split_columns", "large_product"])
def test_narrowed_kernels_have_no_64_bit_arithmetic(name):
    module = shardpass.parse(CASES[name].text())
    assert "i64" not in render(module, CUDA_C).text.partition("extern")[2]
    opencl = render(module, OPENCL_C).text
    assert "(ui32)get_local_id(0)" in opencl
    assert all("_offset" in line for line in opencl.partition("__kernel")[2].splitlines() if "i64" in line)


def test_no_variable_takes_the_name_of_a_type(opencl):
    loop = "kernel.for (%j: i32 < 1) { kernel.store %x, %r0[%j] }\n"
    body = f"%x = kernel.load %a0[0] : f32\n kernel.parallel () {{ {loop * 70} }}"
    x = np.ones(1, np.float32)
    assert opencl.run(CASES["vectors"]._replace(body=body, inputs=(x,), outputs=(x,)).text(), x) == (x,)
