"""Seeded random programs whose annotations conflict, so that the order and tie-breaks of propagation decide."""

import random

TYPE = "tensor<8x8xf32>"
_AXES = ['"a"', '"b"', '"c"', '"unit"']
_HALVES = ['"c":(1)2', '"c":(2)2']

_OPS = [
    "%r = stablehlo.negate %x ATTR : T",
    "%r = stablehlo.add %x, %y ATTR : T",
    "%r = stablehlo.multiply %x, %y ATTR : T",
    "%r = stablehlo.transpose %x, dims = [1, 0] ATTR : (T) -> T",
    "%r = stablehlo.reverse %x, dims = [0] ATTR : T",
    "%r = stablehlo.dot_general %x, %y, contracting_dims = [1] x [0] ATTR : (T, T) -> T",
    "%r = sdy.sharding_constraint %x SHARDING : T",
    "%r = sdy.propagation_barrier %x allowed_direction=BACKWARD : T",
    "%r = stablehlo.optimization_barrier %x : T",
    """%r.0 = stablehlo.reshape %x : (T) -> tensor<2x32xf32>
    %r.1 = stablehlo.abs %r.0 : tensor<2x32xf32>
    %r = stablehlo.reshape %r.1 ATTR : (tensor<2x32xf32>) -> T""",
    """%r.0 = stablehlo.constant dense<0.0> : tensor<f32>
    %r.1 = stablehlo.reduce(%x init: %r.0) applies stablehlo.add across dimensions = [0] \
    : (T, tensor<f32>) -> tensor<8xf32>
    %r = stablehlo.broadcast_in_dim %r.1, dims = [0] ATTR : (tensor<8xf32>) -> T""",
    """%r.0 = stablehlo.concatenate %x, %y, dim = 1 : (T, T) -> tensor<8x16xf32>
    %r = stablehlo.slice %r.0 [0:8, 2:10] ATTR : (tensor<8x16xf32>) -> T""",
    """%r.0 = stablehlo.iota dim = 0 : T
    %r = stablehlo.abs %r.0 : T""",
]
_OPS_WITH_BODIES = [
    """%r = stablehlo.abs %x : T
    sdy.sharding_group %r group_id=0 : T""",
    "%r = func.call @helper(%x, %y) : (T, T) -> T",
    """%r = stablehlo.while(%r.state = %x) : T cond {
    %r.go = stablehlo.constant dense<false> : tensor<i1>
    stablehlo.return %r.go : tensor<i1>
    } do {
    %r.next = stablehlo.add %r.state, %y ATTR : T
    stablehlo.return %r.next : T
    }""",
    """%r = "stablehlo.case"(%index) ({ stablehlo.return %x : T }, { stablehlo.return %y : T }) : (tensor<i32>) -> T""",
    """%r = sdy.manual_computation(%x) in_shardings=[<@mesh, [{"a", ?}, {?}]>] out_shardings=[<@mesh, [{"a", ?}, {?}]>]
    manual_axes={"a"} (%r.local: tensor<4x8xf32>) {
    %r.0 = stablehlo.abs %r.local : tensor<4x8xf32>
    sdy.return %r.0 : tensor<4x8xf32>
    } : (T) -> T""",
]


def _sharding(rng):
    dims = [[], []]
    for axis in rng.sample(_AXES, rng.randint(1, 3)):
        rng.choice(dims).append(rng.choice(_HALVES) if axis == '"c"' and rng.random() < 0.2 else axis)
    entries = [axes + ["?"] * (rng.random() < 0.5) for axes in dims]
    priorities = [f"p{rng.randint(1, 2)}" if entry and rng.random() < 0.1 else "" for entry in entries]
    spelled = [f"{{{', '.join(entry)}}}{priority}" for entry, priority in zip(entries, priorities, strict=True)]
    return f"<@mesh, [{', '.join(spelled)}]>"


def _typed(rng, chance):
    return f"{TYPE} {{sdy.sharding = #sdy.sharding{_sharding(rng)}}}" if rng.random() < chance else TYPE


def _body(rng, values, templates, length):
    """The lines, and the values that nothing uses."""
    lines, unused = [], []
    for number in range(length):
        template, name = rng.choice(templates), f"%v{number}"
        operands = {hole: rng.choice(values[-4:]) for hole in ("%x", "%y") if hole in template}
        attribute = f"{{sdy.sharding = #sdy.sharding_per_value<[{_sharding(rng)}]>}}" if rng.random() < 0.1 else ""
        template = template.replace("ATTR", attribute).replace("SHARDING", _sharding(rng)).replace("T", TYPE)
        for hole, text in {"%r": name, **operands}.items():
            template = template.replace(hole, text)
        lines.append(template)
        unused = [*(value for value in unused if value not in operands.values()), name]
        values = [*values, name]
    return "\n".join(lines), unused


def conflicting_program(seed):
    rng = random.Random(seed)
    arguments = [f"%arg{index}" for index in range(rng.randint(1, 4))]
    body, results = _body(rng, arguments, _OPS + _OPS_WITH_BODIES, rng.randint(2, 12))
    helper, unused = _body(rng, ["%arg0", "%arg1"], _OPS, 1)
    return f"""sdy.mesh @mesh = <["a"=2, "b"=2, "c"=4, "unit"=1]>
func.func @main({", ".join(f"{name}: {_typed(rng, 0.6)}" for name in arguments)}, %index: tensor<i32>)
    -> ({", ".join(_typed(rng, 0.4) for _ in results)}) {{
{body}
return {", ".join(results)} : {", ".join([TYPE] * len(results))}
}}
func.func private @helper(%arg0: {TYPE}, %arg1: {TYPE}) -> {TYPE} {{
{helper}
%sum = stablehlo.add {unused[0]}, %arg0 : {TYPE}
return %sum : {TYPE}
}}
"""
