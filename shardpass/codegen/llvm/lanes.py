"""The lanes of a vectorised loop: which are active, and how they reach memory."""

from typing import NamedTuple

from .ir import I32, Scalar, Value


class Lanes(NamedTuple):
    count: int = 1
    mask: Value | None = None  # the active lanes, of which there is at least one; None for all

    def narrowed(self, condition: Value) -> "Lanes":
        return Lanes(self.count, condition if self.mask is None else self.mask & condition)

    def first(self, remaining: Value) -> "Lanes":
        """Only the first `remaining` lanes, or all if there are fewer."""
        positions = remaining.function.vector(range(self.count), I32)
        return self.narrowed(positions < remaining.minimum(self.count).to(I32))

    def spread(self, first: Value, stride: int) -> Value:
        """The vector that holds `first + i * stride` in lane i."""
        if stride == 0:
            return first
        steps = [first.like(lane * stride).literal for lane in range(self.count)]  # wrapped to the type
        return first + first.function.vector(steps, first.scalar)  # pyright: ignore[reportArgumentType]


class Address(NamedTuple):
    """Where the lanes' elements lie: `stride` elements apart from `pointer` on, or else at a vector of pointers."""

    pointer: Value
    scalar: Scalar
    stride: int | None

    def _reversed(self, lanes: Lanes) -> tuple["Address", Lanes]:
        start = self.pointer.offset(1 - lanes.count, self.scalar)
        return Address(start, self.scalar, 1), Lanes(lanes.count, lanes.mask and _reverse(lanes.mask))

    def _masked(self, lanes: Lanes) -> str:
        """The pointer and mask operands of LLVM's masked loads and stores."""
        pointer = self.pointer if self.stride == 1 else self.pointer.splat(lanes.count)
        mask = lanes.mask or f"<{lanes.count} x i1> splat (i1 true)"
        return f"{pointer.type} align {self.scalar.bytes} {pointer.name}, {mask}"

    def load(self, lanes: Lanes, is_constant: bool = False) -> Value:
        """Inactive lanes get zero. A load of what `is_constant` may move out of loops."""
        if self.stride == -1:
            address, lanes = self._reversed(lanes)
            return _reverse(address.load(lanes, is_constant))
        function, count = self.pointer.function, 1 if self.stride == 0 else lanes.count
        vector = self.scalar.spell(count)
        if self.stride == 0 or (self.stride == 1 and lanes.mask is None):
            text = f"load {vector}, {self.pointer}, align {self.scalar.bytes}"
            if is_constant:
                return function.pure(text, self.scalar, count, self.pointer)
        else:
            name = "load" if self.stride == 1 else "gather"
            text = f"call {vector} @llvm.masked.{name}({self._masked(lanes)}, {vector} zeroinitializer)"
        return function.compute(text, self.scalar, count)

    def store(self, value: Value, lanes: Lanes) -> None:
        function = value.function
        if self.stride == 0 and value.lanes == 1:
            function.store(value, self.pointer)
        elif self.stride == -1:
            address, lanes = self._reversed(lanes)
            address.store(_reverse(value), lanes)
        elif self.stride == 1 and lanes.mask is None:
            function.store(value.splat(lanes.count), self.pointer)
        else:
            name = "store" if self.stride == 1 else "scatter"
            function.do(f"call void @llvm.masked.{name}({value.splat(lanes.count)}, {self._masked(lanes)})")


def _reverse(value: Value) -> Value:
    return value if value.lanes == 1 else value.shuffle(range(value.lanes - 1, -1, -1))
