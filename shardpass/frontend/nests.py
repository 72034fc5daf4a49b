"""Nests: tensors in tuples, lists and dicts, to any depth."""

from collections.abc import Callable
from typing import Any


def map_leaves(function: Callable[[Any], Any], nest: Any) -> Any:
    if isinstance(nest, dict):
        return {key: map_leaves(function, value) for key, value in nest.items()}
    if isinstance(nest, list | tuple):
        rebuild = getattr(nest, "_make", type(nest))  # a named tuple takes an iterable only through `_make`
        return rebuild(map_leaves(function, value) for value in nest)
    return function(nest)


def leaves(nest: Any) -> list[Any]:
    found: list[Any] = []
    map_leaves(found.append, nest)
    return found
