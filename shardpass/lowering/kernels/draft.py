"""A kernel under construction: cheap to build, and with indices that can still be rewritten.

A node is placed in the outermost scope that has all its inputs, and is shared with any equal node there. That is all
the loop-invariant code motion and common subexpression elimination that a kernel gets.
"""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from xdsl.ir import Operation

from shardpass.lowering import affine
from shardpass.lowering.affine import Affine, Index, Variable
from shardpass_dialects import kernel
from shardpass_dialects.elements import I1, I64, UI64, Element, Kind

_ARGUMENT = Operation
"""The kind of a node that is a parameter, a block argument or a result of a loop."""


@dataclass(eq=False, slots=True)
class Node:
    """A scalar, a buffer or a statement. Python's operators build more nodes, and take numbers on their right."""

    kind: type[Operation]
    scope: "Scope"
    element: Any = None
    """The `Element` of a scalar, or the `Buffer` of a buffer."""
    inputs: tuple["Node", ...] = ()
    detail: Any = None
    """A function's name, a constant's bytes, the bound of a `within`, or the combiners of a reduction."""
    index: Affine | None = None
    bodies: tuple["Scope", ...] = ()
    results: tuple["Node", ...] = ()
    work: int = 0
    """Roughly how many nodes of its own scope it takes to compute this one."""

    def like(self, operand: "Node | float") -> "Node":
        return operand if isinstance(operand, Node) else self.scope.constant(operand, self.element)

    def apply(self, function: str, *others: "Node | float") -> "Node":
        element = I1 if function in kernel.COMPARISONS else self.element
        return apply(function, element, self, *map(self.like, others))

    def convert(self, element: Element) -> "Node":
        return self if element is self.element else apply("convert", element, self)

    def bitcast(self, element: Element) -> "Node":
        return self if element is self.element else apply("bitcast", element, self)

    def select(self, on_true: "Node | float", on_false: "Node | float") -> "Node":
        model = on_true if isinstance(on_true, Node) else on_false
        assert isinstance(model, Node)
        return apply("select", model.element, self, model.like(on_true), model.like(on_false))

    def __add__(self, other: "Node | float") -> "Node":
        return self.apply("add", other)

    def __sub__(self, other: "Node | float") -> "Node":
        return self.apply("subtract", other)

    def __mul__(self, other: "Node | float") -> "Node":
        return self.apply("multiply", other)

    def __and__(self, other: "Node | int") -> "Node":
        return self.apply("and", other)

    def __or__(self, other: "Node | int") -> "Node":
        return self.apply("or", other)

    def __xor__(self, other: "Node | int") -> "Node":
        return self.apply("xor", other)

    def __invert__(self) -> "Node":
        return self.apply("not")

    def __lshift__(self, other: "Node | int") -> "Node":
        return self.apply("shift_left", other)

    def __rshift__(self, other: "Node | int") -> "Node":
        return self.apply(
            "shift_right_arithmetic" if self.element.kind is Kind.SIGNED else "shift_right_logical", other
        )

    def __lt__(self, other: "Node | float") -> "Node":
        return self.apply("lt", other)

    def __gt__(self, other: "Node | float") -> "Node":
        return self.apply("gt", other)

    def equals(self, other: "Node | float") -> "Node":
        return self.apply("eq", other)


_SLOW_FUNCTIONS = {
    "divide",
    "sqrt",
    "rsqrt",
    "exponential",
    "log",
    "logistic",
    "tanh",
    "erf",
    "sine",
    "cosine",
    "power",
}


def apply(function: str, element: Element, *inputs: Node) -> Node:
    scope = innermost([node.scope for node in inputs])
    work = (8 if function in _SLOW_FUNCTIONS else 1) + sum(node.work for node in inputs if node.scope is scope)
    return scope.share(Node(kernel.ApplyOp, scope, element, inputs, function, work=min(work, 1000)))


def innermost(scopes: Sequence["Scope"]) -> "Scope":
    return max(scopes, key=lambda scope: scope.depth)


@dataclass(eq=False)
class Scope:
    """The body of a kernel, a loop or a branch."""

    parent: "Scope | None" = None
    variables: tuple[Variable, ...] = ()
    is_branch: bool = False
    arguments: list[Node] = field(default_factory=list)
    """The kernel's buffers, a loop's carried values, or an epilogue's sum."""
    nodes: list[Node] = field(default_factory=list)
    yields: Sequence[Node] = ()
    _shared: dict[Hashable, Node] = field(default_factory=dict)

    def __post_init__(self) -> None:
        parent = self.parent
        self.depth: int = parent.depth + 1 if parent else 0
        self.top: Scope = parent.top if parent else self
        self.branch: Scope = self if self.is_branch or parent is None else parent.branch
        """The nearest scope that a load may not leave, unless it is known to be in bounds."""
        self.loops: dict[Variable, Scope] = (parent.loops if parent else {}) | dict.fromkeys(self.variables, self)
        self.loaded: dict[Variable, Node] = parent.loaded if parent else {}
        """The variables that stand for a value, clamped to their range."""

    def home(self, index: Index) -> "Scope":
        """The outermost scope that knows `index`."""
        variables = affine.variables_in(index)
        return innermost([self.top, *(self.loops.get(name) or self.loaded[name].scope for name in variables)])

    def add(self, node: Node) -> Node:
        self.nodes.append(node)
        return node

    def share(self, node: Node) -> Node:
        known = self._shared.setdefault((node.kind, node.element, node.inputs, node.detail, node.index), node)
        return self.add(node) if known is node else known

    def argument(self, element: Element | kernel.Buffer) -> Node:
        self.arguments.append(Node(_ARGUMENT, self, element))
        return self.arguments[-1]

    def constant(self, value: Any, element: Element) -> Node:
        raw = np.asarray(value, element.dtype).tobytes()
        return self.top.share(Node(kernel.ConstantOp, self.top, element, detail=raw))

    def value_of(self, index: Affine) -> Node:
        home = self.home((index,))
        return (
            home.share(Node(kernel.IndexOp, home, I64, index=index))
            if index.terms
            else home.constant(index.offset, I64)
        )

    def within(self, index: Affine, bound: int) -> Node:
        home = self.home((index,))
        return home.share(Node(kernel.WithinOp, home, I1, detail=bound, index=index))

    def clamped(self, value: Node, variable: Variable) -> Affine:
        """`value` as an index, held to the range of the new `variable`."""
        if value.kind is kernel.ConstantOp:
            known = int(np.frombuffer(value.detail, value.element.dtype)[0])
            return affine.constant(min(max(known, 0), variable.extent - 1))
        if value.element is UI64:
            value = value.apply("minimum", variable.extent)
        self.loaded[variable] = value if value.element.kind is Kind.SIGNED else value.convert(I64)
        return affine.of(variable)

    def load(self, buffer: Node, index: Affine) -> Node:
        return self.add(Node(kernel.LoadOp, self, buffer.element.element, (buffer,), index=index, work=1))

    def store(self, value: Node, buffer: Node, index: Affine) -> None:
        self.add(Node(kernel.StoreOp, self, None, (value, buffer), index=index))

    def close(
        self, kind: type[Operation], *bodies: "Scope", inputs: Sequence[Node] = (), detail: Hashable = None
    ) -> tuple[Node, ...]:
        """Adds the loop or branch that holds `bodies`, after what was hoisted out of them. Gives its results."""
        node = self.add(Node(kind, self, None, tuple(inputs), detail, bodies=bodies))
        node.results = tuple(Node(_ARGUMENT, self, value.element, (node,), work=8) for value in bodies[-1].yields)
        return node.results

    def walk(self) -> Iterator[Node]:
        for node in self.nodes:
            yield node
            for body in node.bodies:
                yield from body.walk()
