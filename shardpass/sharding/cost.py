"""The one cost model: bytes sent per device, then the number of collectives, then peak memory."""

from collections.abc import Callable
from typing import NamedTuple


class Cost(NamedTuple):
    """Costs compare field by field, so `min` picks the cheapest."""

    bytes: float = 0
    collectives: int = 0
    peak: int = 0
    """The bytes of the largest buffer on the way."""

    def __add__(self, later: "Cost") -> "Cost":  # pyright: ignore[reportIncompatibleMethodOverride]
        return Cost(self.bytes + later.bytes, self.collectives + later.collectives, max(self.peak, later.peak))

    def __mul__(self, trips: int) -> "Cost":  # pyright: ignore[reportIncompatibleMethodOverride]
        return Cost(self.bytes * trips, self.collectives * trips, self.peak)


FREE = Cost()

# What each of n devices on a ring sends, for an operand of a given size.
_BYTES_SENT: dict[str, Callable[[int, int], float]] = {
    "all_gather": lambda size, n: size * (n - 1),
    "reduce_scatter": lambda size, n: size * (n - 1) / n,
    "all_to_all": lambda size, n: size * (n - 1) / n,
    "all_reduce": lambda size, n: 2 * size * (n - 1) / n,
    "collective_permute": lambda size, _: size,
    "collective_broadcast": lambda size, _: size,
}


def collective_cost(kind: str, operand_bytes: int, group_size: int = 2) -> Cost:
    """`kind` is the name of a StableHLO collective. A group of one device sends nothing."""
    if group_size == 1:
        return FREE
    peak = operand_bytes * group_size if kind == "all_gather" else operand_bytes
    return Cost(_BYTES_SENT[kind](operand_bytes, group_size), 1, peak)
