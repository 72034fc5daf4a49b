"""Each op takes a writer, a value of rank 1 or more and one of its dimensions, and gives a new value.

One that does not suit the element type, or whose result would not be exact, gives its operand back.
"""

import math
from typing import NamedTuple

from random_programs.writer import arrays

OPS = {}


def _op(function):
    OPS[function.__name__.removeprefix("_")] = function
    return function


def _with(shape, dim, *sizes):
    return [*shape[:dim], *sizes, *shape[dim + 1 :]]


def _some_of(w, shape):
    return [w.rng.choice([size, w.rng.randint(1, size)]) for size in shape]


def _cut(w, x, dim, start, limit):
    rank = len(x.shape)
    bounds = arrays(
        start_indices=_with([0] * rank, dim, start), limit_indices=_with(x.shape, dim, limit), strides=[1] * rank
    )
    return w.op("slice", [x], _with(x.shape, dim, limit - start), bounds)


def _join(w, parts, dim):
    shape = _with(parts[0].shape, dim, sum(part.shape[dim] for part in parts))
    return w.op("concatenate", parts, shape, f"dimension = {dim} : i64")


@_op
def _concatenate(w, x, dim):
    parts = [x] * w.rng.randint(1, 3)
    parts += [w.argument(_with(x.shape, dim, w.size())) for _ in range(w.rng.randint(0, 2))]
    parts += [w.constant(5, _with(x.shape, dim, w.size()))] if w.rng.random() < 0.2 else []
    return _join(w, w.rng.sample(parts, len(parts)), dim)


@_op
def _roll(w, x, dim):
    shift = w.rng.randint(0, x.shape[dim])
    return _join(w, [_cut(w, x, dim, shift, x.shape[dim]), _cut(w, x, dim, 0, shift)], dim)


@_op
def _slice(w, x, _dim):
    starts = [w.rng.choice([0, w.rng.randrange(size)]) for size in x.shape]
    limits = [w.rng.choice([size, w.rng.randint(start + 1, size)]) for start, size in zip(starts, x.shape, strict=True)]
    strides = [w.rng.choice([1, 1, 1, 2, 3]) for _ in x.shape]
    shape = [len(range(*bounds)) for bounds in zip(starts, limits, strides, strict=True)]
    return w.op("slice", [x], shape, arrays(start_indices=starts, limit_indices=limits, strides=strides))


@_op
def _pad(w, x, dim):
    low, high, gaps = ([0] * len(x.shape) for _ in range(3))
    for padded in {dim, w.rng.randrange(len(x.shape))}:
        low[padded], high[padded] = (w.rng.randint(-1 if x.shape[padded] > 2 else 0, 5) for _ in range(2))
        gaps[padded] = w.rng.choice([0, 0, 0, 1, 2])
    shape = [a + size + gap * (size - 1) + b for size, a, b, gap in zip(x.shape, low, high, gaps, strict=True)]
    amounts = arrays(edge_padding_low=low, edge_padding_high=high, interior_padding=gaps)
    return w.op("pad", [x, w.rng.choice([w.constant(7), w.argument([])])], shape, amounts)


@_op
def _reverse(w, x, dim):
    return w.op("reverse", [x], x.shape, arrays(dimensions=sorted({dim, w.rng.randrange(len(x.shape))})))


@_op
def _reshape(w, x, _dim):
    shape = [math.prod(x.shape)]
    for _ in range(w.rng.randint(0, 2)):
        factor = w.rng.choice([n for n in range(1, shape[-1] + 1) if shape[-1] % n == 0])
        shape[-1:] = [factor, shape[-1] // factor]
    return w.op("reshape", [x], shape)


@_op
def _transpose(w, x, _dim):
    order = w.rng.sample(range(len(x.shape)), len(x.shape))
    return w.op("transpose", [x], [x.shape[dim] for dim in order], arrays(permutation=order))


@_op
def _broadcast(w, x, dim):
    shape = [*x.shape[:dim], w.size(), *x.shape[dim:]]
    return w.op("broadcast_in_dim", [x], shape, arrays(broadcast_dimensions=[d for d in range(len(shape)) if d != dim]))


def _positions(w, x, dim):
    return w.op("iota", [], x.shape, f"iota_dimension = {dim} : i64", bound=x.shape[dim])


@_op
def _iota(w, x, dim):
    if w.element == "i1" or not (small := w.with_room(x, x.shape[dim] + 1)):
        return x
    return w.op("add", [small, _positions(w, x, dim)], x.shape, bound=small.bound + x.shape[dim])


@_op
def _elementwise(w, x, _dim):
    name = w.rng.choice(["add", "multiply", "maximum", "xor" if w.element == "i1" else "subtract"])
    other = w.constant(2, x.shape) if w.rng.random() < 0.3 else w.argument(x.shape)
    x = w.with_room(x, other.bound + 1)
    return w.op(name, [x, other], x.shape, bound=x.bound * (other.bound + 1))


def _reduced(w, x, name, count):
    """Data on which stray zeros change the answer, an initial value, and a bound on the result."""
    if w.element == "i1":
        return x, w.constant(name in ("multiply", "minimum")), 1
    if name == "add":
        x = w.with_room(x, count + 1)
        return x, w.constant(0), x and x.bound * (count + 1)
    low, high, init = {"multiply": (1, 2, 1), "maximum": (-9, -1, -10), "minimum": (1, 9, 10)}[name]
    return w.clamped(x, low, high), w.constant(init), 2**count if name == "multiply" else 10


@_op
def _reduce(w, x, dim):
    dims = sorted({dim, w.rng.randrange(len(x.shape))})
    count = math.prod(x.shape[d] for d in dims)
    name = w.rng.choice(["add", "add", "maximum", "minimum", "multiply" if count < 8 else "add"])
    data, init, bound = _reduced(w, x, name, count)
    if data is None:
        return x
    body = w.combiner(name)
    if name == "add" and w.element != "i1":
        init = w.constant(w.rng.choice([0, 1]))  # it must count once
        if w.rng.random() < 0.3:  # a sum that is not recognised as one
            lines = ("%n = stablehlo.negate %b : T", "%r = stablehlo.subtract %a, %n : T", "stablehlo.return %r : T")
            body = w.body("ab", *lines)
    shape = [size for d, size in enumerate(x.shape) if d not in dims]
    return w.op("reduce", [data, init], shape, arrays(dimensions=dims), [body], bound=bound)


@_op
def _argmax(w, x, dim):
    if w.element == "i1" or not w.with_room(x._replace(bound=1), x.shape[dim]):
        return x
    data, lowest, _ = _reduced(w, x, "maximum", 1)
    body = w.body(
        "aibj",
        "%more = stablehlo.compare GT, %a, %b : (T, T) -> tensor<i1>",
        "%same = stablehlo.compare EQ, %a, %b : (T, T) -> tensor<i1>",
        "%first = stablehlo.minimum %i, %j : T",
        "%winner = stablehlo.select %more, %i, %j : tensor<i1>, T",
        "%index = stablehlo.select %same, %first, %winner : tensor<i1>, T",
        "%best = stablehlo.maximum %a, %b : T",
        "stablehlo.return %best, %index : T, T",
    )
    inputs = [data, _positions(w, x, dim), lowest, w.constant(0)]
    return w.op("reduce", inputs, _with(x.shape, dim), arrays(dimensions=[dim]), [body], results=2)


@_op
def _top_k(w, x, _dim):
    if w.element == "i1" or not w.with_room(x._replace(bound=1), x.shape[-1]):
        return x
    values = x._replace(shape=[*x.shape[:-1], w.rng.randint(1, min(x.shape[-1], 4))])
    indices = values._replace(element="i32", bound=x.shape[-1])
    text = f"chlo.top_k({x.name}, k = {values.shape[-1]}) : {x.type} -> ({values.type}, {indices.type})"
    indices = w.line(text, indices, results=2)
    if w.rng.random() < 0.5:
        return values._replace(name=indices.name.replace("#1", "#0"))
    return w.op("convert", [indices], values.shape, bound=indices.bound)


@_op
def _dot_general(w, x, dim):
    if w.element == "i1" or not (small := w.with_room(x, 9 * x.shape[dim])):
        return x
    batch = [d for d in range(len(x.shape)) if d != dim and w.rng.random() < 0.3]
    sizes, columns = [x.shape[d] for d in batch], w.size()
    y = w.argument([*sizes, x.shape[dim], columns])
    shape = [*sizes, *(size for d, size in enumerate(x.shape) if d not in [dim, *batch]), columns]
    numbers = f"lhs_batching_dimensions = {batch}, rhs_batching_dimensions = {list(range(len(batch)))}, "
    numbers += f"lhs_contracting_dimensions = [{dim}], rhs_contracting_dimensions = [{len(batch)}]"
    attribute = f"dot_dimension_numbers = #stablehlo.dot<{numbers}>"
    return w.op("dot_general", [small, y], shape, attribute, bound=small.bound * y.bound * x.shape[dim])


def _lookup(w, x, dim):
    """The dimensions that indices point into, the window, the indices, the shape of all slices, and what they drop."""
    indexed = list(dict.fromkeys([dim, w.rng.randrange(len(x.shape))]))
    window = [w.rng.choice([1, 1, w.rng.randint(1, n)]) if d in indexed else n for d, n in enumerate(x.shape)]
    window = _some_of(w, window) if w.rng.random() < 0.2 else window
    kept = [d for d, size in enumerate(window) if size > 1 or w.rng.random() < 0.3]
    is_counted = w.rng.random() < 0.4
    indices = w.argument([x.shape[dim] if is_counted else w.size(), len(indexed)], "i32")
    indices = _counted(w, indices) if is_counted else indices
    slices = [indices.shape[0], *(window[d] for d in kept)]
    return indexed, window, indices, slices, [d for d in range(len(window)) if d not in kept]


def _counted(w, indices):
    """The same shape of indices, with an iota as one component of each."""
    rows, components = indices.shape
    if components == 1:
        return indices
    column = indices._replace(shape=[rows, 1])
    parts = [w.line(f"stablehlo.iota dim = {w.rng.choice([0, 0, 1])} : {column.type}", column)]
    parts.insert(w.rng.randrange(2), w.argument(column.shape, "i32"))
    names, types = (", ".join(getattr(part, field) for part in parts) for field in ("name", "type"))
    return w.line(f"stablehlo.concatenate {names}, dim = 1 : ({types}) -> {indices.type}", indices)


@_op
def _gather(w, x, dim):
    indexed, window, indices, shape, dropped = _lookup(w, x, dim)
    numbers = (
        f"offset_dims = {list(range(1, len(shape)))}, collapsed_slice_dims = {dropped}, start_index_map = {indexed}"
    )
    attributes = f"dimension_numbers = #stablehlo.gather<{numbers}, index_vector_dim = 1>, {arrays(slice_sizes=window)}"
    return w.op("gather", [x, indices], shape, attributes)


@_op
def _scatter(w, x, dim):
    indexed, _, indices, shape, dropped = _lookup(w, x, dim)
    numbers = f"update_window_dims = {list(range(1, len(shape)))}, inserted_window_dims = {dropped}, "
    numbers += f"scatter_dims_to_operand_dims = {indexed}, index_vector_dim = 1"
    x, updates = w.with_room(x, 40), w.argument(shape)
    attribute, body = (
        f"scatter_dimension_numbers = #stablehlo.scatter<{numbers}>",
        w.combiner(w.rng.choice(["add", "maximum"])),
    )
    return w.op("scatter", [x, indices, updates], x.shape, attribute, [body], bound=x.bound + shape[0] * updates.bound)


@_op
def _dynamic_slice(w, x, _dim):
    shape = _some_of(w, x.shape)
    return w.op("dynamic_slice", [x, *(w.argument([], "i32") for _ in shape)], shape, arrays(slice_sizes=shape))


@_op
def _dynamic_update_slice(w, x, _dim):
    update = w.argument(_some_of(w, x.shape))
    return w.op("dynamic_update_slice", [x, update, *(w.argument([], "i32") for _ in x.shape)], x.shape)


@_op
def _sort(w, x, dim):
    inputs = [x, w.argument(x.shape)] if w.rng.random() < 0.5 else [x]
    body = w.comparator("LT", "abij"[: 2 * len(inputs)])
    return w.op("sort", inputs, x.shape, f"dimension = {dim} : i64, is_stable = true", [body], len(inputs))


class _Window(NamedTuple):
    outputs: int
    width: int = 1
    stride: int = 1
    spacing: int = 1
    dilation: int = 1
    padding: tuple[int, int] = (0, 0)


def _window(w, size, widest=4, *, is_plain=False):
    padding = (w.rng.randint(0, 2), w.rng.randint(0, 2)) if w.rng.random() < 0.7 else (0, 0)
    spacing, dilation = (1 if is_plain else w.rng.choice([1, 1, 2]) for _ in range(2))
    stride, room = w.rng.choice([1, 1, 2, 3]), (size - 1) * dilation + sum(padding)
    width = w.rng.randint(1, min(widest, room // spacing + 1))
    return _Window((room - (width - 1) * spacing) // stride + 1, width, stride, spacing, dilation, padding)


def _windows(w, x, dim, **options):
    """One window whose fields list the values for every dimension."""
    slid = {dim, w.rng.randrange(len(x.shape))}
    each = [_window(w, size, **options) if d in slid else _Window(size) for d, size in enumerate(x.shape)]
    return _Window(*map(list, zip(*each, strict=True)))


def _padding(pairs):
    return f"padding = dense<{[list(pair) for pair in pairs]}> : tensor<{len(pairs)}x2xi64>"


@_op
def _reduce_window(w, x, dim):
    shape, widths, strides, spacings, dilations, padding = _windows(w, x, dim)
    name = w.rng.choice(["add", "maximum", "minimum"])
    data, init, bound = _reduced(w, x, name, math.prod(widths))
    amounts = arrays(
        window_dimensions=widths, window_strides=strides, window_dilations=spacings, base_dilations=dilations
    )
    return w.op(
        "reduce_window", [data, init], shape, f"{amounts}, {_padding(padding)}", [w.combiner(name)], bound=bound
    )


@_op
def _select_and_scatter(w, x, dim):
    shape, widths, strides, _, _, padding = _windows(w, x, dim, is_plain=True)
    source = w.argument(shape)
    attributes = f"{arrays(window_dimensions=widths, window_strides=strides)}, {_padding(padding)}"
    bodies, bound = [w.comparator("GE"), w.combiner("add")], source.bound * math.prod(widths)
    return w.op("select_and_scatter", [x, source, w.constant(0)], x.shape, attributes, bodies, bound=bound)


@_op
def _convolution(w, x, dim):
    batch, size, features = math.prod(x.shape[:dim]), x.shape[dim], math.prod(x.shape[dim + 1 :])
    window = _window(w, size, widest=w.rng.choice([4, 12]))
    if w.element == "i1" or not (small := w.with_room(x, 9 * window.width * features)):
        return x
    kinds = [(1, 1), (1, 1), *[(2, 1)] * (batch % 2 == 0), *[(1, 2)] * (features % 2 == 0)]
    batch_groups, groups = w.rng.choice(kinds)
    kernel = w.argument([window.width, features // groups, groups * batch_groups * w.rng.randint(1, 4)])
    attributes = "dimension_numbers = #stablehlo.conv<[b, 0, f]x[0, i, o]->[b, 0, f]>, "
    attributes += f"batch_group_count = {batch_groups} : i64, feature_group_count = {groups} : i64, "
    attributes += arrays(window_strides=[window.stride], rhs_dilation=[window.spacing], lhs_dilation=[window.dilation])
    attributes += f", {_padding([window.padding])}, window_reversal = array<i1: {str(w.rng.random() < 0.2).lower()}>"
    inputs, shape = (
        [w.op("reshape", [small], [batch, size, features]), kernel],
        [batch // batch_groups, window.outputs, kernel.shape[2]],
    )
    return w.op("convolution", inputs, shape, attributes, bound=small.bound * kernel.bound * window.width * features)


@_op
def _while(w, x, dim):
    zero, one, trips = (w.constant(n, element="i32") for n in (0, 1, w.rng.randint(0, 3)))
    x, other = w.with_room(x, 30), w.argument(x.shape)
    types = f"tensor<i32>, {x.type}, {x.type}"
    loop = f"""stablehlo.while(%i = {zero.name}, %same = {other.name}, %s = {x.name}) : {types} cond {{
    %go = stablehlo.compare LT, %i, {trips.name} : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %go : tensor<i1>
  }} do {{
    %next = stablehlo.add %i, {one.name} : tensor<i32>
    %flipped = stablehlo.reverse {w.rng.choice(["%s", "%same"])}, dims = [{dim}] : {x.type}
    %sum = stablehlo.add %flipped, {w.rng.choice(["%s", "%same"])} : {x.type}
    stablehlo.return %next, %same, %sum : {types}
  }}"""
    return w.line(loop, x._replace(bound=8 * max(x.bound, other.bound)), results=3)


@_op
def _case(w, x, dim):
    other = w.argument(x.shape)
    flip = f"%flipped = stablehlo.reverse {x.name}, dims = [{dim}] : {x.type}\n    stablehlo.return %flipped : {x.type}"
    branches = [flip, f"stablehlo.return {other.name} : {x.type}", f"stablehlo.return {x.name} : {x.type}"]
    return w.op(
        "case", [w.argument([], "i32")], x.shape, bodies=w.rng.sample(branches, 3), bound=max(x.bound, other.bound)
    )
