"""A quicker `isinstance` for our ops and attributes."""

from abc import ABCMeta


class PlainSubclassing(ABCMeta):
    """xDSL's classes are abstract, so `isinstance` searches all their subclasses for registered ones. We have none."""

    __instancecheck__ = type.__instancecheck__
    __subclasscheck__ = type.__subclasscheck__
