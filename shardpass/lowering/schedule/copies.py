"""Removes a copy by having its source live in its target from the start.

This one rule writes results straight into their buffers, and makes updates and loop state work in place.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

from shardpass.lowering.schedule.lifetimes import Timeline, any_between
from shardpass.lowering.schedule.steps import Step, Storage
from shardpass_dialects import kernel


def remove_copies(steps: Sequence[Step]) -> list[Step]:
    timeline = Timeline(steps)
    moved: dict[Storage, Storage] = {}

    def home(storage: Storage) -> Storage:
        while storage in moved:
            storage = moved[storage]
        return storage

    for time, (copy, block_start) in reversed(timeline.copies.items()):
        source, target = home(copy.reads[0]), home(copy.writes[0])
        ours, theirs = timeline.lifetimes[source], timeline.lifetimes[target]
        # A source from outside the block is needed again when the block is, and one that is written later may differ.
        if source is target or not source.is_temporary or ours.start < block_start or ours.writes[-1] > time:
            continue
        first = timeline.copies.get(ours.start)
        starts_as_target = first is not None and home(first[0].reads[0]) is target
        target_is_free = not any_between(theirs.accesses, ours.start + starts_as_target, time - 1)
        if target_is_free and not any_between(theirs.writes, time + 1, ours.end):
            moved[source] = target
            theirs.absorb(ours)
    return _renamed(steps, home)


def _renamed(steps: Sequence[Step], home: Callable[[Storage], Storage]) -> list[Step]:
    kept = []
    for step in steps:
        reads, writes = list(map(home, step.reads)), list(map(home, step.writes))
        if step.kind is not kernel.CopyOp or reads != writes:
            kept.append(
                replace(step, reads=reads, writes=writes, bodies=[_renamed(body, home) for body in step.bodies])
            )
    return kept
