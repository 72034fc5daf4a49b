"""How a sharding rule is written, and when it is valid."""

import re
from collections.abc import Sequence

from xdsl.dialects.builtin import TensorType
from xdsl.ir import Attribute
from xdsl.parser import AttrParser

from shardpass_dialects.rules import require, require_count
from shardpass_dialects.sdy.values import OpShardingRule, TensorMapping
from shardpass_dialects.spelling import read_int, read_list, spell_list
from shardpass_dialects.tensors import info_of_type, is_static

_LETTERS = "ijklmnopqrstuvwxyz"
_FACTOR = re.compile(r"z_[1-9]\d{0,17}|[i-z]")
_FACTOR_SETS = ("reduction", "need_replication", "permutation", "blocked_propagation")


def factor_name(index: int) -> str:
    """i, j, ... z, z_1, z_2, ..."""
    return _LETTERS[index] if index < len(_LETTERS) else f"z_{index - len(_LETTERS) + 1}"


def _read_factors(parser: AttrParser) -> tuple[int, ...]:
    start, word = parser.pos, parser.parse_identifier()
    names = _FACTOR.findall(word)
    if "".join(names) != word:
        parser.raise_error(f"factors are named i to z, then z_1, z_2 and so on, not '{word}'", start)
    return tuple(_LETTERS.index(name[0]) + int(name[2:] or 0) for name in names)


def _read_factor(parser: AttrParser) -> int:
    start, factors = parser.pos, _read_factors(parser)
    if len(factors) != 1:
        parser.raise_error("expected one factor", start)
    return factors[0]


def _read_size(parser: AttrParser) -> tuple[int, int]:
    factor = _read_factor(parser)
    parser.parse_characters("=")
    return factor, read_int(parser)


def _read_mappings(parser: AttrParser) -> tuple[TensorMapping, ...]:
    with parser.in_parens():
        return tuple(parser.parse_list(parser.Delimiter.NONE, lambda: read_list(parser, "[]", _read_factors)))


def read_rule(parser: AttrParser) -> OpShardingRule:
    parser.parse_characters("<")
    operands = _read_mappings(parser)
    parser.parse_characters("->")
    results, start = _read_mappings(parser), parser.pos
    sizes = parser.parse_optional_comma_separated_list(parser.Delimiter.BRACES, lambda: _read_size(parser)) or []
    if any(factor != index for index, (factor, _) in enumerate(sizes)):
        parser.raise_error("the sizes must list the factors in order: i, j, k and so on", start)
    rule = OpShardingRule(tuple(size for _, size in sizes), operands, results)
    for keyword in _FACTOR_SETS:
        if parser.parse_optional_keyword(keyword):
            parser.parse_characters("=")
            rule = rule._replace(**{keyword: read_list(parser, "{}", _read_factor)})
    if parser.parse_optional_characters(","):
        rule = rule._replace(is_custom=bool(parser.parse_keyword("custom")))
    parser.parse_characters(">")
    return rule


def _spell_mappings(mappings: Sequence[TensorMapping]) -> str:
    tensors = (spell_list("[]", ("".join(map(factor_name, dim)) for dim in mapping)) for mapping in mappings)
    return spell_list("()", tensors)


def spell_rule(rule: OpShardingRule) -> str:
    text = f"<{_spell_mappings(rule.operands)}->{_spell_mappings(rule.results)}"
    if rule.factor_sizes:
        text += " " + spell_list("{}", (f"{factor_name(i)}={size}" for i, size in enumerate(rule.factor_sizes)))
    for keyword in _FACTOR_SETS:
        if factors := getattr(rule, keyword):
            text += f" {keyword}=" + spell_list("{}", map(factor_name, factors))
    return text + (", custom>" if rule.is_custom else ">")


def _check_mapping(what: str, mapping: TensorMapping, type_: Attribute, sizes: Sequence[int]) -> None:
    require(is_static(type_), f"{what} must have a static shape to have a sharding rule")
    rank = len(info_of_type(type_).shape) if type(type_) is TensorType else 0
    require_count(f"the rule's dimensions for {what}", mapping, rank)
    factors = [factor for dim in mapping for factor in dim]
    for factor in factors:
        require(factor < len(sizes), f"the rule gives no size for factor {factor_name(factor)}")
    require(len(set(factors)) == len(factors), f"the rule uses a factor twice for {what}")
    for dim in mapping:
        require(dim, f"the rule gives a dimension of {what} no factor")
        require(len(dim) == 1 or all(sizes[factor] != 1 for factor in dim), "a factor of size 1 must stand alone")


def check_rule(rule: OpShardingRule, operands: Sequence[Attribute], results: Sequence[Attribute]) -> None:
    for role, mappings, types in (("operand", rule.operands, operands), ("result", rule.results, results)):
        require_count(f"the rule's {role}s", mappings, len(types))
        for index, (mapping, type_) in enumerate(zip(mappings, types, strict=True)):
            _check_mapping(f"{role} {index}", mapping, type_, rule.factor_sizes)
    used = {factor for mapping in rule.operands + rule.results for dim in mapping for factor in dim}
    for factor in range(len(rule.factor_sizes)):
        require(factor in used, f"no operand or result uses factor {factor_name(factor)}")
    for keyword in _FACTOR_SETS:
        factors = getattr(rule, keyword)
        require(list(factors) == sorted(set(factors)), f"{keyword} must list factors in order, each once")
        require(used.issuperset(factors), f"{keyword} names a factor that has no size")
    kinds = rule.reduction + rule.need_replication + rule.permutation
    require(
        len(set(kinds)) == len(kinds), "a factor is in more than one of reduction, need_replication and permutation"
    )
