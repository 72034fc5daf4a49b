"""Random one-device programs in which values have many users, which is where fusion can go wrong.

All values are small whole numbers, so every order of summation gives the same result.
"""

import math
import random

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Block, Region

from shardpass_dialects import stablehlo as hlo
from shardpass_dialects.dense import DenseAttr
from shardpass_dialects.elements import F32, I32, I64
from shardpass_dialects.stablehlo.builder import Builder
from shardpass_dialects.tensors import element_of, int_attr, ints_attr, shape_of, tensor

SIZES = (1, 2, 3, 4, 4, 6, 8, 16, 17, 32)
LARGEST = 20_000


class Graph:
    """Each `op_` method makes a new value from `x`, which has dimension `dim`."""

    def __init__(self, seed):
        self.rng = random.Random(seed)
        self.element = self.rng.choice([F32, F32, I32])
        self.block = Block()
        self.b = Builder(self.block)
        self.values = [self.argument([self.rng.choice(SIZES) for _ in range(self.rng.randint(1, 3))])]

    def argument(self, shape, element=None):
        return self.block.insert_arg(tensor(shape, element or self.element), len(self.block.args))

    def partner(self, shape):
        known = [value for value in self.values if shape_of(value) == tuple(shape)]
        return self.rng.choice(known) if known and self.rng.random() < 0.8 else self.argument(shape)

    def small(self, x):
        return self.b.binary(hlo.RemOp, x, 7)

    def grow(self):
        x = self.rng.choice(self.values[-3:] if self.rng.random() < 0.8 else self.values)
        if 0 < len(shape_of(x)) <= 4 and math.prod(shape_of(x)) <= LARGEST:
            name = self.rng.choice([*(name for name in vars(Graph) if name.startswith("op_")), *["op_binary"] * 4])
            self.values.append(getattr(self, name)(x, self.rng.randrange(len(shape_of(x)))))

    def op_binary(self, x, dim):
        kind = self.rng.choice([hlo.AddOp, hlo.SubtractOp, hlo.MaxOp, hlo.MulOp])
        y = self.b.binary(kind, x, self.partner(shape_of(x)))
        return self.small(y) if kind is hlo.MulOp else y

    def op_unary(self, x, dim):
        return self.b.add(x, self.rng.choice([1, self.b.iota(shape_of(x), dim, self.element)]))

    def op_reduce(self, x, dim):
        dims = sorted({dim, self.rng.randrange(len(shape_of(x)))})
        return self.small(self.b.reduce(self.rng.choice([hlo.AddOp, hlo.MaxOp]), x, 2, dims))

    def op_normalise(self, x, dim):
        shape = shape_of(x)
        kept = list(range(dim)) if self.rng.random() < 0.8 else [d for d in range(len(shape)) if d != dim]
        total = self.b.reduce(hlo.AddOp, x, 0, [d for d in range(len(shape)) if d not in kept])
        self.values.append(statistic := self.small(total))
        return self.b.subtract(x, self.b.broadcast(statistic, shape, kept))

    def op_product(self, x, dim):
        shape = shape_of(x)
        batch = tuple(d for d in range(len(shape)) if d != dim and self.rng.random() < 0.25)
        y = self.partner([*(shape[d] for d in batch), shape[dim], self.rng.choice(SIZES)])
        numbers = hlo.DotDimensionNumbers(batch, tuple(range(len(batch))), (dim,), (len(batch),))
        product = self.b.dot_general(x, y, numbers)
        order = self.rng.sample(range(len(shape)), len(shape))
        self.values.append(self.b.transpose(product, order) if self.rng.random() < 0.5 else product)
        result = self.small(self.values[-1])
        self.values.pop()
        return result

    def op_transpose(self, x, dim):
        return self.b.transpose(x, self.rng.sample(range(len(shape_of(x))), len(shape_of(x))))

    def op_reshape(self, x, dim):
        shape = [math.prod(shape_of(x))]
        for _ in range(self.rng.randint(0, 3)):
            factor = self.rng.choice([n for n in range(1, shape[-1] + 1) if shape[-1] % n == 0])
            shape[-1:] = [factor, shape[-1] // factor]
        return self.b.reshape(x, shape)

    def op_broadcast(self, x, dim):
        shape = [*shape_of(x)[:dim], self.rng.choice(SIZES), *shape_of(x)[dim:]]
        return self.b.broadcast(x, shape, [d for d in range(len(shape)) if d != dim])

    def op_slice(self, x, dim):
        starts = [self.rng.choice([0, 0, self.rng.randrange(size)]) for size in shape_of(x)]
        return self.b.slice(x, starts, shape_of(x), [self.rng.choice([1, 1, 2]) for _ in starts])

    def op_pad(self, x, dim):
        amounts = [self.rng.randint(-1 if shape_of(x)[dim] > 2 else 0, 3) for _ in range(2)] + [self.rng.randint(0, 2)]
        return self.b.pad(x, 5, *([amount * (d == dim) for d in range(len(shape_of(x)))] for amount in amounts))

    def op_concatenate(self, x, dim):
        return self.b.concatenate(
            [self.b.reverse(x, [dim]), self.partner(shape_of(x)), x][: self.rng.randint(2, 3)], dim
        )

    def starts(self, x):
        return [self.argument([], I32) for _ in shape_of(x)]

    def op_dynamic_slice(self, x, dim):
        return self.b.dynamic_slice(x, self.starts(x), [self.rng.randint(1, size) for size in shape_of(x)])

    def op_update(self, x, dim):
        return self.b.dynamic_update_slice(x, self.op_dynamic_slice(self.partner(shape_of(x)), dim), self.starts(x))

    def op_window(self, x, dim):
        shape = list(shape_of(x))
        width = self.rng.randint(1, min(3, shape[dim]))
        shape[dim] -= width - 1
        properties = {"window_dimensions": ints_attr(width if d == dim else 1 for d in range(len(shape)))}
        operands, body = [x, self.b.full((), 0, self.element)], self.b.combiner(hlo.MaxOp, self.element)
        return self.b.create(hlo.ReduceWindowOp, operands, [tensor(shape, self.element)], properties, [body]).results[0]

    def op_scan(self, x, dim):
        sizes = [size if d == dim else 1 for d, size in enumerate(shape_of(x))]
        flip, kind = self.rng.choice([1, -1]), self.rng.choice([hlo.AddOp, hlo.MaxOp])
        padding = DenseAttr.from_array([[size - 1, 0][::flip] for size in sizes], I64)
        properties = {"window_dimensions": ints_attr(sizes), "padding": padding}
        operands, body = (
            [x, self.b.full((), self.rng.choice([0, 0, 1]), self.element)],
            self.b.combiner(kind, self.element),
        )
        return (
            x
            if max(sizes) > 200
            else self.small(self.b.create(hlo.ReduceWindowOp, operands, [x.type], properties, [body]).results[0])
        )

    def op_sort(self, x, dim):
        less = self.b.region([tensor((), self.element)] * 2, lambda b, p, q: [b.compare("LT", p, q)])
        return self.b.create(hlo.SortOp, [x], [x.type], {"dimension": int_attr(dim)}, [less]).results[0]

    def op_loop(self, x, dim):
        """The state is swapped, updated in place, recomputed or left alone, which is where copies can go wrong."""
        starts, outside, trips = self.starts(x), self.partner(shape_of(x)), self.rng.randint(0, 3)

        def body(b, count, *state):
            p, q = self.rng.sample(state, 2)
            updated = b.dynamic_update_slice(p, b.slice_dim(q, dim, 0, 1), starts)
            pool = [*state, updated, updated, b.add(p, q), b.reverse(q, [dim]), b.subtract(updated, outside), outside]
            return [b.add(count, 1), *(self.rng.choice([same, *pool]) for same in state)]

        operands = [self.b.full((), 0, I32), x, self.partner(shape_of(x)), self.partner(shape_of(x))]
        types = [operand.type for operand in operands]
        regions = self.b.region(types, lambda b, count, *_: [b.compare("LT", count, trips)]), self.b.region(types, body)
        *others, last = self.b.create(hlo.WhileOp, operands, types, regions=regions).results[1:]
        self.values += others
        return last

    def op_case(self, x, dim):
        other = self.partner(shape_of(x))
        bodies = [lambda b: [x], lambda b: [b.add(x, other)], lambda b: [b.reverse(other, [dim])]]
        branches = [self.b.region([], body) for body in self.rng.sample(bodies, 2)]
        return self.b.create(hlo.CaseOp, [self.argument([], I32)], [x.type], regions=branches).results[0]


def random_program(seed):
    """A module and inputs for it."""
    graph = Graph(seed)
    for _ in range(graph.rng.randint(2, 14)):
        graph.grow()
    results = [graph.values[-1], *(value for value in graph.values if graph.rng.random() < 0.2)]
    graph.block.add_op(ReturnOp(*results))
    function = FuncOp("main", (graph.block.arg_types, [value.type for value in results]), Region(graph.block))
    rng = np.random.default_rng(seed)
    inputs = [np.asarray(rng.integers(-3, 6, shape_of(value)), element_of(value).dtype) for value in graph.block.args]
    return ModuleOp([function]), inputs
