"""Makes every op computable on its shards."""

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from shardpass.partition.choice.folding import fold_views
from shardpass.partition.choice.graph import Graph
from shardpass.partition.choice.greedy import choose_greedily
from shardpass.partition.choice.rewrite import write
from shardpass.partition.choice.search import improve
from shardpass.partition.schemes import Schemes
from shardpass.partition.shardings import Shardings, inline_calls_if_manual
from shardpass.rewriting.editing import erase, ops_in, replace
from shardpass_dialects import sdy

_HINTS = (sdy.PropagationBarrierOp, sdy.DataFlowEdgeOp, sdy.FuncDataFlowEdgeOp)


def remove_hints(ops: list[Operation]) -> None:
    """Removes the ops that speak only to propagation."""
    for op in ops:
        if type(op) in _HINTS:
            replace(op, op.operands)
        elif type(op) is sdy.ShardingGroupOp:
            erase(op)


def insert_explicit_reshards(module: ModuleOp, *, search: bool) -> None:
    ops = ops_in(module)
    if inline_calls_if_manual(module, ops):
        ops = ops_in(module)
    shardings, schemes = Shardings(module), Schemes()
    remove_hints(ops)
    fold_views(ops, shardings)
    for function in shardings.functions.values():
        graph = Graph(function, shardings, schemes)
        choose_greedily(graph)
        if search:
            improve(graph)
        write(graph, shardings)
