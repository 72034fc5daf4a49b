"""Interval analysis and narrowing, held against brute force."""

import itertools
import operator

from hypothesis import given, settings
from hypothesis import strategies as st
from xdsl.dialects.builtin import ModuleOp, StringAttr, i64
from xdsl.ir import Block, Region

import shardpass
from shardpass.lowering.intervals import Interval, interval_of
from shardpass.lowering.narrowing import NarrowIndices
from shardpass_dialects import kernel
from shardpass_dialects.elements import I1
from shardpass_dialects.kernel import Binary, Cast, Var, positions_in, width_of
from shardpass_dialects.tensors import ints_attr

SEEDED = settings(max_examples=200, derandomize=True, deadline=None, database=None)
OPERATORS = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.floordiv, "%": operator.mod}
OPERATORS |= {"min": min, "max": max}


class NegativeDividendError(Exception):
    """The dialect leaves such a point undefined."""


def expressions(constants):
    def grow(parts):
        plain = st.builds(Binary, st.sampled_from(["+", "-", "*", "min", "max"]), parts, parts)
        return plain | st.builds(Binary, st.sampled_from("/%"), parts, st.integers(1, 9))

    return st.recursive(st.builds(Var, st.integers(0, 2)) | constants, grow, max_leaves=6)


def evaluate(expr, point, widths, bits=64):
    """Computes as a machine would: each step wraps to its width."""
    bits = width_of(expr, widths) or bits
    if isinstance(expr, Binary):
        left, right = (evaluate(part, point, widths, bits) for part in expr[1:])
        if expr.operator in "/%" and left < 0:
            raise NegativeDividendError
        exact = OPERATORS[expr.operator](left, right)
    elif isinstance(expr, Cast):
        exact = evaluate(expr.operand, point, widths)
    else:
        exact = point[expr.position] if isinstance(expr, Var) else expr
    return (exact + 2 ** (bits - 1)) % 2**bits - 2 ** (bits - 1)


def table(expr, points, widths=(64, 64, 64)):
    values = {}
    for point in points:
        try:
            values[point] = evaluate(expr, point, widths)
        except NegativeDividendError:
            continue
    return values


intervals = st.builds(lambda low, length: Interval(low, low + length), st.integers(-6, 6), st.integers(0, 4))


@SEEDED
@given(expressions(st.integers(-9, 9)), st.tuples(intervals, intervals, intervals))
def test_an_interval_holds_every_value_and_is_tight_without_repeats(expr, variables):
    values = table(expr, itertools.product(*(range(low, high + 1) for low, high in variables))).values()
    low, high = interval_of(expr, variables)
    assert all(low <= value <= high for value in values)
    positions, text = positions_in(expr), kernel.format_index(expr)
    if len(set(positions)) == len(positions) and "mod" not in text and "div" not in text:
        assert (low, high) == (min(values), max(values))


def kernel_with(exprs, extents, bound):
    """Loops over v0 and v1, takes v2 as a bounded parameter, and tests each expression."""
    outer, inner = Block(arg_types=[i64]), Block(arg_types=[i64, i64])
    for expr in exprs:
        properties = {"index": kernel.IndexAttr.of(expr), "bound": kernel.IndexAttr.of(1)}
        inner.add_op(
            kernel.WithinOp.create(operands=[*inner.args, *outer.args], result_types=[I1.type], properties=properties)
        )
    inner.add_op(kernel.YieldOp.create())
    loop = kernel.ParallelOp.create(properties={"extents": kernel.IndexListAttr.of(extents)}, regions=[Region(inner)])
    outer.add_ops([loop, kernel.YieldOp.create()])
    properties = {"sym_name": StringAttr("k"), "bounds": ints_attr([bound])}
    return ModuleOp([kernel.FuncOp.create(properties=properties, regions=[Region(outer)])]), inner


near_the_edge = st.sampled_from([1, 3, -2, 181, 182, 8191, 8192, 16384, 32767, 32768, -32768, -32769, 65536])


@SEEDED
@given(st.lists(expressions(near_the_edge), min_size=1, max_size=2), st.tuples(*[st.integers(1, 5)] * 3))
def test_narrowing_changes_no_index(exprs, sizes):
    points = list(itertools.product(*map(range, sizes)))
    module, body = kernel_with(exprs, sizes[:2], sizes[2] - 1)
    shardpass.apply(module, NarrowIndices(bits=16))
    module.verify()
    widths = [*(kernel.scalar_of(counter).bits for counter in body.args), 64]
    for before, op in zip(exprs, body.ops, strict=False):
        expected = table(before, points)
        assert table(op.index.data, expected, widths) == expected
