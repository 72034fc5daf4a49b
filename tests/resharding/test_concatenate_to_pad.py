import numpy as np
import pytest

import shardpass
from shardpass_dialects.elements import BY_NAME

PROGRAM = """
sdy.mesh @mesh = <["x"=2, "y"=2]>
func.func public @main(%a: tensor<2x256xT> {sdy.sharding = #sdy.sharding<@mesh, [{"y"}, {"x"}]>}, %b: tensor<2x6xT>)
    -> (tensor<2x518xT> {sdy.sharding = #sdy.sharding<@mesh, [{?}, {"x"}]>}) {
  %0 = stablehlo.concatenate %a, %b, %a, dim = 1 : (tensor<2x256xT>, tensor<2x6xT>, tensor<2x256xT>) -> tensor<2x518xT>
  return %0 : tensor<2x518xT>
}"""


def awkward_values(dtype):
    """Random bits, so NaNs and subnormals, with a -0.0 among them."""
    rng = np.random.default_rng(0)
    if dtype.kind == "b":
        return rng.random((2, 256)) < 0.5
    if dtype.kind == "c":
        return np.resize(np.array([complex(-0.0, 0.0), complex(0.0, -0.0), 1 + 2j], dtype), (2, 256))
    bits = rng.integers(0, 256, (2, 256 * dtype.itemsize), np.uint8)
    bits[0, : dtype.itemsize] = [0] * (dtype.itemsize - 1) + [0x80]
    return bits.view(dtype)


@pytest.mark.parametrize("before", ["", "sdy-propagation-pipeline,"], ids=["before", "after"])
@pytest.mark.parametrize("element", ["i1", "i8", "f32", "bf16", "f8E5M2", "f8E8M0FNU", "complex<f32>"])
def test_the_result_has_the_same_bits(element, before):
    module = shardpass.parse(PROGRAM.replace("xT>", f"x{element}>"))
    shardpass.apply(module, f"{before}shardpass-concatenate-to-pad")
    assert "concatenate" not in shardpass.to_text(module)
    a = awkward_values(BY_NAME[element].dtype)
    b = a[:, :6].copy()
    (result,) = shardpass.compile(module, backend="numpy")(a, b)
    assert result.tobytes() == np.concatenate([a, b, a], axis=1).tobytes()
