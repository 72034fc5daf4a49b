"""Scalar literals: `true`, `-3`, `1.5`, `-inf`, `nan`, or `bits 0x7fc00001` for a float that nothing else spells."""

from collections.abc import Callable

import numpy as np
from xdsl.parser import Parser

from shardpass_dialects.dense import DenseAttr
from shardpass_dialects.elements import BY_NAME, BY_TYPE, Element, Kind
from shardpass_dialects.kernel.clauses import show
from shardpass_dialects.kernel.types import SCALARS
from shardpass_dialects.syntax import Clause, Draft

_Number = bool | int | float


def format_literal(literal: DenseAttr) -> str:
    _, element, raw = literal.data
    value = literal.array()[()]
    if element.kind is not Kind.FLOAT:
        return str(value).lower()
    spell: Callable[..., str] = np.format_float_positional if _is_moderate(float(value)) else np.format_float_scientific
    text = spell(value, trim="0")
    reads_back = np.asarray(float(text), element.dtype).tobytes() == raw
    return text if reads_back else f"bits {int(literal.array().view(f'u{element.bytes}')):#x}"


def _is_moderate(value: float) -> bool:
    return value == 0 or 1e-4 <= abs(value) < 1e16


def _read_number(parser: Parser) -> _Number:
    if (truth := parser.parse_optional_boolean()) is not None:
        return truth
    is_negative = parser.parse_optional_punctuation("-")
    special = parser.parse_optional_keyword_in(("inf", "nan"))
    magnitude = float(special) if special else parser.parse_number()
    return -magnitude if is_negative else magnitude


def _fits(number: _Number, element: Element) -> bool:
    if element.kind is Kind.BOOL or isinstance(number, bool):
        return element.kind is Kind.BOOL and isinstance(number, bool)
    if element.is_integer:
        return isinstance(number, int) and np.iinfo(element.dtype).min <= number <= np.iinfo(element.dtype).max
    return isinstance(number, float) or abs(number) < 2**64


def _read_literal(draft: Draft) -> None:
    parser, start = draft.parser, draft.parser.pos
    is_bits = parser.parse_optional_keyword("bits")
    number = _read_number(parser)
    draft.expect(":")
    type_ = parser.parse_type()
    element = BY_TYPE.get(type_)
    if element is None or element not in SCALARS:
        parser.raise_error(f"{type_} is not a scalar type of kernels", start)
    written = BY_NAME[f"ui{element.bits}"] if is_bits and element.kind is Kind.FLOAT else element
    if not _fits(number, written):
        parser.raise_error(f"this is not a value of type {element}", start)
    with np.errstate(over="ignore"):
        draft.properties["value"] = DenseAttr.splat(np.asarray(number, written.dtype).view(element.dtype), element)
    draft.result_types = [type_]


LITERAL = Clause(
    _read_literal, lambda printer, op: show(printer, f" {format_literal(op.value)} : ", op.result.type), ("value",)
)
