"""Small programs whose figures can be worked out by hand."""

MATMUL = """\
sdy.mesh @mesh = <["data"=2, "model"=4]>
func.func public @main(%x: tensor<16x32xf32> {sdy.sharding = #sdy.sharding<@mesh, [{"data"}, {"model"}]>},
                       %w: tensor<32x8xf32>)
    -> (tensor<16x8xf32> {sdy.sharding = #sdy.sharding<@mesh, [{"data"}, {}]>}) {
  %scaled = stablehlo.tanh %x : tensor<16x32xf32>
  %42 = stablehlo.dot %scaled, %w : (tensor<16x32xf32>, tensor<32x8xf32>) -> tensor<16x8xf32>
  return %42 : tensor<16x8xf32>
}
"""
MATMUL_BYTES = 2 * (8 * 8 * 4) * 3 // 4

HOSTILE = "</script><img src=x onerror=alert(1)>[red]$title"
WITH_HOSTILE_NAMES = MATMUL.replace("model", f"{HOSTILE}\\1B[2J").replace(
    "-> tensor<16x8xf32>\n", f'-> tensor<16x8xf32> loc("{HOSTILE}"("{HOSTILE}.py":7:3))\n'
)


def sharded_on_x(body, tensor="tensor<8xf32>", arguments=""):
    """`body` turns %x into %y, and `T` in it stands for their type."""
    sharded = f'{tensor} {{sdy.sharding = #sdy.sharding<@mesh, [{{"x"}}]>}}'
    return f"""sdy.mesh @mesh = <["x"=2]>
        func.func public @main(%x: {sharded}{arguments}) -> ({sharded}) {{
          {body.replace(" T", f" {tensor}").replace("(T", f"({tensor}")}
          return %y : {tensor}
        }}"""
