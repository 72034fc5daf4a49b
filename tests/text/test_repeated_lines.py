"""A line that repeats an earlier one takes a short cut through the parser, verifier and printer."""

import pytest

import shardpass
from shardpass.text.line_cache import LineCache

SIGNATURE = "func.func @f(%a: tensor<2xf32>, %b: tensor<2xf32>, %s: tensor<f32>) {\n"
REDUCE = "stablehlo.reduce(%a init: %s) applies stablehlo.add across dimensions = [0]"
BODIES = {
    "operands in another order": "%0 = stablehlo.subtract %a, %a : T\n%1 = stablehlo.subtract %b, %0 : T",
    "a name in a string": '%0 = stablehlo.abs %a {x = "%a"} : T\n%1 = stablehlo.abs %a {x = "%b 5%s"} : T',
    "a name in a comment": "%0 = stablehlo.abs %a : T // %a\n%1 = stablehlo.abs %b : T // %s",
    "two ops on a line": "%0 = stablehlo.abs %a : T %1 = stablehlo.abs %0 : T\n"
    "%2 = stablehlo.abs %b : T %3 = stablehlo.abs %a : T",
    "unnamed results": "stablehlo.abs %a : T\nstablehlo.abs %b : T",
    "groups of results": "%0:2 = stablehlo.optimization_barrier %a, %b : T, T\n"
    "%1:2 = stablehlo.optimization_barrier %0#1, %0#0 : T, T\n%2:2 = stablehlo.optimization_barrier %1#1, %0#0 : T, T",
    "a region": "".join(f"%{i} = {REDUCE} : (T, tensor<f32>) -> tensor<f32>\n" for i in range(2)),
    "a location on the next line": '%0 = stablehlo.abs %a : T\n%1 = stablehlo.abs %a : T\nloc("here")',
    "locations": "".join(
        f"%v{i} = stablehlo.abs %a : T {at}\n"
        for i, at in enumerate(["loc(#p)", "", "loc(#q)", 'loc("r")', 'loc("r")'])
    ),
}


def printed(body):
    text = SIGNATURE + body.replace("T", "tensor<2xf32>") + '\nreturn\n}\n#p = loc("p")\n#q = loc("q")\n'
    return shardpass.to_text(shardpass.parse(text), debug_info=True)


@pytest.mark.parametrize("name", BODIES)
def test_short_cut_changes_nothing(name, monkeypatch):
    with_cache = printed(BODIES[name])
    monkeypatch.setattr(LineCache, "repeat", lambda *_: None)
    assert with_cache == printed(BODIES[name])


def test_repeated_ops_share_no_dictionary():
    module = shardpass.parse(
        SIGNATURE + "%0 = stablehlo.abs %s : tensor<f32>\n%1 = stablehlo.abs %s : tensor<f32>\nreturn }"
    )
    first, second, _ = module.body.block.first_op.body.ops
    assert first.attributes is not second.attributes
    assert {use.operation for use in first.operands[0].uses} == {first, second}


def test_verifying_again_sees_changes():
    module = shardpass.parse(
        SIGNATURE + "%0 = stablehlo.abs %a : tensor<2xf32>\n%1 = stablehlo.abs %0 : tensor<2xf32>\nreturn }"
    )
    block = module.body.block.first_op.body.block
    first, second, _ = block.ops
    first.operands = [block.args[2]]
    with pytest.raises(shardpass.Error, match=r"2:6: error: 'stablehlo.abs' op the result must be tensor<f32>"):
        shardpass.verify(module)
    first.operands = second.results
    with pytest.raises(shardpass.Error, match="uses a value that is not defined above it"):
        shardpass.verify(module)
