"""The lanes of a vectorised loop: which are active, and how they reach memory."""

from typing import NamedTuple

from .values import I32, Scalar, Value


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

    def _reversed(self, lanes: Lanes) -> tuple["Address", Lanes]:
        return self.moved(1 - lanes.width)._replace(stride=1), Lanes(lanes.width, lanes.mask and _reverse(lanes.mask))

    def _masked(self, lanes: Lanes) -> str:
        """The pointer and mask operands of LLVM's masked loads and stores."""
        pointer = self.pointer if self.stride == 1 else self.pointer.splat(lanes.width)
        mask = lanes.mask or f"<{lanes.width} x i1> splat (i1 true)"
        return f"{pointer.type} align {self.scalar.bytes} {pointer.name}, {mask}"

    def load(self, lanes: Lanes, may_move: bool = False) -> Value:
        """Inactive lanes get zero. A load that `may_move` is placed outside the loops that it does not depend on."""
        if self.stride == -1:
            address, lanes = self._reversed(lanes)
            return _reverse(address.load(lanes, may_move))
        function, count = self.pointer.function, 1 if self.stride == 0 else lanes.width
        vector = self.scalar.spell(count)
        if self.stride == 0 or (self.stride == 1 and lanes.mask is None):
            text = f"load {vector}, {self.pointer}, align {self.scalar.bytes}"
            if may_move:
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
            function.store(value.splat(lanes.width), self.pointer)
        else:
            name = "store" if self.stride == 1 else "scatter"
            function.do(f"call void @llvm.masked.{name}({value.splat(lanes.width)}, {self._masked(lanes)})")


def _reverse(value: Value) -> Value:
    return value if value.lanes == 1 else value.shuffle(range(value.lanes - 1, -1, -1))
