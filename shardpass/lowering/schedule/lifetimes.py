"""When each storage is read and written."""

import bisect
import itertools
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from shardpass.lowering.schedule.steps import Step, Storage
from shardpass_dialects import kernel


@dataclass
class Lifetime:
    """Times count steps in the order in which they are written."""

    accesses: list[int] = field(default_factory=list)
    writes: list[int] = field(default_factory=list)
    end: int = 0
    """The last access, or the end of a loop that accesses it and began after the first."""

    @property
    def start(self) -> int:
        return self.accesses[0]

    def absorb(self, other: "Lifetime") -> None:
        self.accesses, self.writes = sorted(self.accesses + other.accesses), sorted(self.writes + other.writes)
        self.end = max(self.end, other.end)


def any_between(times: Sequence[int], first: int, last: int) -> bool:
    return bisect.bisect_left(times, first) < bisect.bisect_right(times, last)


class Timeline:
    def __init__(self, steps: Sequence[Step]) -> None:
        self.lifetimes: defaultdict[Storage, Lifetime] = defaultdict(Lifetime)
        self.copies: dict[int, tuple[Step, int]] = {}
        """By its time, each copy and the time at which its block begins."""
        self._clock = itertools.count()
        self._visit(steps)

    def _visit(self, steps: Sequence[Step]) -> set[Storage]:
        """Gives the storages that `steps` access."""
        block_start, touched = next(self._clock), set[Storage]()
        for step in steps:
            start, inside = next(self._clock), set[Storage]()
            if step.kind is kernel.CopyOp:
                self.copies[start] = step, block_start
            if step.kind is not kernel.WhileOp:
                inside |= self._record(step, start)
            for body in step.bodies:
                inside |= self._visit(body)
                if step.kind is kernel.WhileOp and body is step.bodies[0]:
                    inside |= self._record(step, next(self._clock))
            if step.kind is kernel.WhileOp:
                end = next(self._clock)
                for lifetime in map(self.lifetimes.__getitem__, inside):
                    lifetime.end = end if lifetime.start < start else lifetime.end
            touched |= inside
        return touched

    def _record(self, step: Step, time: int) -> set[Storage]:
        for storage in (*step.reads, *step.writes):
            self.lifetimes[storage].accesses.append(time)
            self.lifetimes[storage].end = time
        for storage in step.writes:
            self.lifetimes[storage].writes.append(time)
        return {*step.reads, *step.writes}
