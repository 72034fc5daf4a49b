"""The few reshards with which Shardy ends its propagation: around calls, and after concatenates and some products.

They change what shardings some results have, so they are part of Shardy's answer. Our partitioner skips them and
makes these choices by its cost model.
"""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import CallOp, FuncOp
from xdsl.ir import Operation, SSAValue

from shardpass.propagation.attributes import annotating, interpose, rank_of, set_result_shardings, unsharded
from shardpass.propagation.manual import inner_sharding
from shardpass.rewriting.editing import ops_in
from shardpass.rewriting.inlining import functions_of
from shardpass.sharding.axes import is_strict_prefix, joined, prefix_clear_of
from shardpass.sharding.layout import Axes, Layout, layout_of, shard_count, sharding_for
from shardpass.sharding.projection import project, unproject
from shardpass.sharding.rules import Purpose, rule_for
from shardpass_dialects import sdy
from shardpass_dialects import stablehlo as hlo
from shardpass_dialects.sdy import Mesh, OpShardingRule, TensorSharding
from shardpass_dialects.tensors import info_of

_Factors = dict[int, Axes]
_Choice = Callable[[OpShardingRule, Sequence[_Factors], Sequence[int]], _Factors | None]
"""From the axes on the factors of each tensor, and the tensors' sizes, to other axes for the result, if any."""


def _vote(rule: OpShardingRule, tensors: Sequence[_Factors], sizes: Sequence[int]) -> _Factors:
    """Hands out axes greedily: first those that the most elements already have."""
    votes: Counter[tuple[int, Axes]] = Counter()
    largest: Counter[tuple[int, Axes]] = Counter()
    for factors, size in zip(tensors, sizes, strict=True):
        for factor, axes in factors.items():
            for count in range(len(axes)):
                votes[factor, axes[: count + 1]] += size
                largest[factor, axes[: count + 1]] = max(largest[factor, axes[: count + 1]], size)
    chosen: _Factors = dict.fromkeys(tensors[-1], ())

    def rank(offer: tuple[int, Axes, Axes]) -> tuple[object, ...]:
        factor, voted, axes = offer
        is_free = factor not in rule.need_replication + rule.permutation
        gain = shard_count(axes) // shard_count(chosen[factor])
        return votes[factor, voted], is_free, largest[factor, voted], gain, factor, len(axes), axes

    offers = [(factor, axes, axes) for factor, axes in votes]
    while offers := [offer for offer in offers if is_strict_prefix(chosen[offer[0]], offer[2])]:
        winner, _, won = max(offers, key=rank)
        chosen[winner] = won
        offers = [
            (factor, voted, axes if factor == winner else prefix_clear_of(axes, won)) for factor, voted, axes in offers
        ]
    return chosen


def _for_concatenate(rule: OpShardingRule, tensors: Sequence[_Factors], sizes: Sequence[int]) -> _Factors:
    """Axes voted onto a dimension that needs replication move to other dimensions that they divide."""
    chosen = _vote(rule, tensors, sizes)
    for joined_factor in rule.need_replication:
        homeless, chosen[joined_factor] = chosen[joined_factor], ()
        for factor, size in enumerate(rule.factor_sizes):
            while (
                homeless and factor != joined_factor and size and size % shard_count(chosen[factor] + homeless[:1]) == 0
            ):
                chosen[factor], homeless = joined(chosen[factor], homeless[:1]), homeless[1:]
    return chosen


def _for_product(rule: OpShardingRule, tensors: Sequence[_Factors], sizes: Sequence[int]) -> _Factors | None:
    """If a small result wants the contracted axes on a factor where its operands have others, it follows them."""
    lhs, rhs, result = tensors
    offered = lhs | rhs
    lhs_only, rhs_only = (
        [axis for f in own.keys() - other.keys() for axis in own[f]] for own, other in ((lhs, rhs), (rhs, lhs))
    )
    if any(lhs[factor] != offered[factor] for factor in lhs) or prefix_clear_of(tuple(lhs_only), rhs_only) != tuple(
        lhs_only
    ):
        return None
    disputed = [factor for factor in result if result[factor] != offered[factor]]
    if len(disputed) != 1 or not offered[factor := disputed[0]]:
        return None
    contracted = tuple(axis for reduced in rule.reduction for axis in offered[reduced])
    is_small = sizes[2] <= max(size for operand, size in zip((lhs, rhs), sizes, strict=False) if factor in operand)
    return result | {factor: offered[factor]} if is_small and contracted and result[factor] == contracted else None


def _settle(op: Operation, choose: _Choice, meshes: Mapping[str, Mesh]) -> None:
    values = (*op.operands, *op.results)
    shardings = [inner_sharding(value) for value in values]
    placed = [s for s in dict.fromkeys(shardings) if s and layout_of(s, meshes).mesh != Mesh()]
    rule = rule_for(op, Purpose.PROPAGATION)
    if (
        not rule
        or rule.is_custom
        or len(set(shardings)) == 1
        or len({layout_of(s, meshes).mesh.axes for s in placed}) != 1
    ):
        return
    if (mesh := layout_of(placed[0], meshes).mesh).is_maximal:
        return
    dims = [layout_of(s, meshes).dims if s else ((),) * rank_of(v) for v, s in zip(values, shardings, strict=True)]
    tensors = [
        project(d, mapping, rule.factor_sizes).axes
        for d, mapping in zip(dims, rule.operands + rule.results, strict=True)
    ]
    chosen = choose(rule, tensors, [info_of(value).size for value in values])
    if chosen is not None and chosen != tensors[-1]:
        wanted = shardings[-1] or unsharded(values[-1], placed[0].mesh, is_closed=True)
        layout = Layout(mesh, unproject(chosen, rule.results[0], rule.factor_sizes))
        set_result_shardings(op, [sharding_for(layout, placed[0].mesh)._replace(unreduced=wanted.unreduced)])
        interpose(sdy.ReshardOp, values[-1], wanted, like=op)


def _reshard_target(value: SSAValue, have: TensorSharding | None, want: TensorSharding | None) -> TensorSharding | None:
    """The closed sharding to which to reshard `value`, unless it is there already."""
    if have is None and want is None:
        return None
    replicated = unsharded(value, next(s.mesh for s in (want, have) if s), is_closed=True)
    have, want = (replicated if s is None or s[1:] == replicated[1:] else s for s in (have, want))
    return None if have == want else want


def _settle_call(call: CallOp, callee: FuncOp) -> None:
    """Makes the call's operands and results agree with the signature of its callee."""
    assert call.parent is not None
    operands = list(call.operands)
    for index, operand in enumerate(operands):
        if target := _reshard_target(operand, inner_sharding(operand), sdy.sharding_of(callee.args[index])):
            reshard = annotating(sdy.ReshardOp, operand, target, like=call)
            call.parent.insert_op_before(reshard, call)
            operands[index] = reshard.results[0]
    call.operands = operands
    produced = []
    for result in call.results:
        wanted, returned = sdy.sharding_of(result), sdy.result_sharding(callee, result.index)
        if (target := _reshard_target(result, returned, wanted)) and result.first_use:
            interpose(sdy.ReshardOp, result, target, like=call)
        produced.append(returned or (wanted and unsharded(result, wanted.mesh, is_closed=True)))
    if mesh := next((sharding.mesh for sharding in produced if sharding), None):
        pairs = zip(call.results, produced, strict=True)
        set_result_shardings(call, [sharding or unsharded(result, mesh, is_closed=True) for result, sharding in pairs])


_CHOICES: dict[type[Operation], _Choice] = {
    hlo.ConcatenateOp: _for_concatenate,
    hlo.DotGeneralOp: _for_product,
    hlo.DotOp: _for_product,
}


def settle(module: ModuleOp) -> None:
    meshes, functions = sdy.meshes_of(module), functions_of(module)
    for op in ops_in(module):
        if choose := _CHOICES.get(type(op)):
            _settle(op, choose, meshes)
        elif type(op) is CallOp and (callee := functions[op.callee.root_reference.data]).body.blocks:
            _settle_call(op, callee)
