"""Live Shardy, inside jaxlib, is the specification."""

import re

import pytest

pytest.importorskip("jaxlib", reason="Shardy is inside jaxlib")

from compare_shardy import PIPELINE, PROGRAMS, differences, run_ours, run_shardy, without_chlo
from conflicting_programs import conflicting_program

SMALL_PROGRAMS = [path for path in sorted(PROGRAMS.glob("*/*.mlir")) if not re.match("gpt_train|moe", path.stem)]
"""moe_top2 has a chlo.top_k, at which Shardy stops."""


@pytest.mark.parametrize("path", [*SMALL_PROGRAMS, PROGRAMS / "models/gpt_train_fsdp_tp.mlir"], ids=lambda p: p.stem)
def test_shardings_of_programs(path):
    count, lines = differences(path.read_text())
    assert count
    assert lines == []


@pytest.mark.parametrize("conservative", ["false", "true"])
def test_rules_of_programs(conservative):
    name = f"sdy-populate-op-sharding-rules{{conservative-propagation={conservative}}}"

    def rules(text):
        return {re.sub(r"\s", "", rule) for rule in re.findall(r"op_sharding_rule<.*?\{i=.*?\}>", text)}

    for path in SMALL_PROGRAMS:
        text = without_chlo(path.read_text())
        assert rules(run_ours(text, name)) == rules(str(run_shardy(text, f"func.func({name})"))), path.stem


def test_conflicting_annotations():
    assert {seed: lines for seed in range(100) if (lines := differences(conflicting_program(seed), PIPELINE)[1])} == {}
