"""Gives each temporary an offset in one arena, reusing the memory of those that are dead."""

import bisect
import math
from collections.abc import Mapping

from shardpass.lowering.schedule.lifetimes import Lifetime
from shardpass.lowering.schedule.steps import Storage
from shardpass_dialects.kernel import ALIGNMENT

_Gap = tuple[int, float]
"""Free bytes from a start to an end. The last gap has no end."""


def aligned(size: int) -> int:
    return -(-size // ALIGNMENT) * ALIGNMENT


def plan_arena(lifetimes: Mapping[Storage, Lifetime]) -> tuple[dict[Storage, int], int]:
    """The offsets, by best fit in order of time, and the size of the arena."""
    temporaries = [(storage, lifetime) for storage, lifetime in lifetimes.items() if storage.is_temporary]
    events = [(lifetime.start, False, storage) for storage, lifetime in temporaries]
    events += [(lifetime.end, True, storage) for storage, lifetime in temporaries]
    gaps: list[_Gap] = [(0, math.inf)]
    offsets: dict[Storage, int] = {}
    for _, dies, storage in sorted(events, key=lambda event: event[:2]):
        size = aligned(storage.bytes)
        if not size:
            offsets[storage] = 0
        elif dies:
            _release(gaps, offsets[storage], offsets[storage] + size)
        else:
            offsets[storage] = _take(gaps, size)
    return offsets, max((offset + storage.bytes for storage, offset in offsets.items()), default=0)


def _take(gaps: list[_Gap], size: int) -> int:
    _, at = min((end - start, at) for at, (start, end) in enumerate(gaps) if end - start >= size)
    start, end = gaps[at]
    gaps[at : at + 1] = [(start + size, end)] if start + size < end else []
    return start


def _release(gaps: list[_Gap], start: int, end: float) -> None:
    at = bisect.bisect(gaps, (start, end))
    if gaps[at][0] == end:
        end = gaps.pop(at)[1]
    if at and gaps[at - 1][1] == start:
        at -= 1
        start = gaps.pop(at)[0]
    gaps.insert(at, (start, end))
