"""Memoisation keyed on object identity."""

import functools
from collections.abc import Callable
from typing import TypeVar

_Key = TypeVar("_Key")
_Value = TypeVar("_Value")


def by_identity(function: Callable[[_Key], _Value]) -> Callable[[_Key], _Value]:
    """Caches a function of one interned attribute. xDSL hashes attributes structurally, which costs microseconds."""
    cache: dict[int, tuple[_Key, _Value]] = {}

    @functools.wraps(function)
    def cached(key: _Key) -> _Value:
        entry = cache.get(id(key))
        if entry is None:
            entry = cache[id(key)] = (key, function(key))  # holding the key keeps its id from being reused
        return entry[1]

    return cached
