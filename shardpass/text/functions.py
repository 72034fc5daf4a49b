"""The syntax of `builtin.module` and the `func` ops. xDSL's own differs from MLIR's, and is slow."""

from collections.abc import Sequence
from typing import Any

from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr, FunctionType, ModuleOp, StringAttr
from xdsl.dialects.func import CallOp, FuncOp, ReturnOp
from xdsl.ir import Attribute, Block, Operation, Region
from xdsl.parser import Parser
from xdsl.printer import Printer

from shardpass_dialects.spelling import is_next, read_list, spell_name
from shardpass_dialects.syntax import (
    ATTRIBUTES,
    CALL_OPERANDS,
    FUNCTION_TYPE,
    KEYWORD_ATTRIBUTES,
    OPERAND_TYPES,
    OPERANDS,
    SYMBOL,
    Clause,
    Draft,
    Syntax,
    prop,
)

VISIBILITIES = ("public", "private", "nested")
_NO_ATTRIBUTES = DictionaryAttr({})


def _parse_module(draft: Draft) -> None:
    if name := draft.parser.parse_optional_symbol_name():
        draft.properties["sym_name"] = name
    KEYWORD_ATTRIBUTES.parse(draft)
    draft.regions.append(draft.parser.parse_region(()))


def _print_module(printer: Printer, op: ModuleOp) -> None:
    if op.sym_name is not None:
        printer.print_string(" @" + spell_name(op.sym_name.data))
    printer.print_op_attributes(op.attributes, print_keyword=True)
    printer.print_string(" ")
    printer.print_region(op.body, print_empty_block=False)


def _read_signature_part(
    parser: Parser, arguments: list[Parser.Argument] | None
) -> tuple[list[Attribute], ArrayAttr[DictionaryAttr] | None]:
    """Reads the types in parentheses and their attributes. Named ones are added to `arguments`."""
    types: list[Attribute] = []
    shared: dict[tuple[object, ...], DictionaryAttr] = {(): _NO_ATTRIBUTES}

    def read_entry(_: object) -> DictionaryAttr:
        argument = None if arguments is None else parser.parse_optional_argument()
        types.append(parser.parse_type() if argument is None else argument.type)
        attributes, location = (
            parser.parse_optional_attr_dict(),
            None if arguments is None else parser.parse_optional_location(),
        )
        if arguments is not None and argument is not None:
            arguments.append(Parser.Argument(argument.name, argument.type, location))
        key = (*attributes, *map(id, attributes.values()))
        if key not in shared:
            shared[key] = DictionaryAttr(attributes)
        return shared[key]

    entries = read_list(parser, "()", read_entry)
    return types, ArrayAttr(entries) if len(shared) > 1 else None


def _parse_function(draft: Draft) -> None:
    parser, properties, arguments = draft.parser, draft.properties, []
    if visibility := parser.parse_optional_keyword_in(VISIBILITIES):
        properties["sym_visibility"] = StringAttr(visibility)
    properties["sym_name"], start = parser.parse_symbol_name(), parser.pos
    inputs, arg_attrs = _read_signature_part(parser, arguments)
    outputs, res_attrs = [], None
    if parser.parse_optional_characters("->"):
        is_list = is_next(parser, "(")
        outputs, res_attrs = _read_signature_part(parser, None) if is_list else ([parser.parse_type()], None)
    properties["function_type"] = FunctionType.from_lists(inputs, outputs)
    properties |= {name: entries for name, entries in (("arg_attrs", arg_attrs), ("res_attrs", res_attrs)) if entries}
    KEYWORD_ATTRIBUTES.parse(draft)
    if arguments and len(arguments) < len(inputs):
        parser.raise_error("either all arguments have names, or none", start)
    draft.regions.append(parser.parse_optional_region(arguments or None) or Region())


def _attributes_at(entries: ArrayAttr[DictionaryAttr] | None, index: int) -> Any:
    return {} if entries is None else entries.data[index].data


def _print_signature_part(
    printer: Printer, types: Sequence[Attribute], entries: ArrayAttr[DictionaryAttr] | None, block: Block | None
) -> None:
    def print_entry(index: int) -> None:
        if block is not None:
            printer.print_ssa_value(block.args[index])
            printer.print_string(": ")
        printer.print_attribute(types[index])
        printer.print_op_attributes(_attributes_at(entries, index))
        if block is not None and printer.print_debuginfo:
            printer.print_string(" ")
            printer.print_attribute(block.args[index].location)

    with printer.in_parens():
        printer.print_list(range(len(types)), print_entry)


def _print_function(printer: Printer, op: FuncOp) -> None:
    visibility = "" if op.sym_visibility is None else f" {op.sym_visibility.data}"
    printer.print_string(f"{visibility} @{spell_name(op.sym_name.data)}")
    inputs, outputs = op.function_type.inputs.data, list(op.function_type.outputs)
    _print_signature_part(printer, inputs, op.arg_attrs, op.body.blocks.first)
    if outputs:
        printer.print_string(" -> ")
        if len(outputs) > 1 or _attributes_at(op.res_attrs, 0) or isinstance(outputs[0], FunctionType):
            _print_signature_part(printer, outputs, op.res_attrs, None)
        else:
            printer.print_attribute(outputs[0])
    printer.print_op_attributes(op.attributes, print_keyword=True)
    if op.body.blocks:
        printer.print_string(" ")
        printer.print_region(op.body, print_entry_block_args=False)


_ATTRIBUTES = Clause(ATTRIBUTES.parse, lambda printer, op: printer.print_op_attributes(op.attributes))

SYNTAX: dict[type[Operation], Syntax] = {
    ModuleOp: Syntax(Clause(_parse_module, _print_module)),
    FuncOp: Syntax(Clause(_parse_function, _print_function)),
    CallOp: Syntax(prop(" ", "callee", SYMBOL), CALL_OPERANDS, _ATTRIBUTES, FUNCTION_TYPE),
    ReturnOp: Syntax(_ATTRIBUTES, OPERANDS, OPERAND_TYPES),
}
SHORT_NAMES = {"module": ModuleOp, "call": CallOp, "return": ReturnOp}
