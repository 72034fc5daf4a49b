"""How tensors lie in the flat buffers of kernels."""

from xdsl.ir import Operation

from shardpass_dialects import kernel
from shardpass_dialects import stablehlo as hlo
from shardpass_dialects.elements import BY_NAME, I1, Element, Kind, part_of
from shardpass_dialects.tensors import TensorInfo, element_of


def stored_as(element: Element) -> Element:
    """The scalar type in memory. A complex number is two of them, and a type that kernels lack is its bits."""
    part = part_of(element)
    return part if part in kernel.SCALARS and part is not I1 else BY_NAME[f"ui{8 * part.bytes}"]


def part_count(element: Element) -> int:
    return 2 if element.kind is Kind.COMPLEX else 1


def buffer_for(tensor: TensorInfo) -> kernel.Buffer:
    return kernel.Buffer(stored_as(tensor.element), tensor.size * part_count(tensor.element))


def is_literal(op: Operation) -> bool:
    """Whether `op` is a constant that has to be read from memory, or an empty one."""
    return isinstance(op, hlo.ConstantOp) and (not op.value.is_splat or 0 in op.value.data.shape)


def regroups_bits(op: Operation) -> bool:
    """Whether `op` is a bitcast between scalars of different widths, which is the same memory under another type."""
    if not isinstance(op, hlo.BitcastConvertOp):
        return False
    source, target = element_of(op.operand), element_of(op.result)
    return source.bits != target.bits or Kind.COMPLEX in (source.kind, target.kind)
