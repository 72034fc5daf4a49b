"""The special functions of `chlo`."""

from typing import ClassVar

from xdsl.ir import Operation
from xdsl.irdl import irdl_op_definition
from xdsl.printer import Printer

from shardpass_dialects.elements import I1, Element, Kind
from shardpass_dialects.rules import FLOATS, INEXACT, INTEGERS
from shardpass_dialects.stablehlo.elementwise import BinaryOp, UnaryOp
from shardpass_dialects.syntax import Clause, Draft, parse_types, print_types, usual


def _parse_arrow_types(draft: Draft) -> None:
    draft.expect(":")
    draft.operand_types = parse_types(draft.parser)
    draft.expect(["->"])
    draft.result_types = [draft.parser.parse_type()]


def _print_arrow_types(printer: Printer, op: Operation) -> None:
    print_types(printer, op.operand_types)
    print_types(printer, op.result_types, " -> ")


_SYNTAX = usual(types=Clause(_parse_arrow_types, _print_arrow_types))


class _RealOp(UnaryOp):
    SYNTAX: ClassVar = _SYNTAX
    KINDS: ClassVar = FLOATS


class _RealOrComplexOp(_RealOp):
    KINDS: ClassVar = INEXACT


class _PredicateOp(_RealOp):
    def result_element(self, operand: Element) -> Element:
        return I1


class _RealBinaryOp(BinaryOp):
    SYNTAX: ClassVar = _SYNTAX
    KINDS: ClassVar = FLOATS


@irdl_op_definition
class AcosOp(_RealOrComplexOp):
    name = "chlo.acos"


@irdl_op_definition
class AcoshOp(_RealOrComplexOp):
    name = "chlo.acosh"


@irdl_op_definition
class AsinOp(_RealOrComplexOp):
    name = "chlo.asin"


@irdl_op_definition
class AsinhOp(_RealOrComplexOp):
    name = "chlo.asinh"


@irdl_op_definition
class AtanOp(_RealOrComplexOp):
    name = "chlo.atan"


@irdl_op_definition
class AtanhOp(_RealOrComplexOp):
    name = "chlo.atanh"


@irdl_op_definition
class BesselI1eOp(_RealOp):
    name = "chlo.bessel_i1e"


@irdl_op_definition
class ConjOp(_RealOrComplexOp):
    name = "chlo.conj"


@irdl_op_definition
class CoshOp(_RealOrComplexOp):
    name = "chlo.cosh"


@irdl_op_definition
class DigammaOp(_RealOp):
    name = "chlo.digamma"


@irdl_op_definition
class ErfOp(_RealOp):
    name = "chlo.erf"


@irdl_op_definition
class ErfcOp(_RealOp):
    name = "chlo.erfc"


@irdl_op_definition
class ErfInvOp(_RealOp):
    name = "chlo.erf_inv"


@irdl_op_definition
class IsInfOp(_PredicateOp):
    name = "chlo.is_inf"


@irdl_op_definition
class IsNegInfOp(_PredicateOp):
    name = "chlo.is_neg_inf"


@irdl_op_definition
class IsPosInfOp(_PredicateOp):
    name = "chlo.is_pos_inf"


@irdl_op_definition
class LgammaOp(_RealOp):
    name = "chlo.lgamma"


@irdl_op_definition
class SinhOp(_RealOrComplexOp):
    name = "chlo.sinh"


@irdl_op_definition
class SquareOp(_RealOrComplexOp):
    name = "chlo.square"


@irdl_op_definition
class TanOp(_RealOrComplexOp):
    name = "chlo.tan"


@irdl_op_definition
class NextAfterOp(_RealBinaryOp):
    name = "chlo.next_after"


@irdl_op_definition
class PolygammaOp(_RealBinaryOp):
    name = "chlo.polygamma"


@irdl_op_definition
class ZetaOp(_RealBinaryOp):
    name = "chlo.zeta"


@irdl_op_definition
class AsinAcosKernelOp(_RealOp):
    name = "chlo._asin_acos_kernel"
    KINDS: ClassVar = (Kind.COMPLEX,)


@irdl_op_definition
class MulhiOp(BinaryOp):
    name = "chlo.mulhi"
    SYNTAX: ClassVar = _SYNTAX
    KINDS: ClassVar = INTEGERS
