"""The table of generators, and what they share."""

OPS = {}


def op(function):
    OPS[function.__name__.removeprefix("_")] = function
    return function


def with_sizes(shape, dim, *sizes):
    return [*shape[:dim], *sizes, *shape[dim + 1 :]]


def some_of(w, shape):
    return [w.rng.choice([size, w.rng.randint(1, size)]) for size in shape]


def reduced(w, x, name, count):
    """Data on which stray zeros change the answer, an initial value, and a bound on the result."""
    if w.element == "i1":
        return x, w.constant(name in ("multiply", "minimum")), 1
    if name == "add":
        x = w.with_room(x, count + 1)
        return x, w.constant(0), x and x.bound * (count + 1)
    low, high, init = {"multiply": (1, 2, 1), "maximum": (-9, -1, -10), "minimum": (1, 9, 10)}[name]
    return w.clamped(x, low, high), w.constant(init), 2**count if name == "multiply" else 10
