"""Index expressions as infix text: over SSA names in an op's custom form, and over `v0`, `v1`... in an attribute."""

import re
from collections.abc import Callable, Iterator

from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser

from shardpass_dialects.kernel.index import WIDTHS, Binary, Cast, Expr, Var
from shardpass_dialects.plain import PlainAttr

_LEVELS = ({"+": "+", "-": "-"}, {"*": "*", "/": "div", "%": "mod"})
"""Infix operators and their spellings, loosest first. `%` would read as the start of a name."""

_LEVEL_OF = {operator: level for level, spellings in enumerate(_LEVELS) for operator in spellings}
_CASTS = {f"i{bits}": bits for bits in WIDTHS}

_ReadVariable = Callable[[], Var | None]


def index_pieces(expr: Expr, context: int = 0) -> Iterator[str | Var]:
    """Text and variables in order. `context` is the loosest level of operator that needs no parentheses here."""
    match expr:
        case Var():
            yield expr
        case Cast(bits, operand):
            yield from (f"i{bits}(", *index_pieces(operand), ")")
        case Binary(operator, left, right) if operator in _LEVEL_OF:
            level = _LEVEL_OF[operator]
            infix = (*index_pieces(left, level), f" {_LEVELS[level][operator]} ", *index_pieces(right, level + 1))
            yield from infix if level >= context else ("(", *infix, ")")
        case Binary(operator, left, right):
            yield from (f"{operator}(", *index_pieces(left), ", ", *index_pieces(right), ")")
        case _:
            yield str(expr)


def format_index(expr: Expr, name_of: Callable[[int], str] = "v{}".format) -> str:
    """`name_of` gives the name of the variable at a position."""
    return "".join(name_of(piece.position) if isinstance(piece, Var) else piece for piece in index_pieces(expr))


def read_expression(parser: AttrParser, variable: _ReadVariable, level: int = 0) -> Expr:
    """`variable` reads a variable if one is next."""
    if level == len(_LEVELS):
        return _read_atom(parser, variable)
    expr = read_expression(parser, variable, level + 1)
    spellings = _LEVELS[level].items()
    while operator := next((name for name, text in spellings if parser.parse_optional_characters(text)), None):
        expr = Binary(operator, expr, read_expression(parser, variable, level + 1))
    return expr


def _read_atom(parser: AttrParser, variable: _ReadVariable) -> Expr:
    if parser.parse_optional_punctuation("("):
        expr = read_expression(parser, variable)
        parser.parse_punctuation(")")
        return expr
    if function := parser.parse_optional_keyword_in(("min", "max", *_CASTS)):
        with parser.in_parens():
            first = read_expression(parser, variable)
            if function in _CASTS:
                return Cast(_CASTS[function], first)
            parser.parse_punctuation(",")
            return Binary(function, first, read_expression(parser, variable))
    if (constant := parser.parse_optional_integer(allow_boolean=False)) is not None:
        return constant
    return parser.expect(variable, "expected an index expression")


def _read_positional(parser: AttrParser) -> Expr:
    def variable() -> Var | None:
        start = parser.pos
        name = parser.parse_optional_identifier()
        if name is not None and not re.fullmatch(r"v\d{1,9}", name):
            parser.raise_error("expected a variable such as v0", start)
        return None if name is None else Var(int(name[1:]))

    return read_expression(parser, variable)


@irdl_attr_definition
class IndexAttr(PlainAttr[Expr]):
    name = "kernel.index"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> Expr:
        with parser.in_angle_brackets():
            return _read_positional(parser)

    def spell(self) -> str:
        return f"<{format_index(self.data)}>"


@irdl_attr_definition
class IndexListAttr(PlainAttr[tuple[Expr, ...]]):
    name = "kernel.indices"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> tuple[Expr, ...]:
        return tuple(parser.parse_comma_separated_list(parser.Delimiter.ANGLE, lambda: _read_positional(parser)))

    def spell(self) -> str:
        return f"<{', '.join(map(format_index, self.data))}>"
