"""Carries out collectives between devices that several ranks hold, a few each.

Each group of devices gets a communicator of the ranks that hold its members. A rank combines or packs the shards of
its own members, makes one MPI collective, and hands out what arrives. All ranks take the groups in the same order, so
none waits for one that is waiting for it.
"""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from mpi4py import MPI

from shardpass.runtime.backend import Collective
from shardpass.runtime.elements import combine, widen
from shardpass.runtime.exchange import exchange
from shardpass.runtime.mpi import messages

_Shards = Sequence[np.ndarray]


class Subcommunicators(dict[tuple[int, ...], MPI.Intracomm]):
    """By the ranks that they hold. Making one involves only those ranks."""

    def __init__(self, whole: MPI.Intracomm) -> None:
        self.whole = whole

    def __missing__(self, ranks: tuple[int, ...]) -> MPI.Intracomm:
        self[ranks] = self.whole.Create_group(self.whole.group.Incl(ranks))
        return self[ranks]


class _Group(NamedTuple):
    """A group of devices that spans ranks. The rank of its first device is rank 0 of the communicator."""

    communicator: MPI.Intracomm
    counts: list[int]  # how many members each rank holds
    order: list[int]  # the members' positions in the group, rank by rank


def _as_rows(blocks: _Shards) -> np.ndarray:
    """A contiguous matrix with a row for each block."""
    stacked = blocks[0] if len(blocks) == 1 else np.stack(blocks)
    return np.ascontiguousarray(stacked).reshape(len(blocks), -1)


def _deliver(first: np.ndarray, results: _Shards) -> None:
    for result in results:
        if result is not first:
            result[...] = first


def _all_reduce(group: _Group, how: Collective, shards: _Shards, results: _Shards) -> None:
    partial = combine(how.combiner, [widen(shard) for shard in shards])
    total = results[0] if partial.dtype == results[0].dtype else np.empty_like(partial)
    messages.all_reduce(group.communicator, partial.reshape(1, -1), total.reshape(1, -1), how.combiner)
    _deliver(total, results)


def _reduce_scatter(group: _Group, how: Collective, shards: _Shards, results: _Shards) -> None:
    partial = combine(how.combiner, [widen(shard) for shard in shards])
    pieces = np.split(partial, len(group.order), how.split_dimension)
    totals = np.empty((len(results), results[0].size), partial.dtype)
    sent = _as_rows([pieces[position] for position in group.order])
    messages.reduce_scatter(group.communicator, sent, totals, group.counts, how.combiner)
    for result, total in zip(results, totals, strict=True):
        result[...] = total.reshape(result.shape)


def _unpack(group: _Group, rows: np.ndarray, result: np.ndarray, dimension: int) -> None:
    """Concatenates a row from each member into `result`."""
    slots = np.split(result, len(group.order), dimension)
    for position, row in zip(group.order, rows, strict=True):
        slots[position][...] = row.reshape(slots[position].shape)


def _all_gather(group: _Group, how: Collective, shards: _Shards, results: _Shards) -> None:
    received = np.empty((len(group.order), shards[0].size), shards[0].dtype)
    messages.all_gather(group.communicator, _as_rows(shards), received, group.counts)
    _unpack(group, received, results[0], how.concat_dimension)
    _deliver(results[0], results)


def _all_to_all(group: _Group, how: Collective, shards: _Shards, results: _Shards) -> None:
    pieces = [np.split(shard, len(group.order), how.split_dimension) for shard in shards]
    targets_by_rank = np.split(group.order, np.cumsum(group.counts)[:-1])
    sent = _as_rows([source[target] for targets in targets_by_rank for source in pieces for target in targets])
    received = np.empty_like(sent)  # by source, then by target
    messages.all_to_all(group.communicator, sent, received, group.counts)
    for target, result in enumerate(results):
        _unpack(group, received[target :: len(results)], result, how.concat_dimension)


def _broadcast(group: _Group, _: Collective, shards: _Shards, results: _Shards) -> None:
    source = shards[0] if group.communicator.rank == 0 else results[0]
    messages.broadcast(group.communicator, source, 0)
    _deliver(source, results)


_ACROSS_RANKS: dict[str, Callable[[_Group, Collective, _Shards, _Shards], None]] = {
    "all_gather": _all_gather,
    "all_reduce": _all_reduce,
    "all_to_all": _all_to_all,
    "collective_broadcast": _broadcast,
    "reduce_scatter": _reduce_scatter,
}


class MpiNetwork:
    def __init__(self, subcommunicators: Subcommunicators, devices: range) -> None:
        self._subcommunicators, self._devices = subcommunicators, devices
        self._group = functools.cache(self._make_group)

    def communicate(self, collective: Collective, operands: _Shards, results: _Shards) -> None:
        shards, targets = (dict(zip(self._devices, arrays, strict=True)) for arrays in (operands, results))
        is_permute = collective.kind == "collective_permute"
        reached = {device for group in collective.groups for device in (group[1:] if is_permute else group)}
        for device in targets.keys() - reached:
            targets[device][...] = np.zeros((), targets[device].dtype)
        if is_permute:
            self._permute(collective.groups, shards, targets)
        elif results[0].size:
            with np.errstate(all="ignore"):
                for members in collective.groups:
                    self._run_group(collective, members, shards, targets)

    def _rank_of(self, device: int) -> int:
        return device // len(self._devices)

    def _make_group(self, members: tuple[int, ...]) -> _Group:
        positions: dict[int, list[int]] = {}
        for position, device in enumerate(members):
            positions.setdefault(self._rank_of(device), []).append(position)
        order = [position for held in positions.values() for position in held]
        return _Group(self._subcommunicators[tuple(positions)], list(map(len, positions.values())), order)

    def _run_group(
        self,
        collective: Collective,
        members: tuple[int, ...],
        shards: Mapping[int, np.ndarray],
        targets: Mapping[int, np.ndarray],
    ) -> None:
        own = {device: shards[device] for device in members if device in shards}
        if len(own) == len(members):
            for device, result in exchange(collective._replace(groups=(members,)), own).items():
                targets[device][...] = result
        elif own:
            results = [targets[device] for device in own]
            _ACROSS_RANKS[collective.kind](self._group(members), collective, list(own.values()), results)

    def _permute(
        self, pairs: Sequence[Sequence[int]], shards: Mapping[int, np.ndarray], targets: Mapping[int, np.ndarray]
    ) -> None:
        """Messages between two ranks arrive in the order sent, so they need no tags."""
        whole, requests = self._subcommunicators.whole, []
        for source, target in pairs:
            if source in shards and target in targets:
                targets[target][...] = shards[source]
            elif source in shards:
                requests += [whole.Isend(x, self._rank_of(target)) for x in messages.byte_chunks(shards[source])]
            elif target in targets:
                requests += [whole.Irecv(x, self._rank_of(source)) for x in messages.byte_chunks(targets[target])]
        MPI.Request.Waitall(requests)
