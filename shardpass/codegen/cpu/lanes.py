"""The lanes of a vectorised loop: which are active, and how they reach memory."""

from typing import NamedTuple

from .values import BOOL, I32, I64, Scalar, Value

LONGEST_SKIP = 4
"""Elements up to this far apart are reached as one masked run, which beats a gather or a scatter."""

_CACHE_LINE = 64


class Lanes(NamedTuple):
    width: int = 1
    mask: Value | None = None  # the active lanes, of which there is at least one; None for all

    def narrowed(self, condition: Value) -> "Lanes":
        return Lanes(self.width, condition if self.mask is None else self.mask & condition)

    def first(self, remaining: Value) -> "Lanes":
        """Only the first `remaining` lanes, or all if there are fewer."""
        positions = remaining.function.vector(range(self.width), I32)
        return self.narrowed(positions < remaining.minimum(self.width).to(I32))

    def spread(self, first: Value, stride: int) -> Value:
        """The vector that holds `first + i * stride` in lane i."""
        if stride == 0:
            return first
        return first + first.function.vector(range(0, self.width * stride, stride), first.scalar)


class Address(NamedTuple):
    """Where the lanes' elements lie: `stride` elements apart from `pointer` on, or else at a vector of pointers."""

    pointer: Value
    scalar: Scalar
    stride: int | None

    def moved(self, elements: Value | int) -> "Address":
        return self._replace(pointer=self.pointer.offset(elements, self.scalar))

    def load(self, lanes: Lanes, has_masks: bool = False, may_move: bool = False) -> Value:
        """Inactive lanes get zero. A load that `may_move` is placed outside the loops that it does not depend on."""
        if run := self._as_run(lanes, has_masks):
            return run.address.load(run.lanes, may_move=may_move).shuffle(run.places)
        function, width = self.pointer.function, 1 if self.stride == 0 else lanes.width
        vector = self.scalar.spell(width)
        if self.stride == 0 or (self.stride == 1 and lanes.mask is None):
            text = f"load {vector}, {self.pointer}, align {self.scalar.bytes}"
            if may_move:
                return function.pure(text, self.scalar, width, self.pointer)
        else:
            name = "load" if self.stride == 1 else "gather"
            text = f"call {vector} @llvm.masked.{name}({self._masked(lanes)}, {vector} zeroinitializer)"
        return function.compute(text, self.scalar, width)

    def store(self, value: Value, lanes: Lanes, has_masks: bool = False) -> None:
        function = value.function
        if run := self._as_run(lanes, has_masks):
            run.address.store(_placed(value.splat(lanes.width), run.places, run.lanes.width), run.lanes)
        elif self.stride == 0 and value.lanes == 1:
            function.store(value, self.pointer)
        elif self.stride == 1 and lanes.mask is None:
            function.store(value.splat(lanes.width), self.pointer)
        else:
            name = "store" if self.stride == 1 else "scatter"
            function.do(f"call void @llvm.masked.{name}({value.splat(lanes.width)}, {self._masked(lanes)})")

    def store_past_caches(self, vector: Value) -> None:
        """Saves reading a line that is about to be overwritten. The address must be aligned to the vector."""
        alignment = min(vector.lanes * self.scalar.bytes, _CACHE_LINE)
        vector.function.do(f"store {vector}, {self.pointer}, align {alignment}, !nontemporal !{{i32 1}}")

    def prefetch(self, lanes: Lanes) -> None:
        """Asks for the cache lines of contiguous lanes. They need not be valid memory."""
        for line in range(0, lanes.width * self.scalar.bytes, _CACHE_LINE):
            self.pointer.function.do(f"call void @llvm.prefetch({self.pointer.offset(line)}, i32 0, i32 3, i32 1)")

    def _as_run(self, lanes: Lanes, has_masks: bool) -> "_Run | None":
        """A contiguous access that covers lanes which go backwards, or skip a little."""
        if self.stride == -1:
            places = range(lanes.width - 1, -1, -1)
            mask = lanes.mask and lanes.mask.shuffle(places)
            return _Run(self.moved(1 - lanes.width)._replace(stride=1), Lanes(lanes.width, mask), places)
        if has_masks and self.stride is not None and 1 < self.stride <= LONGEST_SKIP:
            places = range(0, lanes.width * self.stride, self.stride)
            width, active = (
                1 << places[-1].bit_length(),
                lanes.mask or self.pointer.function.constant(1, BOOL, lanes.width),
            )
            return _Run(self._replace(stride=1), Lanes(width, _placed(active, places, width)), places)
        return None

    def _masked(self, lanes: Lanes) -> str:
        """The pointer and mask operands of LLVM's masked loads and stores."""
        function, pointer = self.pointer.function, self.pointer
        if self.stride not in (None, 1):
            zero = function.constant(0, I32 if abs(self.stride) * lanes.width < 1 << 31 else I64)
            pointer = pointer.offset(lanes.spread(zero, self.stride), self.scalar).splat(lanes.width)
        mask = lanes.mask or function.constant(1, BOOL, lanes.width)
        return f"{pointer.type} align {self.scalar.bytes} {pointer.name}, {mask}"


class _Run(NamedTuple):
    address: Address
    lanes: Lanes
    places: range  # of the original lanes among these


def _placed(vector: Value, places: range, width: int) -> Value:
    """A vector that has the lanes of this one at `places`, and zeros elsewhere."""
    order = [places.index(at) if at in places else vector.lanes for at in range(width)]
    return vector.shuffle(order, vector.like(0).splat(vector.lanes))
