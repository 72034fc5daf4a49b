"""The passes that lead from a global module with shardings to the module that each device runs."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from shardpass.partition.hoisting import HoistCollectives
from shardpass.partition.localization import convert_global_to_local
from shardpass.partition.pipeline import insert_explicit_reshards
from shardpass.partition.simplification import simplify
from shardpass.propagation.passes import PropagationPipeline


@dataclass(frozen=True)
class SimplifyGlobal(ModulePass):
    """Inlines calls, simplifies concatenates, lookups and loops, and removes dead and repeated ops."""

    name = "shardpass-simplify-global"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        simplify(op)


@dataclass(frozen=True)
class InsertExplicitReshards(ModulePass):
    """Gives each op the cheapest shardings on which it is computable, with an `sdy.reshard` wherever two disagree."""

    name = "sdy-insert-explicit-reshards"

    enable_full_version: bool = True
    """Shardy's option. It has no effect: the full behaviour is the only one."""
    search: bool = False
    """Also change the shardings of whole stretches of ops, where that sends less."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        insert_explicit_reshards(op, search=self.search)


@dataclass(frozen=True)
class ConvertGlobalToLocal(ModulePass):
    """Rewrites every op for one device's shards. An op that is not computable on them is an error."""

    name = "sdy-convert-global-to-local"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        convert_global_to_local(op)


@dataclass(frozen=True)
class Partition(ModulePass):
    """From an annotated global module to per-device StableHLO."""

    name = "shardpass-partition"

    def stages(self) -> tuple[ModulePass, ...]:
        return (
            PropagationPipeline(for_partitioning=True),
            SimplifyGlobal(),
            InsertExplicitReshards(search=True),
            ConvertGlobalToLocal(),
            HoistCollectives(),
        )

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for stage in self.stages():
            stage.apply(ctx, op)
