"""NumPy's basic indexing: integers, slices, None and the ellipsis."""

import numpy as np

from shardpass.frontend.context import builder, error
from shardpass.frontend.manipulation import flip, reshape
from shardpass.frontend.operands import asarray
from shardpass.frontend.tensor import Tensor, value_in


def _spelled_out(key: object, ndim: int) -> list[object]:
    """One entry for each axis, with the Nones among them."""
    entries = list(key) if isinstance(key, tuple) else [key]
    ellipses = [position for position, entry in enumerate(entries) if entry is Ellipsis]
    used = sum(entry is not None for entry in entries) - len(ellipses)
    if len(ellipses) > 1:
        raise error("an index can hold only one ellipsis")
    if used > ndim:
        raise error(f"{used} indices are too many for {ndim} dimensions")
    gap = ellipses[0] if ellipses else len(entries)
    return [*entries[:gap], *[slice(None)] * (ndim - used), *entries[gap + 1 :]]


def _selected(entry: object, size: int) -> range:
    if isinstance(entry, slice):
        try:
            return range(size)[entry]
        except (TypeError, ValueError) as problem:
            raise error(str(problem)) from None
    if isinstance(entry, bool) or not isinstance(entry, int | np.integer):
        raise error(f"only integers, slices, None and ... can index a tensor, not {type(entry).__name__}")
    if not -size <= int(entry) < size:
        raise error(f"index {entry} is out of range for an axis of size {size}")
    return range(int(entry) % size, int(entry) % size + 1)


def subscript(x: Tensor, key: object) -> Tensor:
    sizes, ranges, shape = iter(x.shape), list[range](), list[int]()
    for entry in _spelled_out(key, x.ndim):
        if entry is None:
            shape.append(1)
            continue
        ranges.append(_selected(entry, next(sizes)))
        if isinstance(entry, slice):
            shape.append(len(ranges[-1]))
    rising = [each if each.step > 0 else each[::-1] for each in ranges]
    starts, limits = [each[0] if each else 0 for each in rising], [each[-1] + 1 if each else 0 for each in rising]
    strides = [each.step if len(each) > 1 else 1 for each in rising]
    part = Tensor(builder().slice(value_in(asarray(x)), starts, limits, strides))
    return reshape(flip(part, [axis for axis, each in enumerate(ranges) if each.step < 0]), shape)
