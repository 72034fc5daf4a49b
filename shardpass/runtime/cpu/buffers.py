"""Host memory that is reused from run to run, because touching fresh pages can take longer than a whole step."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from shardpass_dialects.kernel import ALIGNMENT

_HUGE_PAGE = 2 << 20


class Block(NamedTuple):
    address: int
    owner: NDArray[Any]


def _allocate(size: int) -> Block:
    # NumPy asks Linux for huge pages, which fault far less often, but gets only those that lie wholly in the array.
    alignment = _HUGE_PAGE if size >= _HUGE_PAGE else ALIGNMENT
    owner = np.empty(size + alignment, np.uint8)
    return Block(-(-owner.ctypes.data // alignment) * alignment, owner)


class Pool:
    """Hands out buffers of one shape and type, and keeps the memory of at most `most` that are no longer used."""

    def __init__(self, shape: Sequence[int], dtype: np.dtype[Any], most: int) -> None:
        self.shape, self.dtype, self.size = tuple(shape), dtype, math.prod(shape) * dtype.itemsize
        self._free: list[Block] = []
        self._most = most

    def take(self) -> "Buffer":
        try:
            return Buffer(self, self._free.pop())  # one atomic operation, so threads need no lock
        except IndexError:
            return Buffer(self, _allocate(self.size))

    def give_back(self, block: Block) -> None:
        if len(self._free) < self._most:
            self._free.append(block)


class Buffer:
    """Its memory returns to the pool only once nothing refers to it, not even a view."""

    __slots__ = ("_block", "_pool", "address")

    def __init__(self, pool: Pool, block: Block) -> None:
        self._pool, self._block, self.address = pool, block, block.address

    def __del__(self) -> None:
        self._pool.give_back(self._block)

    @property
    def __array_interface__(self) -> dict[str, object]:
        return {"version": 3, "shape": (self._pool.size,), "typestr": "|u1", "data": (self.address, False)}

    def array(self) -> NDArray[Any]:
        return np.asarray(self).view(self._pool.dtype).reshape(self._pool.shape)


def buffer_holding(array: NDArray[Any]) -> Buffer:
    buffer = Pool(array.shape, array.dtype, 0).take()
    buffer.array()[...] = array
    return buffer


def buffer_sharing(array: NDArray[Any]) -> Buffer:
    """`array` must be contiguous."""
    return Buffer(Pool(array.shape, array.dtype, 0), Block(array.ctypes.data, array))
