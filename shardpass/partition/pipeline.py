"""The stages of partitioning, as functions on a module whose shardings are propagated."""

from xdsl.dialects.builtin import ModuleOp

from shardpass.partition.choice.folding import fold_views
from shardpass.partition.choice.graph import Graph
from shardpass.partition.choice.greedy import choose_greedily
from shardpass.partition.choice.rewrite import write
from shardpass.partition.choice.search import improve
from shardpass.partition.hoisting import hoist_collectives
from shardpass.partition.localization import convert_global_to_local
from shardpass.partition.schemes import Schemes
from shardpass.partition.shardings import Shardings, prepare
from shardpass.partition.simplification import simplify


def insert_explicit_reshards(module: ModuleOp, *, search: bool) -> None:
    ops = prepare(module)
    shardings, schemes = Shardings(module), Schemes()
    fold_views(ops, shardings)
    for function in shardings.functions.values():
        graph = Graph(function, shardings, schemes)
        choose_greedily(graph)
        if search:
            improve(graph)
        write(graph, shardings)
        graph.dismantle()


def reconcile(module: ModuleOp) -> None:
    """Settles the final shardings. The module stays global."""
    simplify(module)
    insert_explicit_reshards(module, search=True)


def localize(module: ModuleOp) -> None:
    """From a reconciled module to the per-device one."""
    convert_global_to_local(module)
    hoist_collectives(module)
