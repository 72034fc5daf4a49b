"""Real programs repeat a few hundred lines with other value names. This parses each such line once."""

import re
from typing import NamedTuple

from xdsl.ir import Attribute, Operation

from shardpass.text.lexer import BLANK, SUFFIX

_NAME = re.compile(rf"%({SUFFIX})")
_LOCATION_ALIAS = re.compile(rf"(#{SUFFIX})\)")
_UP_TO_NEXT_OP = re.compile(rf'{BLANK}(?=[%}}"a-z])(?!loc\b)')
"""Fails if the next line may go on with the same op."""
_LONGEST = 2000


class Line(NamedTuple):
    form: tuple[str, ...]
    """The text between the names."""
    names: list[str]
    location_alias: str | None
    end: int
    next_start: int


class Model(NamedTuple):
    """The op that a form stood for, when it was first seen."""

    op: Operation
    operand_indices: tuple[int, ...]
    """For each operand, the number after `#`."""
    name_offset: int
    """From the start of the line to the op's name, less the length of the result's name."""
    written_location: Attribute | str | None
    """A `loc(...)` that is part of the form."""


def line_at(text: str, start: int) -> Line | None:
    """The rest of the line, unless it is too long to be worth keeping or may not be a whole op."""
    end = text.find("\n", start, start + _LONGEST)
    gap = _UP_TO_NEXT_OP.match(text, end) if end >= 0 else None
    if gap is None:
        return None
    line, alias = text[start:end], None
    if line.endswith(")"):
        head, _, tail = line.rpartition(" loc(")
        if head and (match := _LOCATION_ALIAS.fullmatch(tail)):
            line, alias = head, match[1]
    parts = _NAME.split(line)
    return Line(tuple(parts[::2]), parts[1::2], alias, end, gap.end())
