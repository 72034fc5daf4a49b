"""Writes LLVM functions as text, with Python's operators for arithmetic.

No optimiser runs on that text, because it would take longer than all the rest of the compiler. So
the writer does the three things that matter as it goes: it folds integer constants, writes each
pure instruction once, and places it outside every loop that it does not depend on.
"""

import operator
import struct
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, TypeAlias


class Scalar(NamedTuple):
    """An LLVM type, with the signedness that LLVM leaves to its instructions."""

    kind: Literal["signed", "unsigned", "float", "pointer"]
    bits: int

    @property
    def bytes(self) -> int:
        return (self.bits + 7) // 8

    def spell(self, lanes: int = 1) -> str:
        name = _NAMES.get(self) or f"i{self.bits}"
        return name if lanes == 1 else f"<{lanes} x {name}>"


BOOL, BYTE = Scalar("unsigned", 1), Scalar("unsigned", 8)
I32, I64 = Scalar("signed", 32), Scalar("signed", 64)
F32, F64 = Scalar("float", 32), Scalar("float", 64)
POINTER = Scalar("pointer", 64)
_NAMES = {F32: "float", F64: "double", POINTER: "ptr"}
_MINIMUM = {"signed": "smin", "unsigned": "umin", "float": "minimum"}
_MAXIMUM = {"signed": "smax", "unsigned": "umax", "float": "maximum"}

Operand: TypeAlias = "Value | int | float"


def _instruction(signed: str, unsigned: str = "", floating: str = "") -> Callable[["Value", Operand], "Value"]:
    opcodes = {"signed": signed, "unsigned": unsigned or signed, "float": floating}
    return lambda left, right: left.function.binary(opcodes[left.scalar.kind], left, right)


@dataclass(slots=True, eq=False)
class Value:
    """A scalar or a vector. Where the two meet, or a Python number, the narrower is broadcast."""

    function: "Function"
    name: str
    scalar: Scalar
    lanes: int = 1
    depth: int = 0  # of the scope that defines it
    literal: int | float | None = None

    __add__ = __radd__ = _instruction("add", floating="fadd")
    __sub__ = _instruction("sub", floating="fsub")
    __mul__ = __rmul__ = _instruction("mul", floating="fmul")
    __truediv__ = _instruction("sdiv", "udiv", "fdiv")  # rounds integers towards zero
    __mod__ = _instruction("srem", "urem", "frem")
    __and__, __or__, __xor__ = _instruction("and"), _instruction("or"), _instruction("xor")
    __lshift__, __rshift__ = _instruction("shl"), _instruction("ashr", "lshr")
    __lt__ = _instruction("icmp slt", "icmp ult", "fcmp olt")
    __le__ = _instruction("icmp sle", "icmp ule", "fcmp ole")
    __gt__ = _instruction("icmp sgt", "icmp ugt", "fcmp ogt")
    __ge__ = _instruction("icmp sge", "icmp uge", "fcmp oge")
    equals = _instruction("icmp eq", floating="fcmp oeq")
    differs = _instruction("icmp ne", floating="fcmp une")

    def __rsub__(self, other: Operand) -> "Value":
        return self.like(other) - self

    def __rtruediv__(self, other: Operand) -> "Value":
        return self.like(other) / self

    def __neg__(self) -> "Value":
        if self.scalar.kind != "float":
            return 0 - self
        return self.function.pure(f"fneg {self}", self.scalar, self.lanes, self)

    def __invert__(self) -> "Value":
        return self ^ -1

    def __str__(self) -> str:
        return f"{self.type} {self.name}"

    @property
    def type(self) -> str:
        return self.scalar.spell(self.lanes)

    def like(self, other: Operand) -> "Value":
        """`other`, as a constant of this value's type if it is a Python number."""
        return other if isinstance(other, Value) else self.function.constant(other, self.scalar)

    def splat(self, lanes: int) -> "Value":
        if self.lanes == lanes:
            return self
        if self.literal is not None:
            return self.function.constant(self.literal, self.scalar, lanes)
        first = self.function.pure(
            f"insertelement {self.scalar.spell(lanes)} poison, {self}, i32 0", self.scalar, lanes, self
        )
        return first.shuffle([0] * lanes)

    def shuffle(self, order: Sequence[int], other: "Value | None" = None) -> "Value":
        """The lanes that `order` lists, where those of `other` follow this value's."""
        if len(order) == 1 and other is None:
            return self.function.pure(f"extractelement {self}, i32 {order[0]}", self.scalar, 1, self)
        second = other or Value(self.function, "poison", self.scalar, self.lanes)
        text = f"shufflevector {self}, {second}, {self.function.vector(order, I32)}"
        return self.function.pure(text, self.scalar, len(order), self, second)

    def cast(self, opcode: str, scalar: Scalar) -> "Value":
        if scalar.spell() == self.scalar.spell():
            return Value(self.function, self.name, scalar, self.lanes, self.depth)
        return self.function.pure(f"{opcode} {self} to {scalar.spell(self.lanes)}", scalar, self.lanes, self)

    def bits_as(self, scalar: Scalar) -> "Value":
        return self.cast("bitcast", scalar)

    def to(self, scalar: Scalar) -> "Value":
        """Converts as C does. A float that an integer type cannot hold is the caller's to rule out."""
        source, is_wider = self.scalar, scalar.bits > self.scalar.bits
        if source == scalar:
            return self
        if isinstance(self.literal, int) and scalar.kind != "float":
            return self.function.constant(self.literal, scalar, self.lanes)
        if source.kind == "float":
            opcodes = {"float": "fpext" if is_wider else "fptrunc", "signed": "fptosi", "unsigned": "fptoui"}
            return self.cast(opcodes[scalar.kind], scalar)
        if scalar.kind == "float":
            return self.cast("sitofp" if source.kind == "signed" else "uitofp", scalar)
        return self.cast(("sext" if source.kind == "signed" else "zext") if is_wider else "trunc", scalar)

    def select(self, if_true: Operand, if_false: Operand) -> "Value":
        model = if_true if isinstance(if_true, Value) else if_false
        assert isinstance(model, Value)
        _, first, second = operands = same_lanes(self, model.like(if_true), model.like(if_false))
        return self.function.pure(f"select {operands[0]}, {first}, {second}", model.scalar, first.lanes, *operands)

    def intrinsic(self, name: str, *others: Operand, flags: str = "") -> "Value":
        """Calls `llvm.NAME`, whose operands and result all have this value's type."""
        operands = same_lanes(self, *map(self.like, others))
        text = f"call {operands[0].type} @llvm.{name}({', '.join(map(str, operands))}{flags})"
        return self.function.pure(text, self.scalar, operands[0].lanes, *operands)

    def minimum(self, other: Operand) -> "Value":
        if isinstance(self.literal, int) and isinstance(bound := self.like(other).literal, int):
            return self.function.constant(
                min(self.literal, bound), self.scalar, max(self.lanes, self.like(other).lanes)
            )
        return self.intrinsic(_MINIMUM[self.scalar.kind], other)

    def maximum(self, other: Operand) -> "Value":
        return self.intrinsic(_MAXIMUM[self.scalar.kind], other)

    def any(self) -> "Value":
        """Whether this condition holds in some lane."""
        if self.lanes == 1:
            return self
        bits = Scalar("unsigned", self.lanes)
        return self.function.pure(f"bitcast {self} to {bits.spell()}", bits, 1, self).differs(0)

    def prefetch(self) -> None:
        """Asks for the cache line at this pointer, which need not be valid."""
        self.function.do(f"call void @llvm.prefetch({self}, i32 0, i32 3, i32 1)")

    def offset(self, index: "Value | int", element: Scalar = BYTE) -> "Value":
        """This pointer, moved by `index` elements."""
        index = index if isinstance(index, Value) else self.function.constant(index, I64)
        if index.literal == 0 and index.lanes == 1:
            return self
        text = f"getelementptr {element.spell()}, {self}, {index}"
        return self.function.pure(text, POINTER, max(self.lanes, index.lanes), self, index)


def same_lanes(*values: Value) -> list[Value]:
    lanes = max(value.lanes for value in values)
    return [value.splat(lanes) for value in values]


_FOLDS: dict[str, Callable[[Any, Any], int]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "sdiv": lambda left, right: abs(left) // abs(right) * (1 if (left < 0) == (right < 0) else -1),
}
_IDENTITIES = {"add": 0, "sub": 0, "mul": 1, "sdiv": 1, "udiv": 1, "shl": 0, "ashr": 0, "lshr": 0}


@dataclass(slots=True)
class _Scope:
    """The instructions of the function's body, a loop's body or a branch."""

    block: str  # the label of the last basic block so far
    is_loop: bool = False
    lines: list[str] = field(default_factory=list)
    known: dict[str, Value] = field(default_factory=dict)  # pure instructions, by their text


class Function:
    """A function that returns nothing, while it is being written."""

    def __init__(self, *parameters: Scalar) -> None:
        self.parameters = [Value(self, f"%p{index}", scalar) for index, scalar in enumerate(parameters)]
        self.declarations: dict[str, str] = {}  # by the name that they declare
        self._scopes = [_Scope("entry")]
        self._count = 0

    def body(self) -> str:
        """All of the definition that follows the function's name."""
        head = f"({', '.join(map(str, self.parameters))}) nounwind {{"
        body = (line if line.endswith(":") else f"  {line}" for line in self._scopes[0].lines)
        return "\n".join([head, "entry:", *body, "  ret void", "}"])

    # Values

    def constant(self, number: int | float, scalar: Scalar, lanes: int = 1) -> Value:
        if scalar.kind == "float":
            # LLVM wants the bits of a double that the type holds exactly.
            number = struct.unpack("f", struct.pack("f", number))[0] if scalar == F32 else float(number)
            text = f"0x{struct.pack('>d', number).hex().upper()}"
        else:
            lowest = -(1 << scalar.bits - 1) if scalar.kind == "signed" else 0
            number = (int(number) - lowest) % (1 << scalar.bits) + lowest
            text = str(number)
        return Value(self, text if lanes == 1 else f"splat ({scalar.spell()} {text})", scalar, lanes, literal=number)

    def vector(self, integers: Sequence[int], scalar: Scalar) -> Value:
        name = scalar.spell()
        text = f"<{', '.join(f'{name} {number}' for number in integers)}>" if any(integers) else "zeroinitializer"
        return Value(self, text, scalar, len(integers))

    def binary(self, opcode: str, left: Value, other: Operand) -> Value:
        right = left.like(other)
        lanes = max(left.lanes, right.lanes)
        if left.literal is not None and opcode in _FOLDS:
            if right.literal is not None:
                return self.constant(_FOLDS[opcode](left.literal, right.literal), left.scalar, lanes)
            if opcode in ("add", "mul"):
                left, right = right, left
        if right.literal is not None and right.literal == _IDENTITIES.get(opcode):
            return left.splat(lanes)
        if right.literal == 0 and opcode == "mul":
            return right.splat(lanes)
        left, right = left.splat(lanes), right.splat(lanes)
        return self.pure(f"{opcode} {left}, {right.name}", BOOL if "cmp" in opcode else left.scalar, lanes, left, right)

    def pure(self, text: str, scalar: Scalar, lanes: int, *operands: Value) -> Value:
        """An instruction that may run any number of times, and earlier than asked."""
        scopes, depth = self._scopes, max(operand.depth for operand in operands)
        for scope in scopes[depth:]:
            if (known := scope.known.get(text)) and known.scalar == scalar:
                return known
        while depth + 1 < len(scopes) and not scopes[depth + 1].is_loop:  # leaving only a branch gains nothing
            depth += 1
        scopes[depth].known[text] = value = self._assign(text, scalar, lanes, depth)
        return value

    def compute(self, text: str, scalar: Scalar, lanes: int = 1) -> Value:
        """An instruction that must run here."""
        return self._assign(text, scalar, lanes, len(self._scopes) - 1)

    def do(self, text: str) -> None:
        self._scopes[-1].lines.append(text)

    def _name(self, prefix: str) -> str:
        self._count += 1
        return f"{prefix}{self._count}"

    def _assign(self, text: str, scalar: Scalar, lanes: int, depth: int) -> Value:
        name = self._name("%v")
        self._scopes[depth].lines.append(f"{name} = {text}")
        return Value(self, name, scalar, lanes, depth)

    # Memory and calls

    def stack(self, size: int) -> Value:
        """`size` bytes that last until the function returns."""
        name = self._name("%v")
        self._scopes[0].lines.insert(0, f"{name} = alloca [{size} x i8], align 64")
        return Value(self, name, POINTER)

    def load(self, pointer: Value, scalar: Scalar, lanes: int = 1) -> Value:
        return self.compute(f"load {scalar.spell(lanes)}, {pointer}, align {scalar.bytes}", scalar, lanes)

    def store(self, value: Value, pointer: Value) -> None:
        self.do(f"store {value}, {pointer}, align {value.scalar.bytes}")

    def external(self, name: str, result: str, parameters: Sequence[Scalar]) -> Value:
        """The address of a function from another module, or from the C library."""
        self.declarations[name] = f"declare {result} @{name}({', '.join(scalar.spell() for scalar in parameters)})"
        return Value(self, f"@{name}", POINTER)

    def call(self, callee: Value | str, *arguments: Value) -> None:
        if isinstance(callee, str):
            callee = self.external(callee, "void", [argument.scalar for argument in arguments])
        self.do(f"call void {callee.name}({', '.join(map(str, arguments))})")

    # Control flow

    @contextmanager
    def _scope(self, label: str, is_loop: bool = False) -> Iterator[_Scope]:
        self._scopes.append(_Scope(label, is_loop))
        yield self._scopes[-1]
        self._scopes.pop()

    def _continue_at(self, label: str, lines: Sequence[str]) -> None:
        self._scopes[-1].lines += [*lines, f"{label}:"]
        self._scopes[-1].block = label

    def _join(self, *paths: tuple[str, Sequence[Value]]) -> list[Value]:
        """The values that each of several blocks brings to this one."""
        joined: list[Value] = []
        for values in zip(*(values for _, values in paths), strict=True):
            incoming = ", ".join(f"[{value.name}, %{block}]" for value, (block, _) in zip(values, paths, strict=True))
            joined.append(self.compute(f"phi {values[0].type} {incoming}", values[0].scalar, values[0].lanes))
        return joined

    def repeat(
        self, initial: Sequence[Value], body: Callable[[list[Value]], tuple[Value, Sequence[Value]]]
    ) -> list[Value]:
        """Runs `body` at least once. It gives whether to go on, and the values to go on or end with."""
        head, after, depth = self._name("loop"), self._name("after"), len(self._scopes)
        with self._scope(head, is_loop=True) as scope:
            carried = [Value(self, self._name("%v"), value.scalar, value.lanes, depth) for value in initial]
            again, results = body(carried)
            results = [result.splat(value.lanes) for result, value in zip(results, initial, strict=True)]
        before = self._scopes[-1].block
        phis = [
            f"{value.name} = phi {value.type} [{first.name}, %{before}], [{result.name}, %{scope.block}]"
            for value, first, result in zip(carried, initial, results, strict=True)
        ]
        jump = f"br {again}, label %{head}, label %{after}"
        self._continue_at(after, [f"br label %{head}", f"{head}:", *phis, *scope.lines, jump])
        return [Value(self, result.name, result.scalar, result.lanes, depth - 1) for result in results]

    def fold(
        self,
        start: Value,
        stop: Operand,
        step: Value | int,
        initial: Sequence[Value],
        body: Callable[[Value, list[Value]], Sequence[Value]],
    ) -> list[Value]:
        """Carries values through `range(start, stop, step)`, which must not be empty."""
        limit = start.like(stop)
        if start.literal == 0 and limit.literal is not None and limit.literal <= (start.like(step).literal or 0):
            return list(body(start, list(initial)))

        def iteration(carried: list[Value]) -> tuple[Value, list[Value]]:
            results = body(carried[0], carried[1:])
            following = carried[0] + step
            return following < limit, [following, *results]

        return self.repeat([start, *initial], iteration)[1:]

    def loop(
        self, start: Value | int, stop: Operand, step: Value | int = 1
    ) -> Callable[[Callable[[Value], object]], None]:
        """A decorator that makes its function the body of a loop over a range, which must not be empty."""

        def write(body: Callable[[Value], object]) -> None:
            def iteration(index: Value, _: list[Value]) -> list[Value]:
                body(index)
                return []

            self.fold(start if isinstance(start, Value) else self.constant(start, I64), stop, step, [], iteration)

        return write

    def branch(
        self,
        condition: Value,
        if_true: Callable[[], Sequence[Value] | None],
        if_false: Callable[[], Sequence[Value] | None] = list,
    ) -> list[Value]:
        """Runs one of two bodies, and gives its values."""
        labels, after = [self._name("then"), self._name("else")], self._name("after")
        scopes, outcomes = list[_Scope](), list[Sequence[Value]]()
        for label, body in zip(labels, (if_true, if_false), strict=True):
            with self._scope(label) as scope:
                outcomes.append(body() or ())
                scopes.append(scope)
        widths = [max(first.lanes, second.lanes) for first, second in zip(*outcomes, strict=True)]
        lines, paths = [f"br {condition}, label %{labels[0]}, label %{labels[1]}"], []
        for label, scope, values in zip(labels, scopes, outcomes, strict=True):
            self._scopes.append(scope)
            paths.append((scope.block, [value.splat(lanes) for value, lanes in zip(values, widths, strict=True)]))
            self._scopes.pop()
            lines += [f"{label}:", *scope.lines, f"br label %{after}"]
        self._continue_at(after, lines)
        return self._join(*paths)
