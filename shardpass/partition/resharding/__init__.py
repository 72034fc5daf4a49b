"""Moves a tensor from one layout to another: the plan, its cost, and the per-device ops that carry it out."""

from shardpass.partition.devices import Combiner, Devices
from shardpass.partition.notes import note_of, reason_of, with_note, with_reason
from shardpass.partition.resharding.planner import emit_reshard, plan_reshard, reshard_cost

__all__ = [
    "Combiner",
    "Devices",
    "emit_reshard",
    "note_of",
    "plan_reshard",
    "reason_of",
    "reshard_cost",
    "with_note",
    "with_reason",
]
