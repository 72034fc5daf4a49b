"""Moves a tensor from one layout to another: the plan, its cost, and the per-device ops that carry it out."""

from shardpass.partition.resharding.planner import emit_reshard, plan_reshard, reshard_cost

__all__ = ["emit_reshard", "plan_reshard", "reshard_cost"]
