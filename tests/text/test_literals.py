import tracemalloc

import numpy as np
import pytest

import shardpass
from shardpass_dialects.elements import BY_NAME, Kind


def constant(literal):
    return shardpass.parse(f"%0 = stablehlo.constant {literal}").body.block.first_op.value


@pytest.mark.parametrize(
    ("literal", "expected"),
    [
        ("dense<0xFF800000> : tensor<f32>", -np.inf),
        ("dense<0x7E00> : tensor<f16>", np.nan),
        ("dense<[0x3F80, 1.5]> : tensor<2xbf16>", [1, 1.5]),
        ("dense<0xFFF0000000000000> : tensor<f64>", -np.inf),
        ("dense<[255, -1, 0x7F]> : tensor<3xi8>", [-1, -1, 127]),
        ("dense<[[1, // first\n - 2]]> : tensor<1x2xi4>", [[1, -2]]),
        ("dense<(1.0, -2.)> : tensor<2xcomplex<f64>>", [1 - 2j, 1 - 2j]),
        ('dense<"0x0100FFFF"> : tensor<2xi16>', [1, -1]),
        ('dense<"0x010001"> : tensor<3xi1>', [1, 0, 1]),
        ('dense<"0x0501"> : tensor<9xi1>', [1, 0, 1, 0, 0, 0, 0, 0, 1]),
        # Just above a tie, by less than an f32 can hold: rounding twice would give 1.
        ("dense<1.0039062501> : tensor<bf16>", 1.0078125),
    ],
)
def test_value(literal, expected):
    np.testing.assert_array_equal(constant(literal).array().astype(complex), expected)


def test_zeros_of_both_signs_are_no_splat():
    assert np.signbit(constant("dense<[0.0, -0.0]> : tensor<2xf32>").array()).tolist() == [False, True]


@pytest.mark.parametrize("count", [100, 101], ids=["listed", "hexadecimal"])
@pytest.mark.parametrize("element", BY_NAME.values(), ids=str)
def test_random_bits_survive_printing(element, count):
    raw = np.random.default_rng(0).integers(0, 2 ** min(element.bits, 8), count * element.bytes, np.uint8).tobytes()
    printed = str(constant(f'dense<"0x{raw.hex()}"> : tensor<{count}x{element}>'))
    assert ('"' in printed) == (count > 100 and element.kind is not Kind.BOOL)
    assert constant(printed).data.raw == raw


def test_huge_splat_takes_no_memory():
    tracemalloc.start()
    text = shardpass.to_text(shardpass.parse("%0 = stablehlo.constant dense<1.0> : tensor<100000x100000xf32>"))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert "dense<1.000000e+00>" in text
    assert peak < 10**6


def test_resource_keeps_its_blob():
    text = """module {
  %c = stablehlo.constant dense_resource<weights> : tensor<2xi16>
}

{-#
  dialect_resources: {
    builtin: {
      weights: "0x0200000001000200"
    }
  }
#-}
"""
    module = shardpass.parse(text)
    assert module.body.block.first_op.value.array().tolist() == [1, 2]
    assert shardpass.to_text(module) == text
