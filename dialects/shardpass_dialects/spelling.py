"""Small pieces of MLIR's syntax, read through xDSL's parser and spelt as strings."""

import difflib
import re
from collections.abc import Callable, Iterable
from typing import TypeVar

from xdsl.parser import AttrParser

_Item = TypeVar("_Item")
_IDENTIFIER = re.compile(r"[A-Za-z_][\w$.]*", re.ASCII)
_NEEDS_ESCAPE = re.compile(rb'[^ -~]|["\\]')


def read_int(parser: AttrParser) -> int:
    start = parser.pos
    value = parser.parse_integer(allow_boolean=False)
    if not -(2**63) <= value < 2**63:
        parser.raise_error("this integer does not fit in 64 bits", start)
    return value


def read_list(parser: AttrParser, brackets: str, read_item: Callable[[AttrParser], _Item]) -> tuple[_Item, ...]:
    """Reads items separated by commas, between a pair of brackets such as `"[]"`."""
    parser.parse_characters(brackets[0])
    if parser.parse_optional_characters(brackets[1]):
        return ()
    items = [read_item(parser)]
    while parser.parse_optional_characters(","):
        items.append(read_item(parser))
    parser.parse_characters(brackets[1])
    return tuple(items)


def read_ints(parser: AttrParser) -> tuple[int, ...]:
    return read_list(parser, "[]", read_int)


def is_next(parser: AttrParser, text: str) -> bool:
    """Looks ahead, for which xDSL's parser has no method."""
    return parser.lexer.input.content.startswith(text, parser.pos)


def read_tokens(parser: AttrParser, *tokens: str) -> None:
    for token in tokens:
        parser.parse_characters(token)


def spell_list(brackets: str, items: Iterable[object]) -> str:
    return brackets[0] + ", ".join(map(str, items)) + brackets[1]


def spell_ints(values: Iterable[int]) -> str:
    return spell_list("[]", values)


def spell_bool(value: object) -> str:
    return "true" if value else "false"


def spell_string(text: str) -> str:
    """Bytes that are not UTF-8 travel in `text` as lone surrogates."""
    raw = text.encode(errors="surrogateescape")
    escaped = _NEEDS_ESCAPE.sub(lambda match: b"\\\\" if match[0] == b"\\" else b"\\%02X" % match[0][0], raw)
    return f'"{escaped.decode()}"'


def spell_name(name: str) -> str:
    """A symbol's or attribute's name, in quotes if it needs them."""
    return name if _IDENTIFIER.fullmatch(name) else spell_string(name)


def did_you_mean(name: str, known: Iterable[str], spell: Callable[[str], str] = "'{}'".format) -> str:
    """The end of a message about a misspelt name; empty if nothing is close."""
    by_lower_case = {candidate.lower(): candidate for candidate in known}
    close = difflib.get_close_matches(name[:100].lower(), by_lower_case, n=1)
    return f"; did you mean {spell(by_lower_case[close[0]])}?" if close else ""
