"""The matrix product."""

from shardpass.frontend.context import builder, error
from shardpass.frontend.operands import common_shape, promoted, stretched
from shardpass.frontend.tensor import Tensor, TensorLike, element_in, value_in
from shardpass_dialects.elements import I1
from shardpass_dialects.stablehlo import DotDimensionNumbers


def matmul(x1: TensorLike, x2: TensorLike) -> Tensor:
    """As NumPy's: either side may be a vector, and leading axes broadcast."""
    x1, x2 = promoted(x1, x2)
    inner = max(x2.ndim - 2, 0)
    if not x1.ndim or not x2.ndim or x1.shape[-1] != x2.shape[inner]:
        raise error(f"cannot multiply matrices of shapes {x1.shape} and {x2.shape}")
    if element_in(x1) is I1:
        raise error("matmul does not take bool")
    if x1.ndim == 1 or x2.ndim <= 2:
        numbers = DotDimensionNumbers((), (), (x1.ndim - 1,), (inner,))
        return Tensor(builder().dot_general(value_in(x1), value_in(x2), numbers))
    batch = common_shape(x1.shape[:-2], x2.shape[:-2])
    lhs, rhs = (stretched(x, batch + x.shape[-2:]) for x in (x1, x2))
    leading = tuple(range(len(batch)))
    numbers = DotDimensionNumbers(leading, leading, (len(batch) + 1,), (len(batch),))
    return Tensor(builder().dot_general(lhs, rhs, numbers))
