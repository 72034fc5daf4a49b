"""Teaches shardpass an op of your own: a rule says how to shard it, and a pass says what it computes."""

from dataclasses import dataclass

import numpy as np
from xdsl.passes import ModulePass

import shardpass
from shardpass_dialects import stablehlo as hlo
from shardpass_dialects.stablehlo.builder import Builder
from shardpass_dialects.tensors import element_of

PROGRAM = """
sdy.mesh @mesh = <["x"=2, "y"=2]>
func.func public @main(
    %activations: tensor<8x16xf32> {sdy.sharding = #sdy.sharding<@mesh, [{"x"}, {"y"}]>},
    %weights: tensor<16x4xi8>) -> tensor<8x4xf32> {
  %out = stablehlo.custom_call @int8_matmul(%activations, %weights)
      : (tensor<8x16xf32>, tensor<16x4xi8>) -> tensor<8x4xf32>
  return %out : tensor<8x4xf32>
}
"""

# Each letter is a factor that can be sharded. Sharding k leaves partial sums, which shardpass will add up.
shardpass.register_rule("int8_matmul", "ik,kj->ij", reduction="k")


@dataclass(frozen=True)
class ExpandInt8Matmul(ModulePass):
    """Replaces each call with a conversion and a matrix product."""

    name = "expand-int8-matmul"

    def apply(self, ctx, op):
        for call in list(op.walk()):
            if isinstance(call, hlo.CustomCallOp) and call.call_target_name.data == "int8_matmul":
                activations, weights = call.operands
                builder = Builder.before(call)
                floats = builder.convert(weights, element_of(activations))
                product = builder.dot_general(activations, floats, hlo.DotDimensionNumbers((), (), (1,), (0,)))
                call.results[0].replace_all_uses_with(product)
                builder.block.erase_op(call)


module = shardpass.parse(PROGRAM)
shardpass.apply(module, "shardpass-partition")
print(shardpass.to_text(module))  # each device calls @int8_matmul on a 4x8 and an 8x4 block

shardpass.apply(module, ExpandInt8Matmul())
rng = np.random.default_rng(0)
activations, weights = rng.standard_normal((8, 16), np.float32), rng.integers(-128, 128, (16, 4), np.int8)
(out,) = shardpass.compile(module)(activations, weights)
np.testing.assert_allclose(out, activations @ weights, atol=1e-3)
print("The result matches NumPy's.")
