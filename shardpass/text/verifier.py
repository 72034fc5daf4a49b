"""Verifies a module, checking each distinct form of op once."""

import functools
import weakref

from xdsl.dialects.builtin import ModuleOp, StringAttr, UnregisteredOp
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.traits import IsolatedFromAbove, IsTerminator
from xdsl.utils.exceptions import VerifyException

from shardpass.text import fast
from shardpass.text.diagnostics import error_at
from shardpass.text.function_rules import RULES
from shardpass_dialects import sdy
from shardpass_dialects.operation import Op, Scope
from shardpass_dialects.sdy.attached import check_attributes
from shardpass_dialects.tensors import is_static

_Forms = dict[tuple[int, ...], object]
_valid_forms: weakref.WeakKeyDictionary[ModuleOp, _Forms] = weakref.WeakKeyDictionary()
"""Kept with each module, so that verifying it again after a pass checks only the forms that are new."""


def verify(module: ModuleOp) -> None:
    """Raises `shardpass.Error` at the first op that breaks a rule."""
    with fast.paused_garbage_collector():
        _Verifier(_valid_forms.setdefault(module, {})).visit(module, Scope({}), set())


def refuse_dynamic_shapes(module: ModuleOp) -> None:
    """Dynamic shapes can be read, printed and propagated, but not partitioned or run."""
    for op in module.walk():
        arguments = [argument for region in op.regions for block in region.blocks for argument in block.args]
        for value in (*arguments, *op.results):
            if not is_static(value.type):
                advice = "export the program with concrete sizes"
                raise error_at(op, f"dynamic shapes such as {value.type} are not supported; {advice}")


@functools.cache
def _has_trait(kind: type[Operation], trait: type) -> bool:
    return kind.has_trait(trait, value_if_unregistered=False)


def _symbols_of(module: ModuleOp) -> dict[str, Operation]:
    symbols: dict[str, Operation] = {}
    for op in fast.ops_of(module.body.block):
        name = op.properties.get("sym_name") or op.attributes.get("sym_name")
        if isinstance(name, StringAttr) and symbols.setdefault(name.data, op) is not op:
            raise error_at(op, f"@{name.data} is already defined")
    return symbols


def _region_signatures(op: Operation) -> list[object]:
    parts: list[object] = []
    for region in op.regions:
        parts.append(Region)
        for block in region.blocks:
            last = block.last_op
            parts += [Block, *block.arg_types, type(last), *(last.operand_types if last else ())]
    return parts


class _Verifier:
    def __init__(self, valid_forms: _Forms) -> None:
        self._valid_forms = valid_forms
        self._valid_attributes: _Forms = {}
        """Not kept for later, since they depend on the meshes."""

    def visit(self, op: Operation, scope: Scope, visible: set[SSAValue]) -> None:
        try:
            if not visible.issuperset(fast.operands_of(op)):
                raise VerifyException("uses a value that is not defined above it, or that its region cannot see")
            if isinstance(op, Op):
                self._check_own_op(op, scope)
            elif rule := RULES.get(type(op)):
                rule(op, scope)
                check_attributes(op, scope)
            if op.regions:
                self._visit_regions(op, scope, visible)
            if not isinstance(op, Op) and type(op) not in RULES:
                op.verify_()  # as in xDSL, another dialect's op may rely on valid ops inside it
                check_attributes(op, scope)
        except VerifyException as problem:
            name = op.op_name.data if isinstance(op, UnregisteredOp) else op.name
            raise error_at(op, f"'{name}' op {problem}") from None

    def _check_own_op(self, op: Op, scope: Scope) -> None:
        form = fast.form_of(op)
        if op.regions or type(op) is sdy.MeshOp:
            form += (type(op.parent_op()), *_region_signatures(op))
        key = tuple(map(id, form))
        if key not in self._valid_forms:
            op.verify_()
            self._valid_forms[key] = form
        op.check_in(scope)
        if op.attributes:
            key += (id(scope), *map(id, op.attributes), *map(id, op.attributes.values()))
            if key not in self._valid_attributes:
                check_attributes(op, scope)
                self._valid_attributes[key] = scope

    def _visit_regions(self, op: Operation, scope: Scope, visible: set[SSAValue]) -> None:
        if isinstance(op, ModuleOp):
            scope = Scope(_symbols_of(op))
        elif isinstance(op, sdy.ManualComputationOp):
            scope = Scope(scope.symbols, scope.manual_axes.union(op.manual_axes.data))
        if isinstance(op, sdy.ComputationOp) or _has_trait(type(op), IsolatedFromAbove):
            visible = set()
        for region in op.regions:
            for block in region.blocks:
                defined: list[SSAValue] = list(block.args)
                visible.update(defined)
                ops = fast.ops_of(block)
                for inner in ops:
                    if inner is not ops[-1] and _has_trait(type(inner), IsTerminator):
                        raise error_at(inner, f"'{inner.name}' op must be the last of its block")
                    self.visit(inner, scope, visible)
                    visible.update(inner.results)
                    defined += inner.results
                visible.difference_update(defined)
