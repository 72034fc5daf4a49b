"""Rules of ops that stand for library routines: factorisations, transforms, random bits and XLA's custom calls."""

from xdsl.ir import Operation

from shardpass.sharding.rules.builder import Kind, RuleBuilder, RuleFunction, differing, unrelated
from shardpass.sharding.rules.einsum import Einsum
from shardpass.sharding.rules.movement import elementwise
from shardpass.sharding.rules.reductions import top_k
from shardpass_dialects import stablehlo as hlo
from shardpass_dialects.tensors import ints


def _triangular_solve(op: hlo.TriangularSolveOp, rule: RuleBuilder) -> None:
    is_transposed = op.transpose_a.data != "NO_TRANSPOSE"
    if op.left_side.value.data:
        equation = f"...{'ki' if is_transposed else 'ik'},...ij->...kj"
    else:
        equation = f"...{'jk' if is_transposed else 'kj'},...ij->...ik"
    Einsum(equation, need_replication="ijk")(op, rule)


def _fft(op: hlo.FftOp, rule: RuleBuilder) -> None:
    shape, batch = rule.operand_shapes[0], len(rule.operand_shapes[0]) - len(ints(op.fft_length))
    for dim, size in enumerate(shape):
        kind = Kind.PASS_THROUGH if dim < batch else Kind.NEED_REPLICATION
        rule.factor(size, dim, dim, kind, blocked=size != rule.result_shapes[0][dim])


def _rng_bit_generator(_op: hlo.RngBitGeneratorOp, rule: RuleBuilder) -> None:
    for dim, size in enumerate(rule.operand_shapes[0]):
        rule.factor(size, dim, [dim], Kind.NEED_REPLICATION, blocked=True)
    for dim, size in enumerate(rule.result_shapes[1]):
        rule.factor(size, None, [None, dim], rule.unshared)


def _on_whole_matrices(equation: str) -> RuleFunction:
    """For routines on matrices `ij`, through which Shardy propagates as if they were elementwise."""
    return lambda op, rule: Einsum(equation, need_replication="ij" if rule.is_exact else "")(op, rule)


def _approximate_top_k(_op: hlo.CustomCallOp, rule: RuleBuilder) -> None:
    shape, result = rule.operand_shapes[0], rule.result_shapes[0]
    searched = differing(shape, result)
    for dim, size in enumerate(shape):
        if dim in searched:
            rule.factor(size, dim, None, rule.unshared)
            rule.factor(result[dim], None, dim, Kind.NEED_REPLICATION, blocked=True)
        else:  # if all elements are kept, the shapes do not tell which dimension is searched
            rule.factor(size, dim, dim, Kind.PASS_THROUGH if searched else rule.unshared)


def _x64_combine(op: hlo.CustomCallOp, rule: RuleBuilder) -> None:
    """The state of a random generator must stay replicated."""
    is_state = any(isinstance(use.operation, hlo.RngBitGeneratorOp) for use in op.results[0].uses)
    shape = rule.result_shapes[0]
    rule.pointwise(shape, range(len(shape)) if is_state else (), Kind.NEED_REPLICATION, blocked=True)


RULES: dict[type[Operation], RuleFunction] = {
    hlo.CholeskyOp: Einsum("...ij->...ij", need_replication="ij"),
    hlo.FftOp: _fft,
    hlo.RngBitGeneratorOp: _rng_bit_generator,
    hlo.RngOp: unrelated,
    hlo.TriangularSolveOp: _triangular_solve,
}

CUSTOM_CALLS: dict[str, RuleFunction] = {
    "annotate_device_placement": elementwise,
    "ApproxTopK": _approximate_top_k,
    "Cholesky": _on_whole_matrices("...ij->...ij"),
    "CompactWyHelper": _on_whole_matrices("...ij->...ij"),
    "Eigh": _on_whole_matrices("...ij->...ij,...j"),
    "InspectSharding": elementwise,
    "InvertDiagBlocksLowerTriangular": _on_whole_matrices("...ij->...ij"),
    "InvertDiagBlocksUpperTriangular": _on_whole_matrices("...ij->...ij"),
    "LayoutConstraint": elementwise,
    "mhlo.erf": elementwise,
    "mhlo.topk": top_k,
    "MoveToDevice": elementwise,
    "MoveToHost": elementwise,
    "PartialReduce": _approximate_top_k,
    "ProductOfElementaryHouseholderReflectors": Einsum("...ij,...k->...ij", need_replication="ijk"),
    "Qr": Einsum("...ij->...ij,...k", need_replication="ijk"),
    "QrDecompositionBlock": Einsum("...ij->...ij,...k", need_replication="ijk"),
    "X64Combine": _x64_combine,
    "X64SplitHigh": elementwise,
    "X64SplitLow": elementwise,
    "xla.megascale.provide_metadata": elementwise,
}
